// The place where an operator tries the team, in the same chat that a customer gets.

import { Chat } from "./chat/chat.js";
import { attachStyledRoot } from "./chat/styles.js";
import { DEFAULT_WORDS } from "./chat/words.js";
import { Details } from "./details.js";
import { byId, threadHash, typedById } from "./dom.js";
import { setText } from "./shared/dom.js";
import { parseObject } from "./shared/json.js";
import { renderOnChange } from "./shared/list.js";
import { randomId } from "./shared/outbox.js";

/** @import { Session } from "./session.js" */

const THREAD_ID_BYTES = 6;

const WORDS = { ...DEFAULT_WORDS, greeting: "Talk to the team", message: "Write as a customer" };

const root = attachStyledRoot(byId("trial-chat"));
const contextField = typedById("trial-context", HTMLTextAreaElement);

/** Returns the name of a new trial. */
export function randomTrial() {
  return randomId(THREAD_ID_BYTES);
}

/**
 * Returns the fragment of the page's address at which a trial is open.
 * @param {string} name
 */
export function trialHash(name) {
  return `#${new URLSearchParams({ try: name })}`;
}

export class Trial {
  feed;
  #chat;
  #details;
  #lifetime = new AbortController();

  /**
   * @param {Session} session
   * @param {string} name
   */
  constructor(session, name) {
    // Whatever the address says, this is no real customer's thread.
    const thread = `try-${name}`;
    const saved = session.saved.within(thread);
    this.#chat = new Chat(root, { api: session.api, saved, thread, words: WORDS, extras });
    this.feed = this.#chat.feed;
    this.#details = new Details(session, this.feed);

    session.saved.bind(contextField, "context");
    setText(byId("trial-problem"), "");
    typedById("trial-link", HTMLAnchorElement).href = threadHash(thread);
    renderOnChange([this.feed], () => this.#render(), this.#lifetime.signal);
    this.#render();
  }

  close() {
    this.#lifetime.abort();
    this.#chat.close();
    this.#details.close();
  }

  focus() {
    this.#chat.focus();
  }

  #render() {
    const { summary } = this.feed;
    const needsPerson = Boolean(summary?.waiting_since);
    const link = byId("trial-link");
    link.hidden = !summary;
    link.className = needsPerson ? "button primary" : "button";
    setText(link, needsPerson ? "It needs a person: open at the desk" : "Open at the desk");

    // A customer is told only that something failed, but whoever tries the team needs the cause.
    const error = summary?.outcome?.error;
    setText(byId("trial-failure"), error ? `Failed: ${error.message}; ${error.hint}` : "");
  }
}

/** Returns the context to send with a message, or nothing if what was typed is no context. */
function extras() {
  const text = contextField.value.trim();
  const context = parseObject(text);
  const isValid = text === "" || context !== undefined;

  setText(
    byId("trial-problem"),
    isValid ? "" : "The context is not a JSON object, so nothing was sent.",
  );
  return isValid ? { context } : undefined;
}
