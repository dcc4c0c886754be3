// The line at the top of the page that tells of a thread which is not the open one.

import { byId, threadHash } from "./dom.js";
import { button, element, setChildren } from "./shared/dom.js";

/**
 * Says something about a thread, with a link to it.
 * @param {"good" | "bad"} tone
 * @param {string} thread
 * @param {string} sentence
 */
export function showNotice(tone, thread, sentence) {
  const link = element("a", "", thread);
  link.href = threadHash(thread);
  link.onclick = hideNotice;

  const text = element("span", "", link, `: ${sentence}`);
  byId("notice").className = tone;
  setChildren(byId("notice"), text, button("Dismiss", "quiet", hideNotice));
}

export function hideNotice() {
  setChildren(byId("notice"));
}

/** Hides the notice unless it tells of a failure, which stays until someone has dealt with it. */
export function hideGoodNotice() {
  if (byId("notice").className === "good") hideNotice();
}
