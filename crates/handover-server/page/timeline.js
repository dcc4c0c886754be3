// Renders one run as a waterfall chart, with a table of its time and tokens by agent.

import { agentName, button, element, statusPill, tint } from "./dom.js";
import { formatCount, formatDuration } from "./format.js";
import { statusOf, stepsOf } from "./runs.js";

/** @import { Run, Step } from "./runs.js" */

/**
 * One row of the chart, which stands for a turn or a call.
 * @typedef {object} Bar
 * @property {Step} step
 * @property {number} depth How many delegations deep the step is.
 * @property {number} from When it started, by the run's clock.
 * @property {number} to When it ended, by the run's clock.
 * @property {number} tokens
 */

/**
 * A run's clock counts the milliseconds in which the run was at work.
 * @typedef {object} RunClock
 * @property {Map<RunEvent, number>} times The time of each event.
 * @property {number} elapsed The time of the last event.
 */

/** The events of what people do to a thread while no run is at work. */
const INTERVENTIONS = new Set([
  "human.reply",
  "thread.reassigned",
  "thread.rewound",
  "incident.settled",
]);

/**
 * @param {Run} run
 * @param {(seq: number) => unknown} onOpenPrompt Called when the bar of a turn is clicked.
 */
export function renderTimeline(run, onOpenPrompt) {
  const clock = clockOf(run);
  const bars = barsOf(stepsOf(run), clock, 0);

  const title = element("h3", "", titleOf(run));
  const pill = run.isTakenBack ? element("span", "pill", "Taken back") : statusPill(statusOf(run));
  const header = element("header", "", title, pill);
  const totals = [
    new Date(run.events[0].at).toLocaleTimeString(),
    formatDuration(clock.elapsed),
    formatCount(totalTokens(bars), "token"),
  ];
  const card = element("section", "card", header, element("p", "muted", totals.join(" · ")));

  const chartDuration = Math.max(clock.elapsed, 1);
  for (const bar of bars) card.append(renderBar(bar, chartDuration, onOpenPrompt));
  if (bars.length > 0) card.append(renderTotalsByAgent(bars));
  return card;
}

/**
 * Returns the user's message, if the page has the start of the run.
 * @param {Run} run
 */
function titleOf(run) {
  const [first] = run.events;
  if (first.type === "run.start" && first.message) return first.message;
  return "Run";
}

/**
 * Times a run's events.
 *
 * The clock stands still while the run waits. Otherwise a night's wait for an approval would leave
 * nothing else to see.
 * @param {Run} run
 * @returns {RunClock}
 */
function clockOf(run) {
  const times = new Map();
  let elapsed = 0;
  let previous = run.events[0];

  for (const event of run.events) {
    if (!wasWaiting(previous, event)) elapsed += Math.max(0, event.at - previous.at);
    times.set(event, elapsed);
    previous = event;
  }
  return { times, elapsed };
}

/**
 * Returns whether the run was not at work between two consecutive events.
 * @param {RunEvent} previous
 * @param {RunEvent} next
 */
function wasWaiting(previous, next) {
  const isByPerson = INTERVENTIONS.has(next.type);
  return previous.type === "run.finish" || next.type === "run.resume" || isByPerson;
}

/**
 * Returns a bar for each turn and each call among these steps and their descendants.
 * @param {Step[]} steps
 * @param {RunClock} clock
 * @param {number} depth
 * @returns {Bar[]}
 */
function barsOf(steps, clock, depth) {
  const bars = [];
  for (const step of steps) {
    const { type } = step.start;
    if (type === "delegate.start") {
      bars.push(...barsOf(step.children, clock, depth));
    } else if (type === "model.request" || type === "tool.start") {
      bars.push(barOf(step, clock, depth));
      bars.push(...barsOf(step.children, clock, depth + 1));
    }
  }
  return bars;
}

/**
 * Returns the bar of a step. If the step is still under way, its bar reaches the latest event.
 * @param {Step} step
 * @param {RunClock} clock
 * @param {number} depth
 * @returns {Bar}
 */
function barOf(step, clock, depth) {
  const { start, end } = step;
  const endTime = end ? clock.times.get(end) : undefined;
  return {
    step,
    depth,
    from: clock.times.get(start) ?? 0,
    to: endTime ?? clock.elapsed,
    tokens: end?.type === "model.response" ? end.usage.input + end.usage.output : 0,
  };
}

/**
 * @param {Bar} bar
 * @param {number} chartDuration The time that the whole width of the chart stands for.
 * @param {(seq: number) => unknown} onOpenPrompt
 */
function renderBar({ step, depth, from, to }, chartDuration, onOpenPrompt) {
  const event = step.start;

  let row;
  if (event.type === "tool.start") {
    row = element("div", "step", element("span", "label", element("code", "", event.tool)));
  } else {
    row = button("", "step", () => onOpenPrompt(event.seq ?? 0));
    row.title = `See what ${event.agent} was sent`;
    row.append(element("span", "label", agentName(event.agent), " model"));
  }
  row.style.setProperty("--depth", String(depth));
  tint(row, event.agent);

  const span = element("span", event.type === "tool.start" ? "span light" : "span");
  // A span is at least 4px wide, and must not stick out at the end of its track.
  span.style.left = `min(${(100 * from) / chartDuration}%, 100% - 4px)`;
  span.style.width = `${(100 * (to - from)) / chartDuration}%`;

  row.append(element("span", "track", span), element("span", "figure", formatDuration(to - from)));
  return row;
}

/** @param {Bar[]} bars */
function renderTotalsByAgent(bars) {
  const headings = ["Agent", "Time", "Tokens"].map((name) => element("th", "", name));
  const table = element("table", "", element("tr", "", ...headings));

  // The time of a call to a delegate counts for the delegate, and not for the caller too.
  const leaves = bars.filter((bar) => bar.step.children.length === 0);
  const barsByAgent = Map.groupBy(leaves, (bar) => bar.step.start.agent);

  for (const [agent, agentBars] of barsByAgent) {
    const row = element(
      "tr",
      "",
      element("td", "", agentName(agent)),
      element("td", "", formatDuration(busyTime(agentBars))),
      element("td", "", totalTokens(agentBars).toLocaleString()),
    );
    table.append(row);
  }
  return table;
}

/**
 * Returns the time that the bars cover. Calls that ran side by side count once.
 * @param {Bar[]} bars
 */
function busyTime(bars) {
  let total = 0;
  let countedUntil = 0;

  for (const bar of bars.toSorted((one, other) => one.from - other.from)) {
    if (bar.to <= countedUntil) continue;
    total += bar.to - Math.max(bar.from, countedUntil);
    countedUntil = bar.to;
  }
  return total;
}

/** @param {Bar[]} bars */
function totalTokens(bars) {
  return bars.reduce((total, bar) => total + bar.tokens, 0);
}
