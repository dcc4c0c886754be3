#!/usr/bin/env node
// Times the web page in Chromium, given its link. Needs playwright-core, and CHROMIUM to name the browser.

const { chromium } = require("playwright-core");

/** @typedef {import("playwright-core").Page} Page */

const ROUNDS = 5;

// The store that `wide scale` fills has a thread of this id.
const THREAD = "t9876";
const THREAD_LINK = `[data-thread="${THREAD}"]`;

/**
 * Returns the milliseconds from the start of an action until the page has an element that matches `selector`.
 *
 * @param {Page} page
 * @param {() => Promise<unknown>} action
 * @param {string} selector
 */
async function timeUntilShown(page, action, selector) {
  const start = performance.now();
  await action();
  await page.waitForFunction((wanted) => document.querySelector(wanted), selector);
  return performance.now() - start;
}

/** @param {number[]} times */
function formatMedian(times) {
  const sorted = times.toSorted((left, right) => left - right);
  const middle = Math.floor(sorted.length / 2);
  return `${sorted[middle].toFixed()} ms`;
}

/** @param {string} link */
async function main(link) {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
  const loadTimes = [];
  const findTimes = [];
  const openTimes = [];

  for (let round = 0; round < ROUNDS; round += 1) {
    const page = await browser.newPage();
    loadTimes.push(await timeUntilShown(page, () => page.goto(link), "#inbox a"));
    findTimes.push(await timeUntilShown(page, () => page.fill("#search", THREAD), `#threads ${THREAD_LINK}`));
    openTimes.push(await timeUntilShown(page, () => page.dispatchEvent(THREAD_LINK, "click"), "#timeline .step"));
    await page.close();
  }
  await browser.close();

  const load = formatMedian(loadTimes);
  const find = formatMedian(findTimes);
  const open = formatMedian(openTimes);
  console.log(`${load} to load with its inbox, ${find} to find a thread, ${open} to open it`);
}

void main(process.argv[2]);
