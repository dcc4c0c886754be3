// Finds the elements of the operators' page, and creates its small parts.

import { STATUS_LABELS } from "./format.js";
import { ApiError } from "./shared/api.js";
import { element } from "./shared/dom.js";

/** The hue of the first agent, in degrees. */
const FIRST_HUE = 270;

/** Steps of the golden angle keep each agent's hue far from those before it. */
const HUE_STEP = 222.5;

/**
 * The hue of each agent that has been shown.
 * @type {Map<string, number>}
 */
const hues = new Map();

/**
 * Returns the element of `index.html` that has this id.
 * @param {string} id
 */
export function byId(id) {
  return typedById(id, HTMLElement);
}

/**
 * Returns the element of `index.html` that has this id, and throws unless it has this type.
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 */
export function typedById(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new TypeError(`the page has no #${id}`);
  return found;
}

/**
 * Returns an agent's hue, and gives it the next one if it has none yet.
 * @param {string} agent
 */
export function assignHue(agent) {
  let hue = hues.get(agent);
  if (hue === undefined) {
    hue = (FIRST_HUE + hues.size * HUE_STEP) % 360;
    hues.set(agent, hue);
  }
  return hue;
}

/**
 * Gives an element the colour of an agent.
 * @param {HTMLElement | SVGElement} target
 * @param {string} agent
 */
export function tint(target, agent) {
  target.style.setProperty("--hue", String(assignHue(agent)));
}

/**
 * Creates an agent's name in its colour.
 * @param {string} agent
 */
export function agentName(agent) {
  const name = element("span", "agent", agent);
  tint(name, agent);
  return name;
}

/**
 * Creates the label for a status. A thread that was imported and has had no run has no status.
 * @param {string | null} status
 * @param {Decider | null} [waitsFor]
 */
export function statusPill(status, waitsFor) {
  if (status === "suspended" && waitsFor === "user") {
    return element("span", "pill", "Asks the customer");
  }
  const name = status ?? "";
  return element("span", `pill ${name}`, STATUS_LABELS[name] ?? "Imported");
}

/**
 * Returns the fragment of the page's address at which a thread is open.
 * @param {string} id
 */
export function threadHash(id) {
  return `#${new URLSearchParams({ thread: id })}`;
}

/**
 * Returns a sentence that tells the operator why a request failed.
 * @param {unknown} error
 */
export function describeError(error) {
  return error instanceof ApiError ? error.message : "The server cannot be reached.";
}
