// The left pane: the inbox of threads that wait for a person, and the list of all threads.

import { fetchJson, threadPath } from "./api.js";
import { agentName, byId, element, setChildren, statusPill, threadHash, typedById } from "./dom.js";
import { STATUS_LABELS, formatAge, formatCount } from "./format.js";

/** How many threads the list of all threads shows at first. */
const FIRST_PAGE_SIZE = 50;

/** The most threads that the server lists at once. */
const MAX_PAGE_SIZE = 1000;

/** The most threads of each kind that the inbox shows. */
const INBOX_PAGE_SIZE = 50;

const MAX_PREVIEW_LENGTH = 200;

/** The filter for threads that have incidents. Each other filter is a status. */
const WITH_INCIDENTS = "incidents";

/** The filters that find the threads which need a person. */
const INBOX_FILTERS = ["suspended", "with_human", WITH_INCIDENTS];

const search = typedById("search", HTMLInputElement);
const statusFilter = typedById("status-filter", HTMLSelectElement);

let pageSize = FIRST_PAGE_SIZE;
let selectedId = "";

/** The number of refreshes that have begun. Only the latest one may change the page. */
let refreshCount = 0;

/**
 * The preview of each thread in the inbox, by the thread's `versionOf`.
 * @type {Map<string, string>}
 */
let previews = new Map();

/**
 * A description of what each list shows, to tell whether it must be rendered again.
 * @type {WeakMap<HTMLElement, string>}
 */
const renderedContents = new WeakMap();

/** Reloads both lists. */
export async function refresh() {
  refreshCount += 1;
  const thisRefresh = refreshCount;

  const [all, ...inboxPages] = await Promise.all([
    fetchPage({ limit: pageSize, prefix: search.value.trim(), filter: statusFilter.value }),
    ...INBOX_FILTERS.map((filter) => fetchPage({ limit: INBOX_PAGE_SIZE, filter })),
  ]);
  if (thisRefresh !== refreshCount) return;

  // A thread may both wait and have an incident.
  const listed = inboxPages.flatMap((page) => page.threads);
  const inbox = [...new Map(listed.map((thread) => [thread.id, thread])).values()];
  inbox.sort((one, other) => other.updated - one.updated);
  showInboxCount({ count: inbox.length, hasMore: inboxPages.some((page) => page.next) });
  showAllThreads(all);

  await loadPreviews(inbox);
  if (thisRefresh !== refreshCount) return;
  showList(byId("inbox"), inbox, renderInboxRow, "Nothing waits for you.");
}

/**
 * Marks the links to a thread as the current ones.
 * @param {string} id
 */
export function select(id) {
  selectedId = id;
  for (const link of linksIn(byId("sidebar"))) {
    link.ariaCurrent = link.dataset.thread === id ? "page" : null;
  }
}

/**
 * Opens the next or the previous thread. One that is in both lists counts only in the inbox.
 * @param {1 | -1} direction
 */
export function moveSelection(direction) {
  const linksByThread = Map.groupBy(linksIn(byId("sidebar")), (link) => link.dataset.thread);
  const links = Array.from(linksByThread.values(), (sameThread) => sameThread[0]);

  const selectedIndex = links.findIndex((link) => link.dataset.thread === selectedId);
  const target = links[selectedIndex + direction];
  if (target) {
    target.click();
    target.scrollIntoView({ block: "nearest" });
  }
}

/**
 * Loads one page of threads. An empty prefix or filter matches every thread.
 * @param {{limit: number, filter: string, prefix?: string}} query
 * @returns {Promise<Page>}
 */
function fetchPage({ limit, filter, prefix }) {
  const parameters = new URLSearchParams({ limit: String(limit) });
  if (prefix) parameters.set("prefix", prefix);
  if (filter === WITH_INCIDENTS) {
    parameters.set("incidents", "true");
  } else if (filter) {
    parameters.set("status", filter);
  }
  return fetchJson(`threads?${parameters}`);
}

/**
 * Returns a key that changes whenever the thread does.
 * @param {ThreadInfo} thread
 */
function versionOf({ id, records }) {
  return `${records} ${id}`;
}

/**
 * Loads the previews of the threads that have changed, and forgets those that left the inbox.
 * @param {ThreadInfo[]} inbox
 */
async function loadPreviews(inbox) {
  const loaded = new Map();
  const loads = inbox.map(async (thread) => {
    const version = versionOf(thread);
    const preview = previews.get(version) ?? (await fetchPreview(thread.id));
    loaded.set(version, preview);
  });

  await Promise.all(loads);
  previews = loaded;
}

/**
 * Returns a line that says why a thread needs a person: its incidents and pending calls, or else
 * its last message.
 * @param {string} id
 */
async function fetchPreview(id) {
  /** @type {Thread} */
  let thread;
  try {
    thread = await fetchJson(`${threadPath(id)}?last=1`);
  } catch {
    // The thread may have been deleted since it was listed.
    return "";
  }

  const needs = [...thread.incidents.map(previewIncident), ...thread.pending.map(previewCall)];
  const lastMessage = thread.messages.at(-1)?.text ?? "";
  const preview = needs.length > 0 ? needs.join(", ") : lastMessage;
  return preview.slice(0, MAX_PREVIEW_LENGTH);
}

/** @param {{tool: string, arguments: unknown}} call */
function previewCall(call) {
  return `${call.tool} ${JSON.stringify(call.arguments)}`;
}

/** @param {Incident} incident */
function previewIncident(incident) {
  if (incident.kind === "unknown_outcome") return `Outcome unknown: ${previewCall(incident)}`;
  if (incident.kind === "failed") return `Failed: ${incident.error.message}`;
  return "The user's message has no answer";
}

/**
 * Shows the size of the inbox beside its heading, on its tab and in the window's title.
 * @param {{count: number, hasMore: boolean}} inbox
 */
function showInboxCount({ count, hasMore }) {
  let label = count > 0 ? String(count) : "";
  if (hasMore) label += "+";

  byId("inbox-count").textContent = label;
  byId("pane-count").textContent = label;
  byId("inbox-more").hidden = !hasMore;
  document.title = label ? `(${label}) handover` : "handover";
}

/** @param {Page} page */
function showAllThreads(page) {
  const isFiltered = search.value !== "" || statusFilter.value !== "";
  const emptyText = isFiltered ? "No thread matches." : "No threads yet.";
  showList(byId("threads"), page.threads, (thread) => renderRow(thread), emptyText);

  byId("more").hidden = !page.next || pageSize >= MAX_PAGE_SIZE;
}

/**
 * Renders a list again if it has changed, and keeps the focus on the same thread.
 * @param {HTMLElement} list
 * @param {ThreadInfo[]} threads
 * @param {(thread: ThreadInfo) => HTMLElement} renderThread
 * @param {string} emptyText What the list says if it has no threads.
 */
function showList(list, threads, renderThread, emptyText) {
  const rowContents = threads.map((thread) => [versionOf(thread), formatAge(thread.updated)]);
  const contents = JSON.stringify([emptyText, rowContents]);
  if (renderedContents.get(list) === contents) return;
  renderedContents.set(list, contents);

  const focused = linksIn(list).find((link) => link === document.activeElement);

  if (threads.length > 0) {
    setChildren(list, ...threads.map(renderThread));
  } else {
    setChildren(list, element("li", "muted", emptyText));
  }

  if (focused) {
    const replacement = linksIn(list).find((link) => link.hash === focused.hash);
    replacement?.focus();
  }
  select(selectedId);
}

/** @param {ThreadInfo} thread */
function renderInboxRow(thread) {
  const preview = element("span", "gist", previews.get(versionOf(thread)));
  return renderRow(thread, preview);
}

/**
 * @param {ThreadInfo} thread
 * @param {HTMLElement} [preview]
 */
function renderRow(thread, preview) {
  const age = element("time", "muted", formatAge(thread.updated));
  const heading = element("span", "row", element("strong", "", thread.id), age);

  const agent = thread.agent ? agentName(thread.agent) : null;
  const pills = element("span", "pills", incidentPill(thread.incidents), statusPill(thread.status));
  const footer = element("span", "row", agent, pills);

  const link = element("a", "", heading, preview, footer);
  link.href = threadHash(thread.id);
  link.dataset.thread = thread.id;
  return element("li", "", link);
}

/** @param {number} count */
function incidentPill(count) {
  return count > 0 ? element("span", "pill failed", formatCount(count, "incident")) : null;
}

/** @param {HTMLElement} parent */
function linksIn(parent) {
  return [...parent.querySelectorAll("a")];
}

async function onFilterChange() {
  pageSize = FIRST_PAGE_SIZE;
  await refresh();
}

async function showMore() {
  pageSize = Math.min(pageSize * 2, MAX_PAGE_SIZE);
  await refresh();
}

statusFilter.append(new Option("Any status", ""), new Option("With incidents", WITH_INCIDENTS));
for (const [status, label] of Object.entries(STATUS_LABELS)) {
  statusFilter.append(new Option(label, status));
}

search.oninput = onFilterChange;
statusFilter.onchange = onFilterChange;
byId("more").onclick = showMore;
