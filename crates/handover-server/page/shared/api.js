// Requests to the server that these scripts came from, wherever it is mounted.

import { parseJson } from "./json.js";

/**
 * @typedef {object} RequestOptions
 * @property {string} [method] The default is GET, or POST if there is a body.
 * @property {unknown} [body]
 * @property {string} [key] The key under which the request is safe to repeat.
 * @property {AbortSignal} [signal]
 */

export const SERVER_URL = new URL("../../", import.meta.url);

const JSON_TYPE = "application/json";
const DATA_PREFIX = "data:";

/** How long the server may take to begin its answer. */
const READ_TIMEOUT_MS = 8000;
const COMMAND_TIMEOUT_MS = 20_000;

/** A command gets more time for its body, as if the line took this many bytes a millisecond. */
const SLOW_UPLOAD_RATE = 20;

/** The server writes to a quiet stream every 15 seconds, so one that is silent for longer is dead. */
const SILENCE_TIMEOUT_MS = 40_000;

const FIRST_PAUSE_MS = 400;
const MAX_PAUSE_MS = 5000;

/** An error that the server answered with. Its message is a whole sentence. */
export class ApiError extends Error {
  /**
   * @param {ErrorBody} error
   * @param {number} [status] The response's status. An error within a stream has none.
   */
  constructor({ code, message, hint, retryable }, status = 0) {
    super(`${message.charAt(0).toUpperCase()}${message.slice(1)}; ${hint}.`);
    this.code = code;
    /** Whether the same request may succeed later, or with a new token. */
    this.mayPass = retryable === true || status === 401 || status === 429 || status >= 500;
  }
}

/**
 * Returns whether an error is the server's last word, so that to try again is useless.
 * @param {unknown} error
 * @returns {error is ApiError}
 */
export function isRefusal(error) {
  return error instanceof ApiError && !error.mayPass;
}

/**
 * Returns the address of a thread in the API.
 * @param {string} id
 */
export function threadPath(id) {
  return `threads/${encodeURIComponent(id)}`;
}

/**
 * An `Api` sends the requests of one person.
 *
 * It dispatches `change` when `isOffline` or `tokenError` changes, and when it gets a new token.
 */
export class Api extends EventTarget {
  isOffline = false;
  /**
   * Why the server does not accept the token, if it does not.
   * @type {ApiError | undefined}
   */
  tokenError;
  #token;

  /** @param {string} token It is empty where the application's own sign-in goes by a cookie. */
  constructor(token) {
    super();
    this.#token = token;
  }

  /**
   * Goes on with a later token of the same person.
   * @param {string} token
   */
  renew(token) {
    this.#token = token;
    this.tokenError = undefined;
    this.dispatchEvent(new Event("change"));
  }

  /**
   * Sends a request, and returns the JSON that it is answered with.
   * @param {string} path
   * @param {RequestOptions} options
   */
  async json(path, options = {}) {
    let text = "";
    for await (const chunk of this.#read(path, options, JSON_TYPE)) text += chunk;
    return parseJson(text);
  }

  /**
   * Sends a request, and yields the events that it is answered with, if any.
   *
   * The browser's `EventSource` is not used, because it can neither post nor send a token.
   * @param {string} path
   * @param {RequestOptions} options
   * @returns {AsyncGenerator<RunEvent, void>}
   */
  async *events(path, options) {
    for await (const line of linesOf(this.#read(path, options, "text/event-stream"))) {
      if (!line.startsWith(DATA_PREFIX)) continue;

      const event = parseJson(line.slice(DATA_PREFIX.length));
      if (event.type === "error") throw new ApiError(event.error);
      yield event;
    }
  }

  /**
   * Waits before another try, for longer after more failures. Any `change` cuts the wait short.
   * @param {number} failures
   */
  pause(failures) {
    const longest = Math.min(FIRST_PAUSE_MS * 2 ** failures, MAX_PAUSE_MS);
    // Chance spreads out the clients that lost their server together.
    const signal = AbortSignal.timeout(Math.round(longest * (0.5 + Math.random() / 2)));
    return new Promise((resolve) => {
      signal.addEventListener("abort", resolve);
      this.addEventListener("change", resolve, { signal });
      addEventListener("online", resolve, { signal });
    });
  }

  /**
   * Sends a request and yields its answer piece by piece. Throws if the line falls silent.
   * @param {string} path
   * @param {RequestOptions} options
   * @param {string} accept The media type to ask for.
   */
  async *#read(path, options, accept) {
    if (this.tokenError) throw this.tokenError;

    const body = options.body === undefined ? undefined : JSON.stringify(options.body);
    const connection = new AbortController();
    const signals = options.signal ? [connection.signal, options.signal] : [connection.signal];
    const timeout = body ? COMMAND_TIMEOUT_MS + body.length / SLOW_UPLOAD_RATE : READ_TIMEOUT_MS;
    let timer = setTimeout(() => connection.abort(), timeout);
    let hasBegun = false;

    try {
      const response = await this.#fetch(path, {
        method: options.method ?? (body ? "POST" : "GET"),
        headers: this.#headers(accept, options),
        body,
        signal: AbortSignal.any(signals),
      });
      hasBegun = true;

      const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
      while (reader) {
        clearTimeout(timer);
        timer = setTimeout(() => connection.abort(), SILENCE_TIMEOUT_MS);
        const chunk = await reader.read();
        if (chunk.done) return;
        yield chunk.value;
      }
    } catch (error) {
      // A command that times out may only be waiting for a slow run, and a proxy may end any stream.
      const isTelling = body ? !connection.signal.aborted && !hasBegun : accept === JSON_TYPE;
      const isLost = isTelling && !(error instanceof ApiError) && !options.signal?.aborted;
      if (isLost) this.#setOffline(true);
      throw error;
    } finally {
      clearTimeout(timer);
      connection.abort();
    }
  }

  /**
   * @param {string} accept
   * @param {RequestOptions} options
   */
  #headers(accept, { body, key }) {
    const headers = new Headers({ accept });
    if (body !== undefined) headers.set("content-type", JSON_TYPE);
    if (key) headers.set("idempotency-key", key);
    // A token with other characters is wrong in any case, and a header could not carry it.
    if (this.#token) headers.set("authorization", `Bearer ${this.#token.replace(/[^ -~]/g, "?")}`);
    return headers;
  }

  /**
   * Sends a request, and throws unless it succeeds.
   * @param {string} path
   * @param {RequestInit} request
   */
  async #fetch(path, request) {
    const token = this.#token;
    const response = await fetch(new URL(path, SERVER_URL), request);
    const error = response.ok ? undefined : await errorOf(response);
    this.#setOffline(false);
    if (!error) return response;

    if (response.status === 401 && token === this.#token && !this.tokenError) {
      this.tokenError = error;
      this.dispatchEvent(new Event("change"));
    }
    throw error;
  }

  /** @param {boolean} isOffline */
  #setOffline(isOffline) {
    if (isOffline === this.isOffline) return;
    this.isOffline = isOffline;
    this.dispatchEvent(new Event("change"));
  }
}

/**
 * Returns the error in a response, which may come from a proxy and so be in any form.
 * @param {Response} response
 */
async function errorOf(response) {
  const { status } = response;
  const body = await response.json().catch(() => undefined);
  if (typeof body?.error?.message === "string") return new ApiError(body.error, status);
  if (status >= 500) throw new Error("a proxy cannot reach the server");

  const message = `the request was refused with the status ${status}`;
  return new ApiError({ code: "refused", message, hint: "check the server's proxy" }, status);
}

/**
 * Yields each complete line of a text as it arrives.
 * @param {AsyncIterable<string>} chunks
 */
async function* linesOf(chunks) {
  let unfinishedLine = "";
  for await (const chunk of chunks) {
    const lines = chunk.split("\n");
    lines[0] = unfinishedLine + lines[0];
    unfinishedLine = lines.pop() ?? "";
    yield* lines;
  }
}
