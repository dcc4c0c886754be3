// Renders the parts of the report that are made of numbers and lists.

import { agentName, statusPill, threadHash } from "../dom.js";
import { formatAge, formatCount, formatDuration } from "../format.js";
import { element, setChildren } from "../shared/dom.js";
import {
  FIRST_WORD,
  RATES,
  TOTALS,
  UNKNOWN,
  formatAmount,
  formatMeasure,
  formatNumber,
  formatShare,
  renderPart,
  renderTable,
  tokensOf,
} from "./figures.js";

/** @import { Child } from "../shared/dom.js" */
/** @import { Measure } from "./figures.js" */

/** @param {TeamReport} report */
export function renderTotals({ totals, runs }) {
  const { approvals, cost, first_word: firstWord, usage } = totals;
  const tiles = element(
    "dl",
    "tiles",
    renderTile("Runs", formatNumber(totals.runs), formatCount(totals.model_calls, "model call")),
    renderTile(
      "Failed",
      formatNumber(totals.failed),
      `${formatShare(totals.failed / totals.runs)} of runs`,
    ),
    renderTile("Tokens", formatNumber(tokensOf(totals)), `${formatNumber(usage.output)} out`),
    renderTile(
      "Cost",
      cost === null ? UNKNOWN : formatAmount(cost),
      cost === null ? "No model has a price" : `${formatAmount(cost / totals.runs)} a run`,
    ),
    renderTile(
      "First word, median",
      formatMeasure(FIRST_WORD, totals),
      firstWord ? `95% within ${formatDuration(firstWord.p95_ms)}` : "No run has spoken",
    ),
    renderTile(
      "Tool errors",
      formatNumber(totals.tool_errors),
      `In ${formatCount(totals.tool_calls, "call")}`,
    ),
    renderTile(
      "Approvals",
      formatNumber(approvals.asked),
      `${formatNumber(approvals.approved)} approved, ${formatNumber(approvals.denied)} denied`,
    ),
    renderTile("Saved by the router", formatNumber(totals.model_calls_saved), "Model calls"),
  );

  const statuses = element("ul", "statuses");
  statuses.ariaLabel = "Runs by status";
  for (const [status, count] of Object.entries(runs)) {
    statuses.append(element("li", "", statusPill(status), ` ${formatNumber(count)}`));
  }
  return element("div", "part", tiles, statuses);
}

/**
 * @param {string} label
 * @param {string} value
 * @param {string} remark
 */
function renderTile(label, value, remark) {
  return element(
    "div",
    "card",
    element("dt", "muted", label),
    element("dd", "value", value),
    element("dd", "muted", remark),
  );
}

/**
 * Renders the table of agents, with a field to choose what it is sorted by.
 * @param {TeamReport} report
 */
export function renderAgents({ agents }) {
  const options = TOTALS.map(({ label }) => new Option(`Sort by ${label.toLowerCase()}`, label));
  const field = element("select", "", ...options);
  field.ariaLabel = "Order of the agents";

  const table = followField(field, () => {
    const { read } = TOTALS[field.selectedIndex];
    const sorted = Object.entries(agents);
    sorted.sort(([, one], [, other]) => (read(other) ?? -1) - (read(one) ?? -1));
    const rows = sorted.map(([id, figures]) => ({ title: agentName(id), figures }));
    return renderTotalsTable("Agent", rows);
  });
  return renderPart("By agent", field, table);
}

/**
 * Renders the table of days, the latest first, for the whole team or for one agent.
 * @param {TeamReport} report
 */
export function renderDays(report) {
  const field = renderAgentField(report, "Whose days to show");
  const table = followField(field, () => {
    const rows = [];
    for (const day of report.days.toReversed()) {
      const figures = figuresOf(day, field.value);
      if (figures) rows.push({ title: day.day, figures });
    }
    return renderTotalsTable("Day (UTC)", rows);
  });
  return renderPart("By day", field, table);
}

/**
 * @param {string} subject What each row is about.
 * @param {{title: Child, figures: Figures}[]} rows
 */
function renderTotalsTable(subject, rows) {
  const mostRuns = Math.max(...rows.map(({ figures }) => figures.runs));
  const [, ...otherTotals] = TOTALS;

  const cells = rows.map(({ title, figures }) => [
    title,
    renderRuns(figures.runs, mostRuns),
    ...otherTotals.map((measure) => renderTotal(measure, figures)),
  ]);
  const titles = [subject, ...TOTALS.map(({ label }) => label)];
  return renderTable(`Figures by ${subject.toLowerCase()}`, titles, cells);
}

/**
 * Renders a number of runs beside a bar that compares it with the largest one.
 * @param {number} runs
 * @param {number} mostRuns
 */
function renderRuns(runs, mostRuns) {
  const bar = element("span", "bar");
  bar.style.setProperty("--share", String(runs / mostRuns));
  return element("span", "with-bar", formatNumber(runs), bar);
}

/**
 * @param {Measure} measure
 * @param {Figures} figures
 */
function renderTotal(measure, figures) {
  let tone = "nothing";
  if (measure.read(figures)) tone = measure.isTrouble ? "error" : "";
  return element("span", tone, formatMeasure(measure, figures));
}

/**
 * Renders the versions side by side, the newest first.
 * @param {TeamReport} report
 * @param {string} currentVersion
 */
export function renderVersions(report, currentVersion) {
  const versions = report.versions.toReversed();
  const field = renderAgentField(report, "Whose versions to compare");

  const table = followField(field, () => {
    const columns = versions.map((version) => figuresOf(version, field.value));
    const rows = [
      ["First run", ...versions.map((version) => renderTime(version.first_run))],
      ["Last run", ...versions.map((version) => renderTime(version.last_run))],
      ["Models", ...versions.map(renderModels)],
      ["Runs", ...columns.map((figures) => formatNumber(figures?.runs ?? 0))],
    ];
    for (const rate of RATES) {
      const cells = columns.map((figures, index) => renderRate(rate, figures, columns[index + 1]));
      rows.push([rate.label, ...cells]);
    }

    const titles = versions.map(({ version }) => renderVersionName(version, currentVersion));
    return renderTable("Figures by version", ["Version", ...titles], rows);
  });

  const remark =
    versions.length > 1
      ? "An arrow compares a version with the one before it, on its right."
      : "When a prompt or a model changes, the new version appears beside this one.";
  return renderPart("Versions", field, table, element("p", "muted", remark));
}

/**
 * @param {string | null} version
 * @param {string} currentVersion
 */
function renderVersionName(version, currentVersion) {
  if (version === null) return "Not recorded";
  const pill = version === currentVersion ? element("span", "pill running", "Current") : null;
  return element("span", "pair", pill, element("code", "", version));
}

/** @param {VersionFigures} version */
function renderModels({ models }) {
  if (models.length === 0) return UNKNOWN;
  return element("span", "models", models.join("\n"));
}

/**
 * Renders a rate, with an arrow if it reads otherwise than the earlier one.
 * @param {Measure} rate
 * @param {Figures | undefined} figures
 * @param {Figures | undefined} earlier
 */
function renderRate(rate, figures, earlier) {
  const text = formatMeasure(rate, figures);
  const value = figures ? rate.read(figures) : null;
  const earlierValue = earlier ? rate.read(earlier) : null;
  if (value === null || earlierValue === null || text === formatMeasure(rate, earlier)) return text;

  const hasRisen = value > earlierValue;
  const arrow = element("span", hasRisen ? "error" : "better", hasRisen ? "▲ " : "▼ ");
  arrow.role = "img";
  arrow.ariaLabel = hasRisen ? "up to" : "down to";
  return element("span", "", arrow, text);
}

/** @param {number} timestamp */
function renderTime(timestamp) {
  const time = new Date(timestamp);
  const day = time.toLocaleDateString(undefined, { dateStyle: "medium" });
  const hour = time.toLocaleTimeString(undefined, { timeStyle: "short" });
  return element("span", "pair", element("span", "", day), element("span", "muted", hour));
}

/** @param {TeamReport} report */
export function renderConversations({ conversations }) {
  const lists = element(
    "div",
    "conversation-lists",
    renderConversationList("Bounced between agents", conversations.bounced),
    renderConversationList("Refused a transfer", conversations.refused),
    renderConversationList("Ended with a person", conversations.with_human),
  );
  return renderPart("Conversations to look at", null, lists);
}

/**
 * @param {string} title
 * @param {ConversationList} conversations
 */
function renderConversationList(title, { count, latest }) {
  const list = element("ul", "");
  list.ariaLabel = title;
  for (const { thread, at, path } of latest) {
    const age = element("span", "muted", formatAge(at));
    const heading = element("div", "row", element("strong", "", thread), age);
    const link = element("a", "", heading, element("span", "muted", path.join(" → ")));
    link.href = threadHash(thread);
    list.append(element("li", "", link));
  }

  const isCut = count > latest.length;
  const extent = isCut ? `newest ${latest.length} of ${formatNumber(count)}` : formatNumber(count);
  const heading = element("div", "row", element("h4", "", title), element("span", "muted", extent));
  return element("div", "card", heading, count > 0 ? list : element("p", "muted", "None."));
}

/**
 * Creates a field for choosing one agent. Its value is empty for the whole team.
 * @param {TeamReport} report
 * @param {string} label
 */
function renderAgentField({ agents }, label) {
  const options = Object.keys(agents).map((id) => new Option(id, id));
  const field = element("select", "", new Option("The whole team", ""), ...options);
  field.ariaLabel = label;
  return field;
}

/**
 * Returns one agent's figures, if it has any, or the whole team's if no agent is given.
 * @param {GroupFigures} group
 * @param {string} agent
 */
function figuresOf(group, agent) {
  if (!agent) return group;
  return Object.hasOwn(group.agents, agent) ? group.agents[agent] : undefined;
}

/**
 * Returns a box whose contents are rendered again whenever the field changes.
 * @param {HTMLSelectElement} field
 * @param {() => Child} render
 */
function followField(field, render) {
  const box = element("div", "", render());
  field.onchange = () => setChildren(box, render());
  return box;
}
