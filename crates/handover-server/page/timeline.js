// One run as a waterfall, with its time and tokens by agent.

import { agentName, button, count, duration, h, pill, tint } from "./dom.js";
import { ending, steps } from "./story.js";

/** @import { Run, Step } from "./story.js" */

/** @typedef {{step: Step, depth: number, from: number, to: number, tokens: number}} Bar */

/**
 * The clock stands still while a run waits, or an approval overnight would leave nothing else to see.
 * @param {Run} run
 */
function workingTimes(run) {
  /** @type {Map<RunEvent, number>} */
  const times = new Map();
  let [elapsed, before] = [0, run.events[0]];
  for (const event of run.events) {
    const hasWaited = before.type === "run.finish" || event.type === "run.resume" || /^(human|thread)/.test(event.type);
    elapsed += hasWaited ? 0 : Math.max(0, event.at - before.at);
    times.set(event, elapsed);
    before = event;
  }
  return { times, elapsed };
}

/**
 * @param {Run} run
 * @param {(seq: number) => unknown} inspect
 */
export function showTimeline(run, inspect) {
  const { times, elapsed } = workingTimes(run);
  /** @type {(step: Step, depth: number) => Bar[]} */
  const bars = (step, depth) => {
    const { start, end, within } = step;
    if (start.type === "delegate.start") return within.flatMap((inner) => bars(inner, depth));
    if (start.type !== "model.request" && start.type !== "tool.start") return [];
    const tokens = end?.type === "model.response" ? end.usage.input + end.usage.output : 0;
    const bar = { step, depth, tokens, from: times.get(start) ?? 0, to: (end && times.get(end)) ?? elapsed };
    return [bar, ...within.flatMap((inner) => bars(inner, depth + 1))];
  };
  const all = steps(run).flatMap((step) => bars(step, 0));
  const first = run.events[0];
  const title = h("h3", "", (first.type === "run.start" && first.message) || "Run");
  const totals = `${duration(elapsed)} · ${count(sum(all, (bar) => bar.tokens), "token")}`;
  return h(
    "section",
    "card",
    h("header", "", title, pill(ending(run)?.status ?? "running")),
    h("p", "muted", `${new Date(first.at).toLocaleTimeString()} · ${totals}`),
    ...all.map((bar) => showBar(bar, Math.max(elapsed, 1), inspect)),
    all.length > 0 && byAgent(all.filter((bar) => !bar.step.within.length)),
  );
}

/** @type {(bars: Bar[], of: (bar: Bar) => number) => number} */
const sum = (bars, of) => bars.reduce((total, bar) => total + of(bar), 0);

/**
 * @param {Bar} bar
 * @param {number} total
 * @param {(seq: number) => unknown} inspect
 */
function showBar({ step: { start }, depth, from, to }, total, inspect) {
  const isModel = start.type === "model.request";
  const row = isModel ? button("", "step", () => inspect(start.seq ?? 0)) : h("div", "step");
  const label = start.type === "tool.start" ? [h("code", "", start.tool)] : [agentName(start.agent), " model"];
  const span = h("span", isModel ? "span" : "span light");
  span.style.left = `min(${(100 * from) / total}%, 100% - 4px)`;
  span.style.width = `${(100 * (to - from)) / total}%`;
  row.style.setProperty("--depth", String(depth));
  if (isModel) row.title = `See what ${start.agent} was sent`;
  row.append(h("span", "label", ...label), h("span", "track", span), h("span", "figure", duration(to - from)));
  return tint(start.agent, row);
}

/**
 * Calls that ran side by side count once.
 * @param {Bar[]} bars
 */
function busyTime(bars) {
  let [busy, until] = [0, 0];
  for (const { from, to } of bars.toSorted((a, b) => a.from - b.from)) {
    busy += Math.max(0, to - Math.max(from, until));
    until = Math.max(until, to);
  }
  return busy;
}

/** @param {Bar[]} bars */
function byAgent(bars) {
  const rows = [...Map.groupBy(bars, (bar) => bar.step.start.agent)].map(([agent, own]) => {
    const cells = [agentName(agent), duration(busyTime(own)), sum(own, (bar) => bar.tokens).toLocaleString()];
    return h("tr", "", ...cells.map((cell) => h("td", "", cell)));
  });
  return h("table", "", h("tr", "", ...["Agent", "Time", "Tokens"].map((name) => h("th", "", name))), ...rows);
}
