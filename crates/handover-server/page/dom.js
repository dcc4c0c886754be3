// Making elements, and the words for numbers. Strings only ever become text nodes.

/** @typedef {Node | string | false | null | undefined} Content */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} classes
 * @param {Content[]} children
 */
export function h(tag, classes, ...children) {
  const element = document.createElement(tag);
  if (classes) element.className = classes;
  fill(element, ...children);
  return element;
}

/**
 * @param {Element} element
 * @param {Content[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => child || []));
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 */
export function find(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new TypeError(`the page has no #${id}`);
  return element;
}

/** @param {string} id */
export const part = (id) => find(id, HTMLElement);

/**
 * @param {string} label
 * @param {string} classes
 * @param {() => unknown} action
 */
export function button(label, classes, action) {
  return Object.assign(h("button", classes, label), { type: "button", onclick: action });
}

/** @type {Map<string, number>} */
const hues = new Map();

/**
 * Gives an element an agent's colour. The golden angle keeps neighbours apart.
 * @template {HTMLElement | SVGElement} T
 * @param {string} agent
 * @param {T} element
 */
export function tint(agent, element) {
  if (!hues.has(agent)) hues.set(agent, (270 + hues.size * 222.5) % 360);
  element.style.setProperty("--hue", String(hues.get(agent)));
  return element;
}

/** @param {string} agent */
export const agentName = (agent) => tint(agent, h("span", "agent", agent));

/** @type {Record<string, string>} */
export const STATUSES = {
  running: "Running",
  suspended: "Needs approval",
  with_human: "With a person",
  completed: "Completed",
  failed: "Failed",
  blocked: "Blocked",
  turn_limit: "Out of turns",
  cancelled: "Cancelled",
};

/** @param {string | null} status */
export const pill = (status) => h("span", `pill ${status ?? ""}`, STATUSES[status ?? ""] ?? "Imported");

/**
 * Marks that reverse or hide text are spelt out, so that a call cannot look like another than it is.
 * @param {unknown} value
 */
export function pretty(value) {
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  return text.replace(/\p{Bidi_Control}|\u200b/gu, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/**
 * @param {number} number
 * @param {string} noun
 */
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  return ms < 120_000 ? `${(ms / 1000).toFixed(1)} s` : `${Math.round(ms / 60_000)} min`;
}

/** @param {number} at */
export function ago(at) {
  const minutes = Math.floor((Date.now() - at) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes} min`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h` : new Date(at).toLocaleDateString();
}
