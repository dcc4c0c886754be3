// The operator's commands on all threads. They go on being sent whichever thread is open.

import { showNotice } from "./notice.js";
import { Outbox, post } from "./shared/outbox.js";

/** @import { Api, ApiError } from "./shared/api.js" */
/** @import { Command } from "./shared/outbox.js" */
/** @import { Saved } from "./shared/saved.js" */
/** @import { OpenThread } from "./thread.js" */

/**
 * Returns the name under which the unsent reply to a thread is saved.
 * @param {string} thread
 */
export function draftName(thread) {
  return `reply ${thread}`;
}

export class Commands {
  outbox;
  /** @type {OpenThread | undefined} */
  openThread;
  #api;
  #saved;

  /**
   * @param {Api} api
   * @param {Saved} saved
   */
  constructor(api, saved) {
    this.#api = api;
    this.#saved = saved;
    // A Stop must not wait behind a slow command. The server keeps the order, by each one's `seen`.
    this.outbox = new Outbox(api, saved, {
      deliver: (command) => this.#deliver(command),
      onRefused: (command, error) => this.#onRefused(command, error),
      keepsOrder: false,
    });
  }

  /**
   * Returns the commands on a thread that the server has not answered.
   * @param {string} thread
   */
  unanswered(thread) {
    return this.outbox.commands.filter((command) => command.thread === thread);
  }

  /** @param {Command} command */
  async #deliver(command) {
    // A first event shows that the command was accepted. Its run goes on without a reader.
    const events = post(this.#api, command);
    await events.next();
    await events.return();

    if (this.openThread?.id === command.thread) await this.openThread.feed.refresh();
  }

  /**
   * Tells the operator that a command did nothing, and gives them back the text of a reply.
   * @param {Command} command
   * @param {ApiError} error
   */
  #onRefused({ thread, body }, error) {
    if (body.text) {
      const typedSince = this.#saved.get(draftName(thread));
      this.#saved.set(draftName(thread), [body.text, typedSince].filter(Boolean).join("\n"));
    }

    const cause = error.code === "stale" ? `Out of date. ${error.message}` : error.message;
    const sentence = body.text ? `${cause} Your reply was not sent, and is kept.` : cause;
    if (this.openThread?.id === thread) {
      this.openThread.onRefused(sentence);
    } else {
      showNotice("bad", thread, sentence);
    }
  }
}
