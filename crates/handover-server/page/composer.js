// The field in which an operator replies to the customer, and hands the thread back.

import { draftName } from "./commands.js";
import { byId, typedById } from "./dom.js";
import { guard } from "./guard.js";
import { setChildren, submitOnEnter } from "./shared/dom.js";

/** @import { OpenThread } from "./thread.js" */

/** How long a reply waits for the answer to the reply before it. */
const PATIENCE_MS = 2000;

const form = typedById("composer", HTMLFormElement);
const field = typedById("text", HTMLTextAreaElement);
const handBackTo = typedById("hand-back-to", HTMLSelectElement);

/** A `Composer` makes the field write to one thread. Each thread has a draft of its own. */
export class Composer {
  #thread;
  /** @type {Promise<unknown>} */
  #latestReply = Promise.resolve();

  /** @param {OpenThread} thread */
  constructor(thread) {
    this.#thread = thread;
    const { agents } = thread.session.team;
    const modelAgents = agents.filter((agent) => !agent.human);

    byId("reply-field").hidden = modelAgents.length === agents.length;
    setChildren(handBackTo, ...modelAgents.map(({ id }) => new Option(`to ${id}`, id)));
    this.loadDraft();

    submitOnEnter(field);
    guard(byId("hand-back"), () => thread.handBack(handBackTo.value, this.#takeText()));
    form.onsubmit = (event) => this.#reply(event);
  }

  focus() {
    field.focus();
  }

  hasText() {
    return field.value.trim() !== "";
  }

  loadDraft() {
    this.#thread.session.saved.bind(field, draftName(this.#thread.id));
  }

  /** Shows whether the operator can reply to the thread as it is shown. */
  update() {
    const canReply = !this.#obstacle();
    const name = this.#thread.session.name();
    byId("desk-tools").hidden = !canReply;
    byId("send").className = canReply ? "primary" : "";
    field.placeholder = canReply ? `Reply to the customer as ${name}` : "Take over to reply";
  }

  /** Returns why the operator cannot reply, if they cannot. */
  #obstacle() {
    const shown = this.#thread.shown();
    if (!shown) return "The thread is not loaded.";
    if (shown.status !== "with_human") return `The thread is with ${shown.agent ?? "the team"}.`;

    const isAnothers = shown.holder && shown.holder !== this.#thread.session.name();
    return isAnothers ? `${shown.holder} holds the thread.` : undefined;
  }

  /** @param {SubmitEvent} event */
  async #reply(event) {
    event.preventDefault();
    const thread = this.#thread;
    // A reply that overtook the one before it would be out of date.
    await Promise.race([this.#latestReply, new Promise((end) => setTimeout(end, PATIENCE_MS))]);
    if (!this.hasText() || thread.session.commands.openThread !== thread) return;

    const isWaiting = thread.session.commands.unanswered(thread.id).some(({ body }) => body.text);
    const obstacle = isWaiting ? "Your last reply is still on its way." : this.#obstacle();
    if (obstacle) {
      thread.showProblem(`${obstacle} Your reply was not sent, and is kept.`);
    } else {
      this.#latestReply = thread.reply(this.#takeText());
    }
  }

  /** Empties the field, and returns its text. If the server refuses that, it is put back. */
  #takeText() {
    const text = field.value.trim();
    this.#thread.session.saved.set(draftName(this.#thread.id), "");
    this.loadDraft();
    return text;
  }
}
