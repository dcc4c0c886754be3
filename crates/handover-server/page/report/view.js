// The report: what the team did in some period. The period is part of the page's address.

import { byId, describeError, typedById } from "../dom.js";
import { formatCount } from "../format.js";
import { element, setChildren, setText } from "../shared/dom.js";
import { labelFlows, renderFlow } from "./flow.js";
import {
  renderAgents,
  renderConversations,
  renderDays,
  renderTotals,
  renderVersions,
} from "./sections.js";

/** @import { Session } from "../session.js" */

const ALL_TIME = "all";

/** The periods on offer. The address may also hold any other that the server takes. */
const PERIODS = new Map([
  ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"],
  ["30d", "Last 30 days"],
  ["90d", "Last 90 days"],
  [ALL_TIME, "All time"],
]);

/** The most conversations that are listed of each kind. */
const LIST_LENGTH = 100;

const periodField = typedById("report-period", HTMLSelectElement);
const body = byId("report-body");

/** The report opens as it was left, so that someone can work through one of its lists. */
const lastVisit = { period: "7d", scrollTop: 0 };

export class ReportView {
  #session;
  /**
   * Aborts the request that is under way, if one is.
   * @type {AbortController | undefined}
   */
  #loading;

  /**
   * @param {Session} session
   * @param {string} period It is empty for the period of the last visit.
   */
  constructor(session, period) {
    this.#session = session;
    offerPeriods(period || lastVisit.period);
    periodField.onchange = () => {
      history.replaceState(null, "", `#${new URLSearchParams({ report: periodField.value })}`);
      return this.#load();
    };
    byId("report-refresh").onclick = () => this.#load();
    byId("report-title").focus();
    void this.#load();
  }

  close() {
    this.#loading?.abort();
    lastVisit.scrollTop = body.scrollTop;
    setChildren(body);
  }

  async #load() {
    this.#loading?.abort();
    this.#loading = new AbortController();
    const { signal } = this.#loading;

    const period = periodField.value;
    const query = new URLSearchParams({ limit: String(LIST_LENGTH) });
    if (period !== ALL_TIME) query.set("since", period);
    setText(byId("report-summary"), "Loading…");
    setText(byId("report-problem"), "");

    try {
      // The team says which version is the current one, and may have been reloaded a moment ago.
      const [report] = await Promise.all([
        this.#session.api.json(`report?${query}`, { signal }),
        this.#session.refreshTeam(),
      ]);
      if (!signal.aborted) this.#show(report, period);
    } catch (error) {
      if (signal.aborted) return;
      setChildren(body);
      setText(byId("report-summary"), "");
      setText(byId("report-problem"), describeError(error));
    }
  }

  /**
   * @param {TeamReport} report
   * @param {string} period
   */
  #show(report, period) {
    const scrollTop = body.hasChildNodes() ? body.scrollTop : lastVisit.scrollTop;
    const runs = formatCount(report.totals.runs, "run");
    setText(byId("report-summary"), `${runs} in ${formatCount(report.threads, "thread")}`);

    const parts = report.totals.runs > 0 ? this.#renderParts(report) : [renderEmpty(period)];
    setChildren(body, ...renderCaveats(report), ...parts);
    labelFlows(body);

    body.scrollTop = period === lastVisit.period ? scrollTop : 0;
    lastVisit.period = period;
  }

  /** @param {TeamReport} report */
  #renderParts(report) {
    const { team } = this.#session;
    return [
      renderTotals(report),
      renderAgents(report),
      renderDays(report),
      renderFlow(report, team),
      renderVersions(report, team.version),
      renderConversations(report),
    ];
  }
}

/** @param {string} chosen */
function offerPeriods(chosen) {
  const options = [...PERIODS].map(([period, label]) => new Option(label, period));
  if (!PERIODS.has(chosen)) options.push(new Option(`Since ${chosen}`, chosen));
  setChildren(periodField, ...options);
  periodField.value = chosen;
}

/** @param {TeamReport} report */
function renderCaveats({ partial, unreadable }) {
  const caveats = [];
  if (partial) {
    caveats.push("The store cannot list threads, so only those count that this server wrote to.");
  }
  if (unreadable > 0) {
    const threads = formatCount(unreadable, "thread");
    caveats.push(`This lacks a part of ${threads} whose log is damaged or of a later release.`);
  }
  return caveats.map((caveat) => element("p", "caveat", caveat));
}

/** @param {string} period */
function renderEmpty(period) {
  const isAllTime = period === ALL_TIME;
  const title = isAllTime ? "No runs yet" : "No runs in this period";
  const advice = isAllTime
    ? "The figures appear here once the team has had a message."
    : "Choose a longer period, or send the team a message.";
  return element("div", "empty", element("h3", "", title), element("p", "", advice));
}
