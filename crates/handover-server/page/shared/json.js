// Reads JSON without losing digits.

/** An integer needs at least this many digits to be too large for a JavaScript number. */
const LONG_NUMBER = /\d{16}/;

/**
 * Parses JSON, and keeps every digit of a long number.
 *
 * Such a number may be an id in a call's arguments, which someone reads before they approve.
 * @param {string} text
 */
export function parseJson(text) {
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

/**
 * Parses what someone typed, and returns it only if it is a JSON object.
 * @param {string} text
 * @returns {object | undefined}
 */
export function parseObject(text) {
  try {
    const value = parseJson(text);
    return value instanceof Object && !Array.isArray(value) ? value : undefined;
  } catch {
    return undefined;
  }
}
