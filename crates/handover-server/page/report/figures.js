// What the report's tables show of some figures, and the tables themselves.

import { formatDuration } from "../format.js";
import { element } from "../shared/dom.js";

/** @import { Child } from "../shared/dom.js" */

/**
 * One value that can be read from figures.
 * @typedef {object} Measure
 * @property {string} label
 * @property {(figures: Figures) => number | null} read It gives null if the value is not known.
 * @property {(value: number) => string} format
 * @property {boolean} [isTrouble] Whether any value but zero deserves attention.
 */

export const UNKNOWN = "–";

/** @param {number} count */
export function formatNumber(count) {
  return Math.round(count).toLocaleString();
}

/** @param {number} share */
export function formatShare(share) {
  return share.toLocaleString(undefined, { style: "percent", maximumFractionDigits: 1 });
}

/**
 * Returns an amount in whatever currency the team's prices are.
 * @param {number} cost
 */
export function formatAmount(cost) {
  // Amounts of one size get the same number of decimals, so that they line up in a column.
  let decimals = 6;
  if (cost >= 0.0005 || cost === 0) decimals = 4;
  if (cost >= 1) decimals = 2;
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  return cost.toLocaleString(undefined, digits);
}

/** @param {Figures} figures */
export function tokensOf({ usage }) {
  return usage.input + usage.output;
}

/** @type {Measure} */
export const FIRST_WORD = {
  label: "First word",
  read: (figures) => figures.first_word?.median_ms ?? null,
  format: formatDuration,
};

/**
 * The columns of the tables by agent and by day.
 * @type {Measure[]}
 */
export const TOTALS = [
  { label: "Runs", read: (figures) => figures.runs, format: formatNumber },
  { label: "Failed", read: (figures) => figures.failed, format: formatNumber, isTrouble: true },
  { label: "Tokens", read: tokensOf, format: formatNumber },
  { label: "Cost", read: (figures) => figures.cost, format: formatAmount },
  FIRST_WORD,
  {
    label: "Tool errors",
    read: (figures) => figures.tool_errors,
    format: formatNumber,
    isTrouble: true,
  },
  { label: "Approvals", read: (figures) => figures.approvals.asked, format: formatNumber },
];

/**
 * The rows in which versions are compared. Versions differ in their numbers of runs, so these are
 * rates, and for each of them less is better.
 * @type {Measure[]}
 */
export const RATES = [
  { label: "Failed", read: perRun((figures) => figures.failed), format: formatShare },
  { label: "Out of turns", read: perRun((figures) => figures.turn_limit), format: formatShare },
  { label: "Blocked", read: perRun((figures) => figures.blocked), format: formatShare },
  { label: "With a person", read: perRun((figures) => figures.with_human), format: formatShare },
  { label: "Bounced", read: perRun((figures) => figures.bounced), format: formatShare },
  {
    label: "Tool errors",
    read: (figures) => (figures.tool_calls > 0 ? figures.tool_errors / figures.tool_calls : null),
    format: formatShare,
  },
  { label: "Tokens a run", read: perRun(tokensOf), format: formatNumber },
  {
    label: "Cost a run",
    read: perRun((figures) => figures.cost),
    format: (cost) => cost.toLocaleString(undefined, { maximumSignificantDigits: 3 }),
  },
  FIRST_WORD,
  {
    label: "95% within",
    read: (figures) => figures.first_word?.p95_ms ?? null,
    format: formatDuration,
  },
];

/**
 * @param {Measure["read"]} read
 * @returns {Measure["read"]}
 */
function perRun(read) {
  return (figures) => {
    const total = read(figures);
    return total === null ? null : total / figures.runs;
  };
}

/**
 * @param {Measure} measure
 * @param {Figures | undefined} figures
 */
export function formatMeasure({ read, format }, figures) {
  const value = figures ? read(figures) : null;
  return value === null ? UNKNOWN : format(value);
}

/**
 * Renders a table in a box that scrolls. The first cell of each row is that row's title.
 * @param {string} label
 * @param {Child[]} titles
 * @param {Child[][]} rows
 */
export function renderTable(label, titles, rows) {
  const head = element("tr", "", ...titles.map((title) => renderTitle(title, "col")));
  const body = element("tbody", "");
  for (const [title, ...values] of rows) {
    const cells = values.map((value) => element("td", "", value));
    body.append(element("tr", "", renderTitle(title, "row"), ...cells));
  }

  const box = element("div", "card table", element("table", "", element("thead", "", head), body));
  box.tabIndex = 0;
  box.role = "region";
  box.ariaLabel = label;
  return box;
}

/**
 * @param {Child} title
 * @param {"col" | "row"} scope
 */
function renderTitle(title, scope) {
  const cell = element("th", "", title);
  cell.scope = scope;
  return cell;
}

/**
 * Renders a part of the report under its heading.
 * @param {string} title
 * @param {Child} control What stands beside the heading.
 * @param {Child[]} children
 */
export function renderPart(title, control, ...children) {
  const heading = element("div", "row", element("h3", "", title), control);
  return element("div", "part", heading, ...children);
}
