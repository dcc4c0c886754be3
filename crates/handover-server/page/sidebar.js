// The inbox, and the list of all threads.

import { call, threadPath } from "./api.js";
import { STATUSES, agentName, ago, fill, find, h, part, pill } from "./dom.js";

const [PAGE, INBOX, LARGEST] = [50, 50, 1000];
const search = find("search", HTMLInputElement);
const filter = find("status-filter", HTMLSelectElement);

let limit = PAGE;
let [selected, latestRound] = ["", 0];
/** @type {Map<string, string>} What each thread in the inbox is about, by its id and length. */
let gists = new Map();
/** @type {WeakMap<HTMLElement, string>} */
const drawn = new WeakMap();

/** @type {(query: Record<string, string | number>) => Promise<Page>} */
const list = (query) => {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return call(`threads?${new URLSearchParams(given)}`);
};

/** @param {ThreadInfo} thread */
const version = ({ id, records }) => `${records} ${id}`;

/** @param {ThreadInfo} info */
async function gist(info) {
  /** @type {Thread | undefined} It may have been deleted since. */
  const thread = await call(`${threadPath(info.id)}?last=1`).catch(() => undefined);
  const calls = thread?.pending.map((it) => `${it.tool} ${JSON.stringify(it.arguments)}`);
  return (calls?.join(", ") || thread?.messages.at(-1)?.text || "").slice(0, 200);
}

export async function refresh() {
  const round = ++latestRound;
  const [all, ...waiting] = await Promise.all([
    list({ limit, prefix: search.value.trim(), status: filter.value }),
    ...["suspended", "with_human"].map((status) => list({ limit: INBOX, status })),
  ]);
  if (round !== latestRound) return;
  const inbox = waiting.flatMap((page) => page.threads).toSorted((a, b) => b.updated - a.updated);
  const tally = inbox.length ? `${inbox.length}${waiting.some((page) => page.next) ? "+" : ""}` : "";
  part("inbox-count").textContent = part("pane-count").textContent = tally;
  document.title = tally ? `(${tally}) handover` : "handover";
  part("inbox-more").hidden = !tally.endsWith("+");
  part("more").hidden = !all.next || limit >= LARGEST;
  draw(part("threads"), all.threads, search.value || filter.value ? "No thread matches." : "No threads yet.");

  /** @type {(info: ThreadInfo) => Promise<[string, string]>} */
  const entry = async (info) => [version(info), gists.get(version(info)) ?? (await gist(info))];
  gists = new Map(await Promise.all(inbox.map(entry)));
  if (round === latestRound) draw(part("inbox"), inbox, "Nothing waits for you.");
}

/**
 * Only if something has changed, and then the focus stays on its thread.
 * @param {HTMLElement} element
 * @param {ThreadInfo[]} threads
 * @param {string} otherwise
 */
function draw(element, threads, otherwise) {
  const state = JSON.stringify([otherwise, threads.map((it) => [version(it), ago(it.updated)])]);
  if (drawn.get(element) === state) return;
  drawn.set(element, state);
  const focused = links(element).find((link) => link === document.activeElement)?.hash;
  const rows = threads.map((thread) => showThread(thread, element.id === "inbox"));
  fill(element, ...rows, !rows.length && h("li", "muted", otherwise));
  links(element).find((link) => link.hash === focused)?.focus();
  select(selected);
}

/**
 * @param {ThreadInfo} thread
 * @param {boolean} withGist
 */
function showThread(thread, withGist) {
  const link = h(
    "a",
    "",
    h("span", "row", h("strong", "", thread.id), h("time", "muted", ago(thread.updated))),
    withGist && h("span", "gist", gists.get(version(thread))),
    h("span", "row", thread.agent && agentName(thread.agent), pill(thread.status)),
  );
  link.href = `#${new URLSearchParams({ thread: thread.id })}`;
  link.dataset.thread = thread.id;
  return h("li", "", link);
}

/** @param {HTMLElement} within */
const links = (within = part("sidebar")) => [...within.querySelectorAll("a")];

/** @param {string} id */
export function select(id) {
  selected = id;
  for (const link of links()) link.ariaCurrent = link.dataset.thread === id ? "page" : null;
}

/** @param {number} offset */
export function move(offset) {
  const all = [...Map.groupBy(links(), (link) => link.dataset.thread).values()].map(([first]) => first);
  const next = all[all.findIndex((link) => link.dataset.thread === selected) + offset];
  next?.click();
  next?.scrollIntoView({ block: "nearest" });
}

fill(filter, new Option("Any status", ""), ...Object.entries(STATUSES).map(([value, name]) => new Option(name, value)));
search.oninput = filter.onchange = () => {
  limit = PAGE;
  return refresh();
};
part("more").onclick = () => {
  limit = Math.min(limit * 2, LARGEST);
  return refresh();
};
