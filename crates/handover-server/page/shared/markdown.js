// Shows Markdown. The server parses it, and the elements are built here from the server's tree.

import { element } from "./dom.js";

/** @import { Api } from "./api.js" */

/** The most characters in one request, which fit the server's limit in any script. */
const MAX_BATCH_LENGTH = 80_000;

/** A text is held back for this long, so that its raw form does not flash up. */
const PATIENCE_MS = 700;

const RETRY_DELAY_MS = 3000;

/** A reply that is being streamed is parsed at most this often. */
const DRAFT_INTERVAL_MS = 500;

/** The elements in which the next words of a draft go on. */
const OPEN_BLOCKS = "p, li, ul, ol, blockquote, h3, h4, pre";

/** A `Markdown` renders the texts of one conversation, and dispatches `change` when it can do more. */
export class Markdown extends EventTarget {
  #api;
  /** @type {Map<string, MarkdownNode[]>} */
  #trees = new Map();
  /**
   * The texts that are with the server.
   * @type {Set<string>}
   */
  #asked = new Set();
  /**
   * The texts that have been held back for as long as they may be.
   * @type {Set<string>}
   */
  #overdue = new Set();
  /** @type {{text: string, tree: MarkdownNode[]}} */
  #draft = { text: "", tree: [] };
  #isParsingDraft = false;

  /** @param {Api} api */
  constructor(api) {
    super();
    this.#api = api;
  }

  /**
   * Has these texts parsed, and returns whether it is time to show them.
   * @param {string[]} texts
   */
  prepare(texts) {
    const missing = texts.filter((text) => text.length <= MAX_BATCH_LENGTH && !this.has(text));
    const unasked = missing.filter((text) => !this.#asked.has(text));
    for (const batch of batchesOf(new Set(unasked))) void this.#parse(batch);
    return missing.every((text) => this.#overdue.has(text));
  }

  /** @param {string} text */
  has(text) {
    return this.#trees.has(text);
  }

  /**
   * Renders a text. One that has not been parsed is shown as it was written.
   * @param {string} text
   */
  render(text) {
    return renderTree(this.#trees.get(text) ?? [text]);
  }

  /**
   * Renders a reply that is being streamed. Its latest words are plain until they have been parsed.
   * @param {string} text
   */
  renderDraft(text) {
    if (!text.startsWith(this.#draft.text)) this.#draft = { text: "", tree: [] };
    if (text !== this.#draft.text && text.length <= MAX_BATCH_LENGTH) void this.#parseDraft(text);

    const rendered = renderTree(this.#draft.tree);
    /** @type {Element} */
    let end = rendered;
    while (end.lastChild instanceof Element && end.lastChild.matches(OPEN_BLOCKS)) {
      end = end.lastChild;
    }
    end.append(text.slice(this.#draft.text.trimEnd().length).trimEnd());
    return rendered;
  }

  /** @param {string[]} texts */
  async #parse(texts) {
    for (const text of texts) this.#asked.add(text);
    const timer = setTimeout(() => {
      for (const text of texts) this.#overdue.add(text);
      this.dispatchEvent(new Event("change"));
    }, PATIENCE_MS);

    try {
      const { trees } = await this.#api.json("markdown", { body: { texts } });
      for (const [index, text] of texts.entries()) this.#trees.set(text, trees[index]);
      clearTimeout(timer);
    } catch {
      await sleep(RETRY_DELAY_MS);
    }
    for (const text of texts) this.#asked.delete(text);
    this.dispatchEvent(new Event("change"));
  }

  /** @param {string} text */
  async #parseDraft(text) {
    if (this.#isParsingDraft) return;
    this.#isParsingDraft = true;

    try {
      const { trees } = await this.#api.json("markdown", { body: { texts: [text] } });
      this.#draft = { text, tree: trees[0] };
      this.dispatchEvent(new Event("change"));
      await sleep(DRAFT_INTERVAL_MS);
    } catch {
      await sleep(RETRY_DELAY_MS);
    }
    this.#isParsingDraft = false;
    this.dispatchEvent(new Event("change"));
  }
}

/** @param {Iterable<string>} texts */
function batchesOf(texts) {
  /** @type {string[][]} */
  const batches = [];
  let length = Infinity;

  for (const text of texts) {
    length += text.length;
    if (length > MAX_BATCH_LENGTH) {
      batches.push([]);
      length = text.length;
    }
    batches.at(-1)?.push(text);
  }
  return batches;
}

/** @param {MarkdownNode[]} nodes */
function renderTree(nodes) {
  const root = element("div", "markdown");
  root.dir = "auto";
  for (const node of nodes) root.append(renderNode(node));
  return root;
}

/**
 * @param {MarkdownNode} node
 * @returns {HTMLElement | string}
 */
function renderNode(node) {
  if (typeof node === "string") return node;

  const created = element(node.tag, "");
  for (const child of node.children) created.append(renderNode(child));

  if (created instanceof HTMLAnchorElement && node.href) {
    created.href = node.href;
    created.title = created.href;
    created.target = "_blank";
    created.rel = "noopener noreferrer";
  }
  if (created instanceof HTMLOListElement) created.start = node.start ?? 1;
  if (node.align) created.style.textAlign = node.align;
  // A wide table scrolls sideways, which must be possible from the keyboard too.
  if (node.tag === "table") created.tabIndex = 0;
  return created;
}

/** @param {number} ms */
function sleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
