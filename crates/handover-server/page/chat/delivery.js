// Makes one try at a customer's command, and passes the events of its run on to the feed.
//
// The command's own stream has the answer word by word, whichever replica the feed follows.

import { ApiError } from "../shared/api.js";
import { post } from "../shared/outbox.js";

/** @import { Api } from "../shared/api.js" */
/** @import { Feed } from "../shared/feed.js" */
/** @import { Command } from "../shared/outbox.js" */

/** A browser has only six connections for each host, and a burst must not use them up. */
const MAX_STREAMS = 2;

/** The server turned a message away without storing it. */
export class TurnedAway extends ApiError {
  /** @param {string} [phrase] What the team says to that. */
  constructor(phrase) {
    super({ code: "turned_away", message: "the message was not stored", hint: "change it" });
    this.phrase = phrase;
  }
}

export class Delivery {
  #api;
  #feed;
  /**
   * The streams that are still being read, of which the oldest comes first.
   * @type {AbortController[]}
   */
  #streams = [];
  /**
   * The command that is being tried, and how often the thread had its text before the first try.
   * @type {{key: string, copies: number} | undefined}
   */
  #current;

  /**
   * @param {Api} api
   * @param {Feed} feed
   */
  constructor(api, feed) {
    this.#api = api;
    this.#feed = feed;
  }

  /** Stops reading. The runs go on. */
  close() {
    for (const stream of this.#streams) stream.abort();
  }

  /**
   * Returns whether the feed already shows a message, although its sender has had no answer yet.
   * @param {Command} command
   */
  hasArrived(command) {
    return this.#current?.key === command.key && this.#copiesOf(command) > this.#current.copies;
  }

  /**
   * Resolves once the server has accepted the command and the feed shows it.
   * @param {Command} command
   */
  async deliver(command) {
    if (command.hasLostFiles) return this.#checkArrival(command);
    if (this.#current?.key !== command.key) {
      this.#current = { key: command.key, copies: this.#copiesOf(command) };
    }

    const stream = new AbortController();
    const events = post(this.#api, command, stream.signal);
    let first = await events.next();
    while (first.value && !isAnswer(first.value)) first = await events.next();
    if (!first.value) throw new Error("the stream ended before its first event");

    void this.#readOn(first.value, events, stream);
    await this.#checkStored(first.value);
  }

  /**
   * Brings the feed up to date after a command's first event, and throws if nothing was stored.
   * @param {RunEvent} event
   */
  async #checkStored(event) {
    const feed = this.#feed;
    if (!feed.summary) void feed.follow();
    if (event.seq !== undefined) return;

    if (!(await feed.refresh())) throw new Error("the thread could not be loaded");
    // The end of a run with no `seq` is either a refusal, or the answer to an earlier try.
    if (event.type !== "run.finish" || feed.history.hasRun(event.run)) return;
    if (event.status === "blocked" || event.status === "failed") throw new TurnedAway(event.phrase);
  }

  /**
   * Finds out what became of a message that cannot be sent again, since its files are gone.
   * @param {Command} command
   */
  async #checkArrival(command) {
    if (!(await this.#feed.refresh())) throw new Error("the thread could not be loaded");
    const latest = this.#messages().at(-1);
    const isThere = latest?.text === command.body.text && latest?.attachments.length !== 0;
    if (!isThere) throw new TurnedAway();
  }

  /**
   * @param {RunEvent} first
   * @param {AsyncIterable<RunEvent>} rest
   * @param {AbortController} stream
   */
  async #readOn(first, rest, stream) {
    // The oldest stream has the run at work, and the newest may have the next.
    if (this.#streams.length >= MAX_STREAMS) this.#streams.pop()?.abort();
    this.#streams.push(stream);

    const take = this.#feed.openStream();
    take(first);
    try {
      for await (const event of rest) take(event);
    } catch {
      // The feed has a stream of its own, which brings the rest.
    }
    this.#streams = this.#streams.filter((other) => other !== stream);
  }

  /** Returns the customer's messages that the feed has, of which the oldest comes first. */
  #messages() {
    const messages = [];
    for (const event of this.#feed.history.runs().flatMap((run) => run.events)) {
      if (event.type === "run.start" || event.type === "message.joined") {
        messages.push({ text: event.message, attachments: event.attachments });
      }
    }
    return [...messages, ...this.#feed.queuedMessages()];
  }

  /** @param {Command} command */
  #copiesOf({ body }) {
    return this.#messages().filter((message) => message.text === body.text).length;
  }
}

/**
 * Returns whether an event says what became of a command. A run that is not stored does so at its end.
 * @param {RunEvent} event
 */
function isAnswer({ seq, type }) {
  return seq !== undefined || type === "message.queued" || type === "run.finish";
}
