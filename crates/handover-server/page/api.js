// Requests to the server. Addresses are relative, so that the page works wherever it is mounted.

/**
 * @typedef {object} RequestOptions
 * @property {string} [method] The default is GET, or POST if there is a body.
 * @property {unknown} [body]
 * @property {AbortSignal} [signal]
 */

/** The event that the window gets when the server no longer accepts the token. */
export const SIGNED_OUT = "signed-out";

/** The key under which the session's storage holds the token. */
export const TOKEN_KEY = "token";

const DATA_PREFIX = "data:";

/** An integer needs at least this many digits to be too large for a JavaScript number. */
const LONG_NUMBER = /\d{16}/;

/** An error that the server answered with. Its message is a whole sentence. */
export class ApiError extends Error {
  /** @param {ErrorBody} error */
  constructor({ code, message, hint }) {
    const cause = message[0].toUpperCase() + message.slice(1);
    super(`${cause}; ${hint}.`);
    this.code = code;
  }
}

/**
 * Returns a sentence that tells the operator why a request failed.
 * @param {unknown} error
 */
export function describeError(error) {
  return error instanceof ApiError ? error.message : "The server cannot be reached.";
}

/**
 * Returns the address of a thread in the API.
 * @param {string} id
 */
export function threadPath(id) {
  return `threads/${encodeURIComponent(id)}`;
}

/**
 * Sends a request, and returns the JSON that it is answered with.
 * @param {string} path
 * @param {RequestOptions} options
 */
export async function fetchJson(path, options = {}) {
  const response = await send(path, options, "application/json");
  return parseJson(await response.text());
}

/**
 * Sends a request, and yields the events that it is answered with.
 *
 * The browser's `EventSource` is not used, because it can neither post nor send a token.
 * @param {string} path
 * @param {RequestOptions} options
 * @returns {AsyncGenerator<RunEvent>}
 */
export async function* fetchEvents(path, options) {
  const response = await send(path, options, "text/event-stream");
  if (!response.body) return;

  for await (const line of readLines(response.body)) {
    if (!line.startsWith(DATA_PREFIX)) continue;

    const event = parseJson(line.slice(DATA_PREFIX.length));
    if (event.type === "error") throw new ApiError(event.error);
    yield event;
  }
}

/**
 * Sends a request with the operator's token, and throws if the server refuses it.
 * @param {string} path
 * @param {RequestOptions} options
 * @param {string} accept The media type to ask for.
 */
async function send(path, { method, body, signal }, accept) {
  const headers = {
    accept,
    authorization: `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`,
    "content-type": "application/json",
  };

  /** @type {RequestInit} */
  const request = { method, headers, signal };
  if (body) {
    request.method = "POST";
    request.body = JSON.stringify(body);
  }

  const response = await fetch(path, request);
  if (response.ok) return response;

  if (response.status === 401 || response.status === 403) {
    dispatchEvent(new Event(SIGNED_OUT));
  }
  const { error } = await response.json();
  throw new ApiError(error);
}

/**
 * Yields each complete line of a body as it arrives.
 * @param {NonNullable<Response["body"]>} body
 */
async function* readLines(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinishedLine = "";

  while (true) {
    const chunk = await reader.read();
    if (chunk.done) return;

    const lines = chunk.value.split("\n");
    lines[0] = unfinishedLine + lines[0];
    unfinishedLine = lines.pop() ?? "";
    yield* lines;
  }
}

/**
 * Parses JSON, and keeps every digit of a long number.
 *
 * Such a number may be an id in a call's arguments, which someone reads before they approve.
 * @param {string} text
 */
function parseJson(text) {
  // A reviver makes parsing much slower, so it is used only where it can matter.
  if (LONG_NUMBER.test(text)) return JSON.parse(text, keepDigits);
  return JSON.parse(text);
}

/**
 * Replaces a number that has lost precision with its source text, in browsers that support this.
 * @param {string} _key
 * @param {unknown} value
 * @param {{source: string}} [context]
 */
function keepDigits(_key, value, context) {
  const hasLostDigits = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  if (hasLostDigits && context && JSON.rawJSON) return JSON.rawJSON(context.source);
  return value;
}
