// Sends each command until the server has answered it. Its key makes it count only once.

import { isRefusal, threadPath } from "./api.js";

/** @import { Api, ApiError } from "./api.js" */
/** @import { Saved } from "./saved.js" */

/**
 * @typedef {object} Command
 * @property {string} key
 * @property {string} thread
 * @property {string} name The last part of its address, such as "reply".
 * @property {CommandBody} body
 * @property {boolean} [hasLostFiles] Whether its files were too large to be kept through a reload.
 */

/**
 * @typedef {object} Courier
 * @property {(command: Command) => Promise<void>} deliver Makes one try, and throws if that fails.
 * @property {(command: Command, error: ApiError) => void} onRefused
 * @property {boolean} keepsOrder Whether a command waits until those before it are answered.
 */

const KEY_BYTES = 16;

/**
 * Returns random bytes in hexadecimal. `crypto.randomUUID` is missing on a page without TLS.
 * @param {number} length The number of bytes.
 */
export function randomId(length) {
  const bytes = crypto.getRandomValues(new Uint8Array(length));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/**
 * Posts a command, and yields the events that it is answered with, if any.
 * @param {Api} api
 * @param {Command} command
 * @param {AbortSignal} [signal]
 */
export function post(api, { thread, name, body, key }, signal) {
  return api.events(`${threadPath(thread)}/${name}`, { body, key, signal });
}

/**
 * Returns the commands that had no answer when the page was left.
 * @param {Saved} saved
 * @returns {Command[]}
 */
export function savedCommands(saved) {
  return saved.get("outbox") ?? [];
}

/** An `Outbox` holds the commands that are on their way, and dispatches `change` as they come and go. */
export class Outbox extends EventTarget {
  /** @type {Command[]} */
  commands;
  #api;
  #saved;
  #courier;
  #isOpen = true;
  /** @type {Promise<unknown>} */
  #latest = Promise.resolve();

  /**
   * Takes up the commands that were saved.
   * @param {Api} api
   * @param {Saved} saved
   * @param {Courier} courier
   */
  constructor(api, saved, courier) {
    super();
    this.#api = api;
    this.#saved = saved;
    this.#courier = courier;
    this.commands = savedCommands(saved);
    for (const command of this.commands) void this.#schedule(command);
  }

  /**
   * Sends a command, and resolves to whether the server accepted it.
   * @param {string} thread
   * @param {string} name
   * @param {CommandBody} body
   */
  send(thread, name, body) {
    const command = { key: randomId(KEY_BYTES), thread, name, body };
    this.#hold([...this.commands, command]);
    return this.#schedule(command);
  }

  /** Stops sending. What has no answer stays saved, for the next outbox. */
  close() {
    this.#isOpen = false;
  }

  /** @param {Command} command */
  #schedule(command) {
    const turn = this.#courier.keepsOrder ? this.#latest : Promise.resolve();
    const sending = turn.then(() => this.#sendUntilAnswered(command));
    this.#latest = sending;
    return sending;
  }

  /** @param {Command} command */
  async #sendUntilAnswered(command) {
    for (let failures = 0; this.#isOpen; failures += 1) {
      try {
        await this.#courier.deliver(command);
        this.#finish(command);
        return true;
      } catch (error) {
        if (isRefusal(error)) {
          this.#finish(command, error);
          return false;
        }
      }
      await this.#api.pause(failures);
    }
    return false;
  }

  /**
   * @param {Command} command
   * @param {ApiError} [refusal]
   */
  #finish(command, refusal) {
    if (!this.#isOpen) return;
    if (refusal) this.#courier.onRefused(command, refusal);
    this.#hold(this.commands.filter((other) => other !== command));
  }

  /** @param {Command[]} commands */
  #hold(commands) {
    this.commands = commands;
    const hasFitted = this.#saved.set("outbox", commands);
    if (!hasFitted) this.#saved.set("outbox", commands.map(withoutFiles));
    this.dispatchEvent(new Event("change"));
  }
}

/**
 * @param {Command} command
 * @returns {Command}
 */
function withoutFiles(command) {
  if (!command.body.attachments?.length) return command;
  return { ...command, body: { ...command.body, attachments: [] }, hasLostFiles: true };
}
