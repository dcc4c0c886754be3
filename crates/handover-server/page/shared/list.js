// Updates a part of the page without disturbing someone who reads it, or types into it.

/**
 * One child of a list. It is rendered again only when its `state` has changed.
 * @typedef {object} Item
 * @property {string} key
 * @property {unknown} [state] Any value that JSON can hold.
 * @property {() => Element} render
 */

/** A conversation that is scrolled to within this many pixels of its end stays at its end. */
const SCROLL_TOLERANCE = 32;

/** A `KeyedList` has one child for each item that it last showed. */
export class KeyedList {
  #container;
  /** @type {Map<string, {state: string, child: Element}>} */
  #shown = new Map();

  /** @param {Element} container */
  constructor(container) {
    this.#container = container;
    container.replaceChildren();
  }

  /** @param {Item[]} items */
  show(items) {
    const shown = new Map();
    for (const item of items) {
      const state = JSON.stringify(item.state ?? null);
      const before = this.#shown.get(item.key);
      shown.set(item.key, before?.state === state ? before : { state, child: item.render() });
    }
    for (const [key, before] of this.#shown) {
      if (shown.get(key) !== before) before.child.remove();
    }
    this.#shown = shown;

    // A child that is in its place is not moved, or it would lose the focus and any selection.
    let next = this.#container.firstChild;
    for (const { child } of shown.values()) {
      if (child === next) {
        next = child.nextSibling;
      } else {
        this.#container.insertBefore(child, next);
      }
    }
  }
}

/**
 * Changes a conversation. It stays at its end if it was there, and else keeps the reader's place.
 * @param {HTMLElement} scroller
 * @param {() => void} change
 */
export function keepingPlace(scroller, change) {
  const distanceToEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  change();
  if (distanceToEnd < SCROLL_TOLERANCE) scrollToEnd(scroller);
}

/**
 * Keeps a conversation at its end when its box changes, as under a phone's keyboard, or is first shown.
 * @param {HTMLElement} scroller
 * @param {AbortSignal} signal
 */
export function stayAtEndOnResize(scroller, signal) {
  let heightBefore = 0;
  const observer = new ResizeObserver(() => {
    const distanceToEnd = scroller.scrollHeight - scroller.scrollTop - heightBefore;
    if (heightBefore === 0 || distanceToEnd < SCROLL_TOLERANCE) scrollToEnd(scroller);
    heightBefore = scroller.clientHeight;
  });
  observer.observe(scroller);
  signal.addEventListener("abort", () => observer.disconnect());
}

/** @param {HTMLElement} scroller */
export function scrollToEnd(scroller) {
  scroller.scrollTop = scroller.scrollHeight;
}

/**
 * Calls `render` before the next frame whenever one of the sources dispatches `change`.
 * @param {EventTarget[]} sources
 * @param {() => void} render
 * @param {AbortSignal} signal
 */
export function renderOnChange(sources, render, signal) {
  let isScheduled = false;

  function onFrame() {
    isScheduled = false;
    if (!signal.aborted) render();
  }
  function schedule() {
    if (!isScheduled) requestAnimationFrame(onFrame);
    isScheduled = true;
  }

  for (const source of sources) source.addEventListener("change", schedule, { signal });
}
