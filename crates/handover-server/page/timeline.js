// Renders one run as a waterfall chart, with a table of its time and tokens by agent.

import { agentName, statusPill, tint } from "./dom.js";
import { formatCost, formatCount, formatDuration } from "./format.js";
import { button, element } from "./shared/dom.js";
import { statusOf } from "./shared/history.js";
import { stepsOf } from "./steps.js";

/** @import { Run } from "./shared/history.js" */
/** @import { Step } from "./steps.js" */

/**
 * One row of the chart, which stands for a turn or a call.
 * @typedef {object} Bar
 * @property {Step} step
 * @property {number} depth How many delegations deep the step is.
 * @property {number} from When it started, by the run's clock.
 * @property {number} to When it ended, by the run's clock.
 */

/**
 * A run's clock counts the milliseconds in which the run was at work.
 * @typedef {object} RunClock
 * @property {Map<RunEvent, number>} times The time of each event.
 * @property {number} elapsed The time of the last event, or the present time if the run is at work.
 */

/** The events after which a run is at work. */
const STARTS = new Set(["run.start", "run.resume"]);

/**
 * @param {Run} run
 * @param {number | undefined} now The present time, if the run is at work.
 * @param {(seq: number) => unknown} onOpenPrompt Called when the bar of a turn is clicked.
 */
export function renderTimeline(run, now, onOpenPrompt) {
  const clock = clockOf(run, now);
  const bars = barsOf(stepsOf(run), clock, 0);

  const title = element("h3", "", titleOf(run));
  const header = element("header", "", title, runPill(run));
  const totals = element("p", "muted totals", totalsOf(run, clock).join(" · "));
  const card = element("section", "card", header, totals);

  const chartDuration = Math.max(clock.elapsed, 1);
  for (const bar of bars) card.append(renderBar(bar, chartDuration, onOpenPrompt));
  if (bars.length > 0) card.append(renderTotalsByAgent(run, bars));
  return card;
}

/** @param {Run} run */
function runPill(run) {
  if (run.isTakenBack) return element("span", "pill", "Taken back");
  const asked = run.events.findLast((event) => event.type === "approval.required");
  return statusPill(statusOf(run), asked?.for);
}

/**
 * Returns a run's start, time, tokens and cost. For a run that has stopped, they are the server's.
 * @param {Run} run
 * @param {RunClock} clock
 */
function totalsOf(run, clock) {
  const finishes = run.events.filter((event) => event.type === "run.finish");
  const finish = statusOf(run) === "running" ? undefined : finishes.at(-1);

  let elapsed = clock.elapsed;
  let tokens = totalTokens(run.events);
  if (finish) {
    elapsed = finishes.reduce((total, { elapsed_ms: part }) => total + part, 0);
    tokens = finish.usage.input + finish.usage.output;
  }

  const start = new Date(run.events[0].at).toLocaleTimeString();
  const totals = [start, formatDuration(elapsed), formatCount(tokens, "token")];
  if (finish?.cost !== undefined) totals.push(formatCost(finish.cost));
  return totals;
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
 * @param {number | undefined} now
 * @returns {RunClock}
 */
function clockOf(run, now) {
  const times = new Map();
  let elapsed = 0;
  let isAtWork = true;
  let previousAt = run.events[0].at;

  for (const event of run.events) {
    // A run that is resumed without having stopped was with a process that died.
    if (isAtWork && !STARTS.has(event.type)) elapsed += Math.max(0, event.at - previousAt);
    times.set(event, elapsed);
    previousAt = event.at;
    if (event.type.startsWith("run.") && !event.child) isAtWork = STARTS.has(event.type);
  }

  if (now !== undefined) elapsed += Math.max(0, now - previousAt);
  return { times, elapsed };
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
 * @param {Step} step
 * @param {RunClock} clock
 * @param {number} depth
 * @returns {Bar}
 */
function barOf(step, clock, depth) {
  const end = step.end ?? eventThatCutOff(step, clock);
  return {
    step,
    depth,
    from: clock.times.get(step.start) ?? 0,
    to: (end && clock.times.get(end)) ?? clock.elapsed,
  };
}

/**
 * Returns the event that ended a step which has no result, unless the step is still under way.
 * @param {Step} step
 * @param {RunClock} clock
 */
function eventThatCutOff({ start }, clock) {
  const later = [...clock.times.keys()].filter((event) => (event.seq ?? 0) > (start.seq ?? 0));
  return later.find((event) => {
    const isNextTry = event.type === "model.request" && event.child?.id === start.child?.id;
    return isNextTry || event.type === "run.finish" || event.type === "run.resume";
  });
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
    const model = modelOf(step);
    row = button("", "step", () => onOpenPrompt(event.seq ?? 0));
    row.title = `See what ${event.agent} was sent (${model})`;
    row.append(element("span", "label", agentName(event.agent), ` ${model}`));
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

/**
 * Returns the model that answered a turn, which may be a fallback, or else the one that was asked.
 * @param {Step} turn
 */
function modelOf({ start, end }) {
  if (end?.type === "model.response") return end.model;
  return start.type === "model.request" ? start.model : "";
}

/**
 * Renders what each agent, and each guardrail that has a model, has spent.
 * @param {Run} run
 * @param {Bar[]} bars
 */
function renderTotalsByAgent(run, bars) {
  const headings = ["Agent", "Time", "Tokens"].map((name) => element("th", "", name));
  const table = element("table", "", element("tr", "", ...headings));

  // The time of a call to a delegate counts for the delegate, and not for the caller too.
  const leaves = bars.filter((bar) => bar.step.children.length === 0);
  const replies = run.events.filter((event) => event.type === "model.response");
  for (const [agent, agentBars] of Map.groupBy(leaves, (bar) => bar.step.start.agent)) {
    const ownReplies = replies.filter((reply) => reply.agent === agent);
    table.append(renderTotal(agentName(agent), formatDuration(busyTime(agentBars)), ownReplies));
  }

  const verdicts = run.events.filter((event) => event.type === "guardrail.usage");
  const nameOf = (/** @type {(typeof verdicts)[number]} */ one) =>
    `${one.guardrail} (${one.model})`;
  for (const [name, ownVerdicts] of Map.groupBy(verdicts, nameOf)) {
    table.append(renderTotal(name, "", ownVerdicts));
  }
  return table;
}

/**
 * @param {Node | string} name
 * @param {string} time
 * @param {RunEvent[]} events
 */
function renderTotal(name, time, events) {
  const cells = [name, time, totalTokens(events).toLocaleString()];
  return element("tr", "", ...cells.map((cell) => element("td", "", cell)));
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

/**
 * Returns the tokens of the replies among these events, with those of guardrails' models.
 * @param {RunEvent[]} events
 */
function totalTokens(events) {
  let total = 0;
  for (const event of events) {
    const hasSpent = event.type === "model.response" || event.type === "guardrail.usage";
    if (hasSpent) total += event.usage.input + event.usage.output;
  }
  return total;
}
