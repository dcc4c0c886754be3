// Turns values, numbers and times into the text that the page shows.

const SECOND_MS = 1000;
const MINUTE_MS = 60 * SECOND_MS;
const HOUR_MS = 60 * MINUTE_MS;
const DAY_MS = 24 * HOUR_MS;

/** Matches the characters that reverse the direction of text, and the space that has no width. */
const INVISIBLE_MARKS = /\p{Bidi_Control}|\u200b/gu;

/**
 * The label of each status that a thread can have.
 * @type {Record<string, string>}
 */
export const STATUS_LABELS = {
  running: "Running",
  suspended: "Needs approval",
  with_human: "With a person",
  completed: "Completed",
  failed: "Failed",
  blocked: "Blocked",
  turn_limit: "Out of turns",
  cancelled: "Cancelled",
};

/**
 * Returns a string as it is, and any other value as indented JSON.
 *
 * Invisible marks are written as escapes, so that a call cannot be made to look like another.
 * @param {unknown} value
 */
export function formatValue(value) {
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  return text.replace(INVISIBLE_MARKS, escapeCharacter);
}

/** @param {string} character */
function escapeCharacter(character) {
  const hex = character.charCodeAt(0).toString(16);
  return `\\u${hex.padStart(4, "0")}`;
}

/**
 * Returns a number with its noun, such as "1 token" or "1,200 tokens".
 * @param {number} count
 * @param {string} noun
 */
export function formatCount(count, noun) {
  const suffix = count === 1 ? "" : "s";
  return `${count.toLocaleString()} ${noun}${suffix}`;
}

/** @param {number} ms */
export function formatDuration(ms) {
  if (ms < SECOND_MS) return `${Math.round(ms)} ms`;
  if (ms < 2 * MINUTE_MS) return `${(ms / SECOND_MS).toFixed(1)} s`;
  return `${Math.round(ms / MINUTE_MS)} min`;
}

/**
 * Returns how long ago a time was, or its date if that is a day or more.
 * @param {number} timestamp Milliseconds since 1970.
 */
export function formatAge(timestamp) {
  const age = Date.now() - timestamp;
  if (age < MINUTE_MS) return "now";
  if (age < HOUR_MS) return `${Math.floor(age / MINUTE_MS)} min`;
  if (age < DAY_MS) return `${Math.floor(age / HOUR_MS)} h`;
  return new Date(timestamp).toLocaleDateString();
}

/**
 * Returns how long someone has waited.
 * @param {number} since Milliseconds since 1970.
 */
export function formatWait(since) {
  const wait = Date.now() - since;
  if (wait < MINUTE_MS) return "just in";
  if (wait < 2 * HOUR_MS) return `waits ${Math.floor(wait / MINUTE_MS)} min`;
  if (wait < 2 * DAY_MS) return `waits ${Math.floor(wait / HOUR_MS)} h`;
  return `waits ${Math.floor(wait / DAY_MS)} days`;
}

/**
 * Returns a cost, which is in whatever currency the team's prices are.
 * @param {number} cost
 */
export function formatCost(cost) {
  return `cost ${cost.toLocaleString(undefined, { maximumSignificantDigits: 3 })}`;
}
