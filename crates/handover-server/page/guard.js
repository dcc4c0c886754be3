// Keeps a click from landing on a button that the operator has not seen.
//
// A command changes the page, and so does a colleague or the customer. Either can move another
// button, or the same one with a new meaning, to where the operator is about to click.

import { button, element } from "./shared/dom.js";

/** How long buttons take no click after the page has changed. */
const HOLD_MS = 600;

/** How long the place of a click stays covered after the answer, if the pointer stays there. */
const COVER_MS = 3000;

/** @type {number | undefined} */
let holdTimer;

/**
 * Creates a button that sends a command.
 * @param {string} label
 * @param {string} classes
 * @param {() => Promise<boolean>} send Resolves to whether the command was accepted.
 */
export function commandButton(label, classes, send) {
  const created = button(label, classes, () => {});
  guard(created, send);
  return created;
}

/**
 * Makes a button send a command, unless the click was probably meant for something else.
 * @param {HTMLElement} target
 * @param {() => Promise<boolean>} send
 */
export function guard(target, send) {
  target.classList.add("guarded");
  target.ariaDisabled = isHolding() ? "true" : null;

  target.onclick = async (click) => {
    // `detail` counts the clicks of a double click. It is 0 for a key.
    if (isHolding() || click.detail > 1) return;

    const cover = click.detail === 1 ? coverUp(target) : undefined;
    const wasAccepted = await send();
    if (cover && wasAccepted) {
      cover.textContent = "✓";
      setTimeout(() => cover.remove(), COVER_MS);
    } else {
      cover?.remove();
    }
  };
}

/** Makes all such buttons take no click for a moment. Call this when what they act on has changed. */
export function holdButtons() {
  clearTimeout(holdTimer);
  holdTimer = setTimeout(() => {
    holdTimer = undefined;
    markButtons();
  }, HOLD_MS);
  markButtons();
}

function isHolding() {
  return holdTimer !== undefined;
}

function markButtons() {
  for (const guarded of document.querySelectorAll(".guarded")) {
    guarded.ariaDisabled = isHolding() ? "true" : null;
  }
}

/**
 * Covers the place of a button, so that nothing that comes there is under the pointer.
 * @param {HTMLElement} target
 */
function coverUp(target) {
  const { left, top, width, height } = target.getBoundingClientRect();
  const cover = element("div", "cover", "…");
  cover.ariaHidden = "true";
  cover.style.cssText = `left: ${left}px; top: ${top}px; width: ${width}px; height: ${height}px`;
  document.body.append(cover);

  const listening = new AbortController();
  const uncoverOnLeave = (/** @type {PointerEvent} */ move) => {
    if (move.target === cover) return;
    cover.remove();
    listening.abort();
  };
  addEventListener("pointermove", uncoverOnLeave, { signal: listening.signal });
  return cover;
}
