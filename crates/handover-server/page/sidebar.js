// The left pane: the inbox of threads that need a person, and the list of all threads.

import { agentName, byId, statusPill, threadHash, typedById } from "./dom.js";
import { STATUS_LABELS, formatAge, formatCount, formatValue, formatWait } from "./format.js";
import { isRefusal } from "./shared/api.js";
import { element, setText } from "./shared/dom.js";
import { KeyedList } from "./shared/list.js";

/** @import { Session } from "./session.js" */

/** How many threads a list shows at first. Each "Show more" doubles that. */
const FIRST_LENGTH = 50;

/** The most threads that the server lists at once. */
const MAX_PAGE_SIZE = 1000;

/** The filter for threads that have incidents. Each other filter is a status. */
const WITH_INCIDENTS = "incidents";

const search = typedById("search", HTMLInputElement);
const statusFilter = typedById("status-filter", HTMLSelectElement);

statusFilter.append(new Option("Any status", ""), new Option("With incidents", WITH_INCIDENTS));
for (const [status, label] of Object.entries(STATUS_LABELS)) {
  statusFilter.append(new Option(label, status));
}

export class Sidebar {
  #session;
  #selectedId = "";
  /** @type {"inbox" | "threads"} */
  #tab = "inbox";
  #lists = { inbox: new KeyedList(byId("inbox")), threads: new KeyedList(byId("threads")) };
  #lengths = { inbox: FIRST_LENGTH, threads: FIRST_LENGTH };
  /** @type {ThreadInfo[]} */
  #inbox = [];
  /**
   * Aborts the refresh that is under way, if one is.
   * @type {AbortController | undefined}
   */
  #refreshing;

  /** @param {Session} session */
  constructor(session) {
    this.#session = session;
    search.value = "";
    search.oninput = () => this.#filter();
    statusFilter.onchange = () => this.#filter();
    byId("inbox-tab").onclick = () => this.#showTab("inbox");
    byId("threads-tab").onclick = () => this.#showTab("threads");
    byId("more").onclick = () => {
      this.#lengths[this.#tab] *= 2;
      return this.refresh();
    };
    void this.#showTab("inbox");
  }

  close() {
    this.#refreshing?.abort();
    this.#lists.inbox.show([]);
    this.#lists.threads.show([]);
    document.title = "handover";
  }

  /** Reloads the lists, unless that is under way. On a slow line, none would otherwise end. */
  poll() {
    if (!this.#refreshing) void this.refresh();
  }

  /** Reloads the inbox, and the list of all threads if that is shown. */
  async refresh() {
    this.#refreshing?.abort();
    const refreshing = new AbortController();
    this.#refreshing = refreshing;

    try {
      const loadsAll = this.#tab === "threads" && this.#refreshAll(refreshing.signal);
      await Promise.all([this.#refreshInbox(refreshing.signal), loadsAll]);
    } catch (error) {
      // The page has a warning of its own for a server that cannot be reached.
      if (isRefusal(error)) setText(byId("list-note"), error.message);
    }
    if (this.#refreshing === refreshing) this.#refreshing = undefined;
  }

  /**
   * Marks the links to a thread as the current ones.
   * @param {string} id
   */
  select(id) {
    this.#selectedId = id;
    for (const link of byId("lists").querySelectorAll("a")) {
      link.ariaCurrent = link.dataset.thread === id ? "page" : null;
    }
  }

  /**
   * Opens the next or the previous thread of the list that is shown.
   * @param {1 | -1} direction
   */
  moveSelection(direction) {
    const links = [...byId(this.#tab).querySelectorAll("a")];
    const selectedIndex = links.findIndex((link) => link.dataset.thread === this.#selectedId);
    const target = links[selectedIndex + direction];
    target?.click();
    target?.scrollIntoView({ block: "nearest" });
  }

  /** Returns the other thread that has waited longest, of those that no colleague holds. */
  nextInInbox() {
    const name = this.#session.name();
    const others = this.#inbox.filter(({ id }) => id !== this.#selectedId);
    return others.find(({ holder }) => !holder || holder === name)?.id;
  }

  #filter() {
    this.#lengths.threads = FIRST_LENGTH;
    return this.#showTab("threads");
  }

  /** @param {"inbox" | "threads"} tab */
  #showTab(tab) {
    this.#tab = tab;
    for (const name of ["inbox", "threads"]) {
      byId(name).hidden = name !== tab;
      byId(`${name}-tab`).ariaPressed = String(name === tab);
    }
    statusFilter.hidden = tab === "inbox";
    byId("more").hidden = true;
    setText(byId("list-note"), "");
    return this.refresh();
  }

  /** @param {AbortSignal} signal */
  async #refreshInbox(signal) {
    const page = await this.#fetch({ order: "waiting" }, this.#lengths.inbox, signal);
    this.#inbox = page.threads;
    showInboxCount(page);
    this.#show("inbox", page, "Nothing waits for you.");
  }

  /** @param {AbortSignal} signal */
  async #refreshAll(signal) {
    const words = search.value.trim();
    const filter = filterOf(statusFilter.value);
    // Words are found only whole, but the start of an id is enough.
    const queries = words
      ? [
          { ...filter, prefix: words },
          { ...filter, q: words },
        ]
      : [filter];
    const loads = queries.map((query) => this.#fetch(query, this.#lengths.threads, signal));
    const pages = await Promise.all(loads);

    const threads = pages.flatMap((page) => page.threads);
    const next = pages.find((page) => page.next)?.next ?? null;
    const isFiltered = words !== "" || statusFilter.value !== "";
    this.#show("threads", { threads, next }, isFiltered ? "No thread matches." : "No threads yet.");
  }

  /**
   * Loads up to `length` threads, in as many pages as that takes.
   * @param {Record<string, string>} query
   * @param {number} length
   * @param {AbortSignal} signal
   * @returns {Promise<Page>}
   */
  async #fetch(query, length, signal) {
    const parameters = new URLSearchParams(query);
    const threads = [];
    while (true) {
      parameters.set("limit", String(Math.min(length - threads.length, MAX_PAGE_SIZE)));
      /** @type {Page} */
      const page = await this.#session.api.json(`threads?${parameters}`, { signal });
      threads.push(...page.threads);
      if (!page.next || threads.length >= length) return { threads, next: page.next };
      parameters.set("cursor", page.next);
    }
  }

  /**
   * @param {"inbox" | "threads"} tab
   * @param {Page} page
   * @param {string} emptyText What the list says if it has no threads.
   */
  #show(tab, { threads, next }, emptyText) {
    const focused = document.activeElement;
    const items = threads.map((thread) => {
      const { id, records, updated, waiting_since: since } = thread;
      const time = tab === "inbox" && since ? formatWait(since) : formatAge(updated);
      return { key: id, state: [records, time], render: () => renderRow(thread, time) };
    });
    this.#lists[tab].show(items);
    this.select(this.#selectedId);

    // A row that was rendered again gets back the keyboard's focus.
    if (focused instanceof HTMLAnchorElement && !focused.isConnected) {
      const links = [...byId(tab).querySelectorAll("a")];
      links.find((link) => link.hash === focused.hash)?.focus();
    }

    if (tab !== this.#tab) return;
    byId("more").hidden = !next;
    setText(byId("list-note"), threads.length > 0 ? "" : emptyText);
  }
}

/**
 * @param {string} choice
 * @returns {Record<string, string>}
 */
function filterOf(choice) {
  if (choice === WITH_INCIDENTS) return { incidents: "true" };
  return choice ? { status: choice } : {};
}

/**
 * Shows the size of the inbox on its tabs, and in the window's title.
 * @param {Page} inbox
 */
function showInboxCount({ threads, next }) {
  let label = threads.length > 0 ? String(threads.length) : "";
  if (next) label += "+";

  setText(byId("inbox-count"), label);
  setText(byId("pane-count"), label);
  document.title = label ? `(${label}) handover` : "handover";
}

/**
 * @param {ThreadInfo} thread
 * @param {string} time
 */
function renderRow(thread, time) {
  const { id, user, holder, agent, preview, incidents } = thread;
  const heading = element(
    "span",
    "row",
    element("strong", "", user ?? id),
    element("span", "muted", time),
  );

  const need = preview.incident ?? (thread.waits_for === "operator" ? preview.pending : null);
  const needLine = need ? element("span", "gist need", formatValue(need)) : null;
  const message = preview.message ? element("span", "gist", preview.message) : null;

  const owner = holder ? element("span", "pill held", `Held by ${holder}`) : null;
  const trouble =
    incidents > 0 ? element("span", "pill failed", formatCount(incidents, "incident")) : null;
  const pills = element(
    "span",
    "pills",
    trouble,
    owner ?? statusPill(thread.status, thread.waits_for),
  );
  const footer = element("span", "row", agent ? agentName(agent) : element("span", ""), pills);

  const link = element("a", "", heading, needLine, message, footer);
  link.href = threadHash(id);
  link.title = id;
  link.dataset.thread = id;
  return element("li", "", link);
}
