// The thread that is open. This module loads it, follows it and sends it commands, and
// `thread-view.js` shows it.

import { ApiError, describeError, fetchEvents, fetchJson, threadPath } from "./api.js";
import * as composer from "./composer.js";
import { byId, threadHash, typedById } from "./dom.js";
import { openPrompt } from "./prompt.js";
import { RunHistory } from "./runs.js";
import * as sidebar from "./sidebar.js";
import { ThreadView } from "./thread-view.js";

/** How many of a thread's latest events are loaded at first. */
const FIRST_EVENT_LIMIT = 500;

/** Each request for earlier messages loads this many times as many events. */
const EVENT_LIMIT_GROWTH = 4;

const RECONNECT_DELAY_MS = 1000;

/** The events after which a thread's status, agent, pending calls or incidents may have changed. */
const STATUS_EVENTS = new Set([
  "run.start",
  "run.resume",
  "run.finish",
  "human.reply",
  "thread.reassigned",
  "thread.rewound",
  "incident.settled",
]);

/** The statuses with which a thread has new messages wait for their turn. */
const BUSY_STATUSES = new Set(["running", "suspended"]);

/** The codes of the errors after which it is useless to reconnect. */
const PERMANENT_ERRORS = new Set(["unknown_thread", "unauthorized"]);

/**
 * An `OpenThread` keeps the page up to date with one thread, and sends the operator's commands.
 *
 * A method that sends a command resolves to whether the server accepted it, and shows any error.
 */
export class OpenThread {
  /** The id of the thread. */
  id;
  history = new RunHistory();
  /**
   * The thread's status, agent, pending calls, incidents, queue and context, once it is stored.
   * @type {Thread | undefined}
   */
  summary;
  /**
   * The messages that came before the first run.
   * @type {Thread["messages"]}
   */
  importedMessages = [];

  #path;
  #view;
  #isOpen = true;
  #eventLimit = FIRST_EVENT_LIMIT;
  /** Aborts the stream that follows the thread. */
  #follower = new AbortController();
  /** The number of requests for the summary. Only the answer to the latest one is used. */
  #summaryRequests = 0;
  #isPolling = false;
  /** The number of commands whose runs are being streamed. */
  #streamingCommands = 0;
  /**
   * The `seq` after which to follow the thread again, once no command is being streamed.
   * @type {number | undefined}
   */
  #followAfter;

  /**
   * Shows an empty thread. Call `load` for one that is stored.
   * @param {string} id
   * @param {AgentInfo[]} team
   */
  constructor(id, team) {
    this.id = id;
    this.#path = threadPath(id);
    this.#view = new ThreadView(this, team);
    composer.attach(this, team);

    byId("problem").textContent = "";
    byId("earlier").hidden = true;
    byId("earlier").onclick = () => this.load(this.#eventLimit * EVENT_LIMIT_GROWTH);
    this.#view.render();
  }

  /** Stops following the thread and showing it. Its runs go on. */
  close() {
    this.#isOpen = false;
    this.#follower.abort();
    this.#view.close();
  }

  /**
   * Stops following the thread while the tab is hidden, and goes on when it is shown.
   *
   * A browser has six connections for each host, so hidden tabs must not keep one each.
   */
  onVisibilityChange() {
    if (this.summary && this.#streamingCommands === 0) {
      void this.#follow(this.history.lastSeq);
    }
  }

  /** Looks for queued messages if the thread may have any. No stored event tells of them. */
  poll() {
    if (!this.#isOpen || !this.summary || document.hidden || this.#isPolling) return;

    const isBusy = BUSY_STATUSES.has(this.summary.status ?? "");
    if (isBusy || this.summary.queued.length > 0) void this.#pollSummary();
  }

  /** Returns the stored messages whose runs have not begun. */
  queuedMessages() {
    const queued = this.summary?.queued ?? [];
    return queued.filter((message) => !this.history.hasRun(message.run));
  }

  /**
   * Loads the thread's latest events, and follows it from there.
   * @param {number} eventLimit
   */
  load(eventLimit = FIRST_EVENT_LIMIT) {
    return this.#attempt(async () => {
      const thread = await fetchJson(`${this.#path}?last=${eventLimit}`);
      if (this.#isOpen) this.#onLoad(thread, eventLimit);
    });
  }

  /**
   * Sends a message as the user. If the thread is busy, the message waits for its turn.
   * @param {string} text
   */
  send(text) {
    const message = this.#view.addOutgoingMessage(text);
    const body = { text, when_busy: "queue" };
    return this.#streamCommand("messages", body, () => this.#view.removeOutgoingMessage(message));
  }

  /**
   * Answers the user as the person who holds the thread.
   * @param {string} text
   * @param {string} [nextAgent] The agent to give the thread to afterwards.
   */
  reply(text, nextAgent) {
    return this.#postCommand("reply", { text, to: nextAgent, by: operatorName() });
  }

  /** @param {string} agent */
  reassign(agent) {
    return this.#postCommand("reassign", { agent });
  }

  /**
   * Approves or denies a call. An approval is held back if the user has just written again.
   * @param {string} callId
   * @param {{approve: boolean, reason: string}} decision
   */
  async decide(callId, { approve, reason }) {
    if (approve && (await this.#hasUnseenMessages())) {
      this.#showProblem("The user has just written again. Read that, and then decide.");
      return false;
    }

    const body = { approve, calls: [callId], reason: reason || undefined, by: operatorName() };
    return this.#streamCommand("decisions", body);
  }

  /**
   * Notes that the operator has dealt with an incident.
   * @param {string} incidentId
   * @param {string} note
   */
  settle(incidentId, note) {
    const body = { incidents: [incidentId], note: note || undefined, by: operatorName() };
    return this.#postCommand("settle", body);
  }

  cancel() {
    return this.#postCommand("cancel", {});
  }

  resume() {
    return this.#streamCommand("resume", {});
  }

  delete() {
    return this.#attempt(() => fetchJson(this.#path, { method: "DELETE" }));
  }

  /**
   * Opens the dialog with what a `model.request` event sent.
   * @param {number} seq
   */
  showPrompt(seq) {
    return this.#attempt(() => openPrompt(this.id, seq));
  }

  /**
   * @param {Thread} thread
   * @param {number} eventLimit The number of events that were asked for.
   */
  #onLoad(thread, eventLimit) {
    this.summary = thread;
    this.#eventLimit = eventLimit;
    this.history = new RunHistory();
    for (const event of thread.events) this.history.add(event);

    const hasAllEvents = thread.events.length < eventLimit;
    const imported = thread.messages.filter((message) => message.imported);
    this.importedMessages = hasAllEvents ? imported : [];
    byId("earlier").hidden = hasAllEvents;

    this.#view.render();
    void this.#follow(this.history.lastSeq);
  }

  /**
   * Follows the thread in place of any earlier stream, and reconnects whenever the stream breaks.
   * @param {number} after The `seq` of the last event that is not needed.
   */
  async #follow(after) {
    this.#follower.abort();
    this.#follower = new AbortController();
    const { signal } = this.#follower;

    let lastSeq = after;
    while (this.#isOpen && !signal.aborted && !document.hidden) {
      try {
        for await (const event of fetchEvents(`${this.#path}/events?after=${lastSeq}`, {
          signal,
        })) {
          lastSeq = event.seq ?? lastSeq;
          this.#onEvent(event);
        }
      } catch (error) {
        if (error instanceof ApiError && PERMANENT_ERRORS.has(error.code)) {
          this.#showError(error);
          return;
        }
      }
      await sleep(RECONNECT_DELAY_MS);
    }
  }

  /** @param {RunEvent} event */
  #onEvent(event) {
    const isNew = this.history.add(event);
    if (isNew && !event.child && STATUS_EVENTS.has(event.type)) {
      void this.#refreshSummary();
    }
    this.#view.renderSoon();
  }

  /** Returns whether messages have been queued since the page last looked, and shows them. */
  async #hasUnseenMessages() {
    const seen = new Set(this.queuedMessages().map((message) => message.run));
    const summary = await this.#loadSummary();
    return summary?.queued.some((message) => !seen.has(message.run)) ?? false;
  }

  async #pollSummary() {
    // On a slow connection each request would otherwise overtake the last, and none be used.
    this.#isPolling = true;
    await this.#loadSummary();
    this.#isPolling = false;
  }

  async #refreshSummary() {
    await this.#loadSummary();
    // The sidebar's own timer shows when the server is unreachable.
    await sidebar.refresh().catch(() => {});
  }

  /**
   * Loads and returns the summary, and shows it unless a newer one is on its way.
   * @returns {Promise<Thread | undefined>}
   */
  async #loadSummary() {
    this.#summaryRequests += 1;
    const thisRequest = this.#summaryRequests;

    try {
      const summary = await fetchJson(`${this.#path}?last=0`);
      if (thisRequest === this.#summaryRequests) {
        this.summary = summary;
        this.#view.render();
      }
      return summary;
    } catch {
      // The operator did not ask for this, and the sidebar shows when the server is unreachable.
      return undefined;
    }
  }

  /**
   * Sends a command that starts a run, and shows the run from the command's own stream.
   *
   * That stream has the text word by word, whichever replica the thread is followed on. Once the
   * run has begun the thread is not followed, or the text would come twice.
   * @param {string} command
   * @param {object} body
   * @param {() => void} [onAnswer] Called when the command is stored, and when it is over.
   */
  async #streamCommand(command, body, onAnswer) {
    const seqBefore = this.history.lastSeq;
    let hasBegun = false;
    let isQueued = false;

    this.#streamingCommands += 1;
    await this.#attempt(async () => {
      for await (const event of fetchEvents(`${this.#path}/${command}`, { body })) {
        this.#onEvent(event);
        if (hasBegun) continue;

        if (event.seq !== undefined) {
          hasBegun = true;
          this.#onRunBegun(seqBefore);
          onAnswer?.();
        } else if (event.type === "message.queued") {
          isQueued = true;
          await this.#loadSummary();
          onAnswer?.();
        } else {
          this.#showRefusal(event);
        }
      }
    });
    this.#streamingCommands -= 1;

    onAnswer?.();
    this.#resumeFollowing();
    return hasBegun || isQueued;
  }

  /**
   * Says why a message was turned away before it could be queued, which leaves no stored event.
   * @param {RunEvent} event
   */
  #showRefusal(event) {
    if (event.type === "guardrail.blocked") {
      this.#showProblem(`The guardrail ${event.guardrail} blocked the message.`);
    } else if (event.type === "run.finish" && event.error) {
      this.#showError(new ApiError(event.error));
    }
  }

  /** @param {number} seqBefore The latest `seq` that was known when the command was sent. */
  #onRunBegun(seqBefore) {
    this.#follower.abort();
    this.#followAfter = Math.min(this.#followAfter ?? seqBefore, seqBefore);

    // A new thread is stored with its first run, so from here on its address can be reloaded.
    if (this.#isOpen) window.history.replaceState(null, "", threadHash(this.id));
  }

  /** Follows the thread again, if commands have interrupted that and the last of them is over. */
  #resumeFollowing() {
    if (this.#streamingCommands > 0 || this.#followAfter === undefined) return;

    void this.#follow(this.#followAfter);
    this.#followAfter = undefined;
  }

  /**
   * Sends a command whose events arrive on the stream that follows the thread.
   * @param {string} command
   * @param {object} body
   */
  #postCommand(command, body) {
    return this.#attempt(() => fetchJson(`${this.#path}/${command}`, { body }));
  }

  /**
   * Does something that the operator asked for, shows any error, and returns whether it worked.
   * @param {() => Promise<unknown>} action
   */
  async #attempt(action) {
    byId("problem").textContent = "";
    try {
      await action();
      return true;
    } catch (error) {
      this.#showError(error);
      return false;
    }
  }

  /** @param {unknown} error */
  #showError(error) {
    this.#showProblem(describeError(error));
  }

  /** @param {string} sentence */
  #showProblem(sentence) {
    if (this.#isOpen) byId("problem").textContent = sentence;
  }
}

/** Returns the name that the operator has entered, if any. */
function operatorName() {
  const name = typedById("name", HTMLInputElement).value.trim();
  return name === "" ? undefined : name;
}

/** @param {number} ms */
function sleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
