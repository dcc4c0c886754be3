#!/usr/bin/env node
// Times the web page in Chromium, given its link. Needs playwright-core, and CHROMIUM to name the browser.

const { chromium } = require("playwright-core");

const ROUNDS = 5;

/** @param {() => Promise<unknown>} work */
async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** @param {string} link */
async function main(link) {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
  /** @type {number[][]} */
  const samples = [];
  while (samples.length < ROUNDS) {
    const page = await browser.newPage();
    /** @param {string} selector */
    const shown = (selector) => page.waitForFunction((it) => document.querySelector(it), selector);
    samples.push([
      await timed(() => page.goto(link).then(() => shown("#inbox a"))),
      await timed(() => page.fill("#search", "t9876").then(() => shown('#threads [data-thread="t9876"]'))),
      await timed(() => page.dispatchEvent('[data-thread="t9876"]', "click").then(() => shown("#timeline .step"))),
    ]);
    await page.close();
  }
  await browser.close();
  const [load, find, open] = [0, 1, 2].map((it) => samples.map((sample) => sample[it]).toSorted((a, b) => a - b)[ROUNDS >> 1].toFixed());
  console.log(`${load} ms to load with its inbox, ${find} ms to find a thread, ${open} ms to open it`);
}

void main(process.argv[2]);
