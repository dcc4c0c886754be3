// Requests to the server. Addresses are relative, so that the page works wherever it is mounted.

export class Refusal extends Error {
  /** @param {Problem} problem */
  constructor({ code, message, hint }) {
    super(`${message[0].toUpperCase()}${message.slice(1)}; ${hint}.`);
    this.code = code;
  }
}

/** @param {string} id */
export const threadPath = (id) => `threads/${encodeURIComponent(id)}`;

/**
 * A long id in a call's arguments keeps every digit: someone may approve it by what they read.
 * @param {string} text
 */
function parse(text) {
  /** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
  const exact = (_, value, context) =>
    typeof value === "number" && context && Math.abs(value) > Number.MAX_SAFE_INTEGER
      ? (JSON.rawJSON?.(context.source) ?? value)
      : value;
  return JSON.parse(text, /\d{16}/.test(text) ? exact : undefined);
}

/** @typedef {{method?: string, body?: unknown, signal?: AbortSignal}} Options */

/**
 * @param {string} path
 * @param {Options} options
 * @param {string} accept
 */
async function request(path, { method, body, signal }, accept) {
  const headers = { accept, authorization: `Bearer ${sessionStorage.getItem("token")}`, "content-type": "application/json" };
  const init = body ? { method: "POST", body: JSON.stringify(body) } : { method };
  const response = await fetch(path, { ...init, headers, signal });
  if (response.status === 401 || response.status === 403) dispatchEvent(new Event("signed-out"));
  if (!response.ok) throw new Refusal((await response.json()).error);
  return response;
}

/**
 * @param {string} path
 * @param {Options} options
 */
export async function call(path, options = {}) {
  return parse(await (await request(path, options, "application/json")).text());
}

/**
 * `EventSource` can neither post nor send a token.
 * @param {string} path
 * @param {Options} options
 * @returns {AsyncGenerator<RunEvent>}
 */
export async function* events(path, options) {
  const { body } = await request(path, options, "text/event-stream");
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader?.read(); chunk?.value !== undefined; chunk = await reader?.read()) {
    const lines = chunk.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    for (const line of lines.filter((line) => line.startsWith("data:"))) {
      const event = parse(line.slice("data:".length));
      if (event.type === "error") throw new Refusal(event.error);
      yield event;
    }
  }
}

/** @param {unknown} error */
export const explain = (error) => (error instanceof Refusal ? error.message : "The server cannot be reached.");
