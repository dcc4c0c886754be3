// The thread that is open at the desk, and the commands that an operator can give it.
// `thread-view.js` shows it. Nothing here can write as the customer.

import { Composer } from "./composer.js";
import { Details } from "./details.js";
import { byId, describeError } from "./dom.js";
import { threadPath } from "./shared/api.js";
import { setText } from "./shared/dom.js";
import { Feed } from "./shared/feed.js";
import { ThreadView } from "./thread-view.js";

/** @import { Session } from "./session.js" */

/** An answer that comes later than this moves nothing, since the operator may be reading by then. */
const MOVE_ON_WITHIN_MS = 4000;

/**
 * An `OpenThread` sends each command with the version of the thread that is on the screen.
 *
 * A method that sends a command resolves to whether the server accepted it.
 */
export class OpenThread {
  id;
  session;
  feed;
  composer;
  #view;
  #details;
  #onDone;

  /**
   * @param {Session} session
   * @param {string} id
   * @param {(sentence: string) => void} onDone Called when a command has left nothing to do here.
   */
  constructor(session, id, onDone) {
    this.id = id;
    this.session = session;
    this.#onDone = onDone;
    this.feed = new Feed(session.api, id);
    this.composer = new Composer(this);
    this.#view = new ThreadView(this);
    this.#details = new Details(session, this.feed);

    session.commands.openThread = this;
    this.showProblem("");
  }

  /** Stops following the thread and showing it. Its runs and its commands go on. */
  close() {
    this.session.commands.openThread = undefined;
    this.feed.close();
    this.#view.close();
    this.#details.close();
  }

  focus() {
    this.composer.focus();
  }

  /** Returns the thread as the operator sees it, if they see it at all. */
  shown() {
    return this.#view.shownSummary;
  }

  /**
   * Answers the customer as the person who holds the thread.
   * @param {string} text
   */
  reply(text) {
    return this.#send("reply", { text, by: this.session.name() });
  }

  /**
   * Gives the thread to an agent, after any last reply.
   * @param {string} agent
   * @param {string} text
   */
  handBack(agent, text) {
    const by = this.session.name();
    const sending = text
      ? this.#send("reply", { text, to: agent, by })
      : this.#send("reassign", { agent, by });
    return this.#finishWith(sending, `handed back to ${agent}.`);
  }

  /**
   * Gives the thread to a person's agent, after stopping any run.
   * @param {string} agent
   */
  async takeOver(agent) {
    const { status, version } = this.shown() ?? {};
    if (status === "running" && !(await this.cancel())) return false;

    // The operator knows of their own Stop. If anything else has come of it, they must look again.
    const stopped = this.feed.summary;
    const seen =
      status === "running" && stopped?.status === "cancelled" ? stopped.version : version;
    return this.#send("reassign", { agent, by: this.session.name() }, seen);
  }

  /**
   * @param {Pending} call
   * @param {{approve: boolean, reason: string, arguments?: object}} decision
   */
  decide(call, decision) {
    const reason = decision.reason || undefined;
    const body = { ...decision, reason, calls: [call.id], by: this.session.name() };
    const verdict = decision.approve ? "approved" : "denied";
    return this.#finishWith(this.#send("decisions", body), `${call.tool} was ${verdict}.`);
  }

  /**
   * Notes that the operator has dealt with an incident.
   * @param {string} incidentId
   * @param {string} note
   */
  settle(incidentId, note) {
    const body = { incidents: [incidentId], note: note || undefined, by: this.session.name() };
    return this.#finishWith(this.#send("settle", body), "the incident was settled.");
  }

  cancel() {
    return this.#send("cancel", {});
  }

  resume() {
    return this.#send("resume", {});
  }

  async delete() {
    try {
      await this.session.api.json(threadPath(this.id), { method: "DELETE" });
      location.hash = "";
      return true;
    } catch (error) {
      this.showProblem(describeError(error));
      return false;
    }
  }

  /** @param {string} sentence */
  onRefused(sentence) {
    this.showProblem(sentence);
    this.composer.loadDraft();
    void this.feed.refresh();
  }

  /** @param {string} sentence */
  showProblem(sentence) {
    if (this.#isOpen()) setText(byId("problem"), sentence);
  }

  #isOpen() {
    return this.session.commands.openThread === this;
  }

  /**
   * @param {string} name
   * @param {CommandBody} body
   * @param {string} [seen]
   */
  async #send(name, body, seen = this.shown()?.version) {
    if (!seen) return false;
    this.showProblem("");
    const wasAccepted = await this.session.commands.outbox.send(this.id, name, { ...body, seen });

    // The next command is to carry the version that this one has made.
    if (this.#isOpen()) this.#view.render();
    return wasAccepted;
  }

  /**
   * Awaits a command, and reports if it was the last thing that the thread needed.
   * @param {Promise<boolean>} sending
   * @param {string} sentence What the command did.
   */
  async #finishWith(sending, sentence) {
    const sentAt = performance.now();
    const wasAccepted = await sending;

    const isPrompt = performance.now() - sentAt < MOVE_ON_WITHIN_MS;
    const isDone = this.feed.summary?.waiting_since === null && !this.composer.hasText();
    if (wasAccepted && isPrompt && isDone && this.#isOpen()) this.#onDone(sentence);
    return wasAccepted;
  }
}
