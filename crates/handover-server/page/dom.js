// Creates and finds elements. A string only ever becomes a text node, and never markup.

import { STATUS_LABELS } from "./format.js";

/**
 * A child of an element. One that is null, undefined or empty is left out.
 * @typedef {Node | string | null | undefined} Child
 */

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
 * Creates an element.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} classes
 * @param {Child[]} children
 */
export function element(tag, classes, ...children) {
  const created = document.createElement(tag);
  if (classes) created.className = classes;
  setChildren(created, ...children);
  return created;
}

/**
 * Replaces the children of an element.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function setChildren(parent, ...children) {
  const present = [];
  for (const child of children) {
    if (child) present.push(child);
  }
  parent.replaceChildren(...present);
}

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
 * Creates a button that does not submit a form.
 * @param {string} label
 * @param {string} classes
 * @param {() => unknown} onClick
 */
export function button(label, classes, onClick) {
  const created = element("button", classes, label);
  created.type = "button";
  created.onclick = onClick;
  return created;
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
 */
export function statusPill(status) {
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
