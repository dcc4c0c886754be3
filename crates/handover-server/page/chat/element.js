// The element <handover-chat>. It finds out whose token it has and which conversation is theirs,
// and leaves the rest to a `Chat`.

import { Api, SERVER_URL, isRefusal } from "../shared/api.js";
import { element, setChildren } from "../shared/dom.js";
import { parseObject } from "../shared/json.js";
import { randomId, savedCommands } from "../shared/outbox.js";
import { Saved } from "../shared/saved.js";
import { Chat } from "./chat.js";
import { attachStyledRoot } from "./styles.js";
import { DEFAULT_WORDS } from "./words.js";

/** @import { Words } from "./words.js" */

/**
 * A chat that is open, and whose it is.
 * @typedef {{api: Api, saved: Saved, scope: string, chat: Chat}} Session
 */

const THREAD_ID_BYTES = 12;

/** A tab says here that it has begun a conversation, so that the others go on with the same one. */
const tabs = new BroadcastChannel("handover-chat");

class HandoverChat extends HTMLElement {
  static observedAttributes = ["token", "thread", "words"];

  #root = attachStyledRoot(this);
  /** @type {Session | undefined} */
  #session;
  /** Aborts the latest attempt to connect. */
  #attempt = new AbortController();
  /** @type {AbortController | undefined} */
  #lifetime;
  /** @type {keyof Words} */
  #placeholder = "connecting";

  get token() {
    return this.getAttribute("token") ?? "";
  }

  set token(token) {
    this.setAttribute("token", token ?? "");
  }

  /** @returns {Words} */
  get words() {
    return { ...DEFAULT_WORDS, ...parseObject(this.getAttribute("words") ?? "") };
  }

  /** @param {Partial<Words> | string} words A framework may pass the attribute's own text. */
  set words(words) {
    this.setAttribute("words", typeof words === "string" ? words : JSON.stringify(words));
  }

  connectedCallback() {
    // A property that the page set before this script had loaded hides its accessor.
    for (const name of ["token", "words"]) {
      const early = Object.getOwnPropertyDescriptor(this, name);
      if (early && Reflect.deleteProperty(this, name)) Reflect.set(this, name, early.value);
    }

    this.#lifetime = new AbortController();
    const { signal } = this.#lifetime;
    tabs.addEventListener("message", () => this.#lookAgain(), { signal });
    document.addEventListener("visibilitychange", () => this.#lookAgain(), { signal });
    void this.#connect();
  }

  disconnectedCallback() {
    this.#lifetime?.abort();
    this.#lifetime = undefined;
    this.#attempt.abort();
    this.#closeSession("connecting");
  }

  /**
   * @param {string} name
   * @param {string | null} before
   * @param {string | null} after
   */
  attributeChangedCallback(name, before, after) {
    if (!this.#lifetime || before === after) return;

    if (name === "words" && this.#session) {
      this.#open(this.#session, this.#session.chat.feed.id);
    } else if (name === "words") {
      this.#closeSession(this.#placeholder);
    } else {
      // Someone who signs out must not leave their conversation on the screen.
      if (name === "token" && !after) this.#closeSession("connecting");
      void this.#connect();
    }
  }

  /** Looks for a conversation that the customer has begun elsewhere, unless there is one here. */
  #lookAgain() {
    if (this.#session?.chat.feed.isAbsent() && !document.hidden) void this.#connect();
  }

  /** Opens the conversation that the attributes ask for, as soon as the server can be reached. */
  async #connect() {
    this.#attempt.abort();
    this.#attempt = new AbortController();
    const { signal } = this.#attempt;
    if (!this.#session) this.#closeSession("connecting");

    // The token may be another person's, so the open chat does not get it until that is known.
    const api = new Api(this.token);
    for (let failures = 0; !signal.aborted; failures += 1) {
      try {
        await this.#tryToConnect(api, signal);
        return;
      } catch (error) {
        if (signal.aborted) return;
        if (api.tokenError || isRefusal(error)) {
          this.#onRefused(api);
          return;
        }
      }
      await api.pause(failures);
    }
  }

  /**
   * @param {Api} api
   * @param {AbortSignal} signal
   */
  async #tryToConnect(api, signal) {
    /** @type {Me} */
    const me = await api.json("me", { signal });
    const namedThread = this.getAttribute("thread") ?? "";
    const parts = [SERVER_URL.href, me.role, me.user ?? "", namedThread];
    const scope = JSON.stringify(parts);
    const saved = new Saved(...parts);

    const session = this.#session?.scope === scope ? this.#session : undefined;
    session?.api.renew(this.token);
    if (session && !session.chat.feed.isAbsent()) return;

    const found = namedThread || (await findThread(api, me, saved, signal));
    if (session && (!found || found === session.chat.feed.id)) {
      void session.chat.feed.follow();
      return;
    }

    api.addEventListener("change", () => {
      if (api.tokenError && api === this.#session?.api) this.#emit("handover-expired");
    });
    this.#open({ api, saved, scope }, found ?? `chat-${randomId(THREAD_ID_BYTES)}`);
  }

  /** @param {Api} api */
  #onRefused(api) {
    if (!api.tokenError) {
      this.#closeSession("unavailable");
    } else if (this.token) {
      this.#closeSession("expired");
      this.#emit("handover-expired");
    }
  }

  /**
   * @param {Omit<Session, "chat">} session
   * @param {string} thread
   */
  #open({ api, saved, scope }, thread) {
    this.#session?.chat.close();
    const chat = new Chat(this.#root, {
      api,
      saved,
      thread,
      words: this.words,
      onShow: (shown) => this.#emit("handover-show", shown),
      onBegun: () => tabs.postMessage(null),
    });
    this.#session = { api, saved, scope, chat };
  }

  /** @param {keyof Words} placeholder The words to show in place of a chat. */
  #closeSession(placeholder) {
    this.#session?.chat.close();
    this.#session = undefined;
    this.#placeholder = placeholder;

    const text = element("p", "greeting", this.words[placeholder]);
    text.role = "status";
    setChildren(this.#root, element("div", "chat", text));
  }

  /**
   * @param {string} type
   * @param {unknown} [detail]
   */
  #emit(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail, bubbles: true, composed: true }));
  }
}

/**
 * Returns the id of the thread that a message is on its way to, or else of the customer's latest.
 * @param {Api} api
 * @param {Me} me
 * @param {Saved} saved
 * @param {AbortSignal} signal
 * @returns {Promise<string | undefined>}
 */
async function findThread(api, me, saved, signal) {
  const [unanswered] = savedCommands(saved);
  if (unanswered) return unanswered.thread;
  // Anyone else would be given other people's threads.
  if (me.role !== "customer") return undefined;

  /** @type {Page} */
  const { threads } = await api.json("threads?limit=1", { signal });
  return threads[0]?.id;
}

if (!customElements.get("handover-chat")) customElements.define("handover-chat", HandoverChat);
