// Keeps a copy of one thread up to date, through lost connections and on any replica.

import { isRefusal, threadPath } from "./api.js";
import { RunHistory } from "./history.js";

/** @import { Api, ApiError } from "./api.js" */

/** How many of a thread's latest events are loaded at first. */
const FIRST_EVENT_LIMIT = 500;

/** Each request for earlier messages loads this many times as many events. */
const EVENT_LIMIT_GROWTH = 4;

/** How many events come with each later summary, so that it is never ahead of what is shown. */
const RECENT_EVENTS = 20;

/** The events after which the summary may have changed. */
const SUMMARY_EVENTS = new Set([
  "run.start",
  "run.resume",
  "run.finish",
  "message.joined",
  "handoff.start",
  "human.reply",
  "thread.held",
  "thread.reassigned",
  "thread.rewound",
  "incident.settled",
]);

/** A `Feed` loads and follows a thread, and dispatches `change` whenever it has learned something. */
export class Feed extends EventTarget {
  /** The id of the thread. */
  id;
  history = new RunHistory();
  /**
   * The thread's status, pending calls and so on, once they are loaded.
   * @type {Thread | undefined}
   */
  summary;
  /**
   * The messages that came before the first run.
   * @type {Thread["messages"]}
   */
  importedMessages = [];
  /** Whether the thread has events before those that are loaded. */
  hasEarlier = false;
  /**
   * Why the server does not give the thread, if it does not.
   * @type {ApiError | undefined}
   */
  error;

  #api;
  #eventLimit = FIRST_EVENT_LIMIT;
  /** No event up to this `seq` is missing, except those before the first that is loaded. */
  #completeUntil = 0;
  #lifetime = new AbortController();
  /** Aborts the loop that follows the thread. */
  #follower = new AbortController();
  /** @type {Promise<unknown>} */
  #currentLoad = Promise.resolve();
  /** @type {Promise<void> | undefined} */
  #nextLoad;

  /**
   * @param {Api} api
   * @param {string} id
   */
  constructor(api, id) {
    super();
    this.#api = api;
    this.id = id;

    const { signal } = this.#lifetime;
    document.addEventListener("visibilitychange", () => this.follow(), { signal });
    // A stream that died with the network may not say so for a long time.
    api.addEventListener("change", () => this.#onConnectionChange(), { signal });
    void this.follow();
  }

  close() {
    this.#lifetime.abort();
    this.#follower.abort();
  }

  /** Returns whether the server has said that there is no such thread. */
  isAbsent() {
    return this.error?.code === "unknown_thread";
  }

  /** Returns the stored messages that have neither begun a run nor joined one. */
  queuedMessages() {
    const queued = this.summary?.queued ?? [];
    return queued.filter((message) => !this.history.hasMessage(message.run));
  }

  loadEarlier() {
    this.#eventLimit *= EVENT_LIMIT_GROWTH;
    this.#completeUntil = 0;
    return this.refresh();
  }

  /** Loads the summary as it is from now on, and resolves to whether the server answered. */
  async refresh() {
    // Callers share the next load, since one that is under way may be too old for them.
    if (!this.#nextLoad) {
      this.#nextLoad = this.#currentLoad.then(() => {
        this.#nextLoad = undefined;
        return this.#load();
      });
      this.#currentLoad = this.#nextLoad.catch(() => {});
    }
    try {
      await this.#nextLoad;
      return true;
    } catch {
      return false;
    }
  }

  /** Follows the thread in place of any earlier stream, and reconnects whenever that breaks. */
  async follow() {
    this.#follower.abort();
    if (this.#lifetime.signal.aborted) return;
    this.#follower = new AbortController();
    const { signal } = this.#follower;

    let failures = 0;
    while (!signal.aborted) {
      if (await this.refresh()) {
        // A browser has six connections for each host, so hidden tabs must not keep one each.
        if (this.error || document.hidden) return;
        const hasHadEvents = await this.#readUntilBroken(signal);
        if (hasHadEvents) failures = 0;
      }
      await this.#api.pause(failures);
      failures += 1;
    }
  }

  /**
   * Returns a function that takes in the events of one stream.
   *
   * Streams overlap, so each adds up its own deltas, and no word can be counted twice.
   */
  openStream() {
    let requestSeq = 0;
    let text = "";

    return (/** @type {RunEvent} */ event) => {
      if (event.type === "model.request" && !event.child) {
        requestSeq = event.seq ?? 0;
        text = "";
      } else if (event.type === "text.delta") {
        text += event.text;
        this.history.extendDraft(requestSeq, text);
      }

      const isNew = this.history.add(event);
      if (isNew && !event.child && SUMMARY_EVENTS.has(event.type)) void this.refresh();
      this.dispatchEvent(new Event("change"));
    };
  }

  #onConnectionChange() {
    if (!this.#api.isOffline && !this.#api.tokenError && this.summary) void this.follow();
  }

  /**
   * Reads the thread's new events, and returns whether there were any.
   * @param {AbortSignal} signal
   */
  async #readUntilBroken(signal) {
    // The server sends a reply that is under way only to those who ask for its request too.
    const requestSeq = this.history.draft?.requestSeq ?? Infinity;
    const after = Math.min(this.#completeUntil, requestSeq - 1);
    const take = this.openStream();
    let hasHadEvents = false;

    try {
      const path = `${threadPath(this.id)}/events?after=${after}`;
      for await (const event of this.#api.events(path, { signal })) {
        hasHadEvents = true;
        if (this.#completeUntil > 0) {
          this.#completeUntil = Math.max(this.#completeUntil, event.seq ?? 0);
        }
        take(event);
      }
    } catch {
      // The load that comes next finds out what is wrong.
    }
    return hasHadEvents;
  }

  async #load() {
    try {
      const hasCaughtUp = this.#completeUntil > 0 && (await this.#loadRecent());
      if (!hasCaughtUp) await this.#loadAll();
      this.error = undefined;
    } catch (error) {
      if (!isRefusal(error)) throw error;
      this.#forget(error);
    }
    this.dispatchEvent(new Event("change"));
  }

  /** Loads the latest events, and returns whether they reach back to those that are known. */
  async #loadRecent() {
    const thread = await this.#fetch(RECENT_EVENTS);
    const leavesGap = (thread.events[0]?.seq ?? 0) > this.#completeUntil;
    if (!leavesGap) this.#take(thread);
    return !leavesGap;
  }

  async #loadAll() {
    const limit = this.#eventLimit;
    const thread = await this.#fetch(limit);

    const leavesGap = (thread.events[0]?.seq ?? 0) > this.history.lastSeq;
    if (leavesGap) this.history = new RunHistory();
    this.#take(thread);

    this.hasEarlier = thread.events.length >= limit;
    const imported = thread.messages.filter((message) => message.imported);
    this.importedMessages = this.hasEarlier ? [] : imported;
  }

  /**
   * @param {number} eventLimit
   * @returns {Promise<Thread>}
   */
  #fetch(eventLimit) {
    const { signal } = this.#lifetime;
    return this.#api.json(`${threadPath(this.id)}?last=${eventLimit}`, { signal });
  }

  /** @param {Thread} thread */
  #take(thread) {
    this.summary = thread;
    for (const event of thread.events) this.history.add(event);
    this.#completeUntil = Math.max(this.#completeUntil, thread.events.at(-1)?.seq ?? 0);
  }

  /**
   * Drops what is known of a thread that has been deleted, or that the server does not give.
   * @param {ApiError} error
   */
  #forget(error) {
    this.error = error;
    // A thread that was never loaded may have begun since, with events from a command's stream.
    if (!this.summary) return;

    this.summary = undefined;
    this.history = new RunHistory();
    this.importedMessages = [];
    this.hasEarlier = false;
    this.#completeUntil = 0;
  }
}
