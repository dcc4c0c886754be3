// A conversation as its customer has it. <handover-chat> shows one, and so does the operators' page
// where the team is tried.

import { button, element, setChildren, setText } from "../shared/dom.js";
import { Feed } from "../shared/feed.js";
import { statusOf } from "../shared/history.js";
import {
  KeyedList,
  keepingPlace,
  renderOnChange,
  scrollToEnd,
  stayAtEndOnResize,
} from "../shared/list.js";
import { Markdown } from "../shared/markdown.js";
import { Outbox } from "../shared/outbox.js";
import { Composer } from "./composer.js";
import { Delivery, TurnedAway } from "./delivery.js";
import { linesOf } from "./lines.js";
import {
  renderMessage,
  renderOwnMessage,
  renderQuestion,
  renderSlot,
  renderTyping,
} from "./messages.js";

/** @import { Api, ApiError } from "../shared/api.js" */
/** @import { Item } from "../shared/list.js" */
/** @import { Command } from "../shared/outbox.js" */
/** @import { Saved } from "../shared/saved.js" */
/** @import { Line } from "./lines.js" */
/** @import { Words } from "./words.js" */

/**
 * The result of a tool that is meant to be shown.
 * @typedef {object} Shown
 * @property {string} tool
 * @property {unknown} arguments
 * @property {unknown} result
 * @property {string} slot The `slot` that puts a child of the element at this place in the chat.
 * @property {boolean} replayed Whether it was there before the chat was opened.
 */

/**
 * @typedef {object} ChatOptions
 * @property {Api} api
 * @property {Saved} saved
 * @property {string} thread
 * @property {Words} words
 * @property {(shown: Shown) => void} [onShow]
 * @property {() => void} [onBegun] Called when a message from here has created the thread.
 * @property {() => CommandBody | undefined} [extras] Gives more to send with a message, or stops it.
 */

export class Chat {
  feed;
  #options;
  #markdown;
  #delivery;
  #outbox;
  #composer;
  #lifetime = new AbortController();
  /** The `seq` of the last event that was there when the chat was opened, once that is known. */
  #replayedUntil = Infinity;

  #scroller = element("div", "scroller");
  #greeting = element("p", "greeting");
  #log = element("div", "lines");
  #draft = element("div", "lines");
  #status = element("p", "status");
  #problem = element("p", "status problem");
  #earlier;
  #storedLines = new KeyedList(this.#log);
  #waitingLines;

  /**
   * @param {ShadowRoot} root
   * @param {ChatOptions} options
   */
  constructor(root, options) {
    const { api, saved, thread, words } = options;
    this.#options = options;
    this.feed = new Feed(api, thread);
    this.#markdown = new Markdown(api);
    this.#delivery = new Delivery(api, this.feed);
    this.#outbox = new Outbox(api, saved, {
      deliver: (command) => this.#deliver(command),
      onRefused: (command, error) => this.#onRefused(command, error),
      keepsOrder: true,
    });
    this.#composer = new Composer({
      saved,
      words,
      onSend: (text, files) => this.#send(text, files),
      onProblem: (problem) => setText(this.#problem, problem),
    });

    // A screen reader says what enters the log. So drafts and unsent messages stay outside it.
    const waiting = element("div", "lines");
    this.#waitingLines = new KeyedList(waiting);
    this.#earlier = button(words.earlier, "earlier", () => this.feed.loadEarlier());
    this.#log.role = "log";
    this.#log.ariaLive = "off";
    this.#status.role = "status";
    this.#problem.role = "alert";
    this.#scroller.role = "region";
    this.#scroller.ariaLabel = words.conversation;
    this.#scroller.tabIndex = 0;
    this.#scroller.append(this.#earlier, this.#greeting, this.#log, this.#draft, waiting);

    const parts = [this.#scroller, this.#status, this.#problem, this.#composer.form];
    setChildren(root, element("div", "chat", ...parts));

    const { signal } = this.#lifetime;
    this.feed.addEventListener("change", () => this.#noteFirstLoad(), { signal });
    renderOnChange([api, this.feed, this.#markdown, this.#outbox], () => this.#render(), signal);
    stayAtEndOnResize(this.#scroller, signal);
    this.#render();
  }

  /** Stops showing the conversation. What has not been sent stays saved. */
  close() {
    this.#lifetime.abort();
    this.#outbox.close();
    this.#delivery.close();
    this.feed.close();
  }

  focus() {
    this.#composer.focus();
  }

  /**
   * @param {string} text
   * @param {Attachment[]} attachments
   */
  #send(text, attachments) {
    const extras = this.#options.extras ? this.#options.extras() : {};
    if (!extras) return false;

    setText(this.#problem, "");
    const body = { ...extras, text, attachments, when_busy: "join" };
    void this.#outbox.send(this.feed.id, "messages", body);
    scrollToEnd(this.#scroller);
    return true;
  }

  /**
   * @param {string} call
   * @param {boolean} approve
   */
  #answer(call, approve) {
    if (this.#isAnswering(call)) return;
    setText(this.#problem, "");
    void this.#outbox.send(this.feed.id, "decisions", { approve, calls: [call] });
    // The button is about to go, and would take the keyboard's focus with it.
    this.#scroller.focus({ preventScroll: true });
  }

  /** @param {string} call */
  #isAnswering(call) {
    return this.#outbox.commands.some(({ body }) => body.calls?.includes(call));
  }

  /** @param {Command} command */
  async #deliver(command) {
    const isFirst = !this.feed.summary;
    await this.#delivery.deliver(command);
    if (isFirst) this.#options.onBegun?.();
  }

  /**
   * Says that a command failed. The server's own words are English, and so are never shown.
   * @param {Command} command
   * @param {ApiError} error
   */
  #onRefused(command, error) {
    const { words } = this.#options;
    void this.feed.refresh();
    // The question was answered in another tab, which the conversation is about to show.
    if (error.code === "not_pending") return;

    if (command.name === "messages") this.#composer.restore(command.body);
    const phrase = error instanceof TurnedAway ? error.phrase : undefined;
    setText(this.#problem, phrase ?? (error.code === "too_large" ? words.tooLarge : words.notSent));
  }

  #noteFirstLoad() {
    const { summary, error, history } = this.feed;
    if (this.#replayedUntil === Infinity && (summary || error)) {
      this.#replayedUntil = history.lastSeq;
    }
  }

  #render() {
    const lines = linesOf(this.feed);
    const texts = lines.flatMap((line) => (isMarkdown(line) ? [line.text] : []));
    const isReady = this.#markdown.prepare(texts);

    keepingPlace(this.#scroller, () => {
      setText(this.#status, this.#statusText());
      if (isReady) this.#showConversation(lines);
    });
  }

  /** @param {Line[]} lines */
  #showConversation(lines) {
    const isLoaded = this.#replayedUntil !== Infinity;
    const waiting = this.#waitingItems();
    const isEmpty = lines.length === 0 && waiting.length === 0;
    const { greeting, connecting } = this.#options.words;

    setText(this.#greeting, isLoaded ? greeting : connecting);
    this.#greeting.hidden = !isEmpty;
    this.#earlier.hidden = !this.feed.hasEarlier;
    this.#storedLines.show(lines.map((line) => this.#itemOf(line)));
    this.#waitingLines.show(waiting);
    setChildren(this.#draft, this.#renderDraft());

    // Only what comes after the history is read out.
    if (isLoaded && this.#log.ariaLive === "off") {
      requestAnimationFrame(() => this.#log.setAttribute("aria-live", "polite"));
    }
  }

  #statusText() {
    const { api, words } = this.#options;
    if (api.tokenError) return words.expired;
    if (api.isOffline) return words.offline;
    return this.feed.error && !this.feed.isAbsent() ? words.unavailable : "";
  }

  /**
   * @param {Line} line
   * @returns {Item}
   */
  #itemOf(line) {
    const { key } = line;
    const { words } = this.#options;

    if (isMarkdown(line)) {
      const render = () => renderMessage(line.kind, this.#markdown.render(line.text), words);
      return { key, state: this.#markdown.has(line.text), render };
    }
    if (line.kind === "you") return { key, render: () => renderOwnMessage(line, words) };
    if (line.kind === "shown") return { key, render: () => this.#show(line) };

    const isPending = this.feed.summary?.pending.some((call) => call.id === line.call);
    const isOpen = isPending && !this.#isAnswering(line.call);
    const onAnswer = (/** @type {boolean} */ approve) => this.#answer(line.call, approve);
    const render = () => renderQuestion(line, isOpen ? onAnswer : undefined, words);
    return { key, state: [isOpen, line.isConfirmed], render };
  }

  /**
   * Passes a tool's result to the page, and returns the slot for the page's widget.
   * @param {Extract<Line, {kind: "shown"}>} line
   */
  #show(line) {
    const slot = `${this.feed.id}/${line.key}`;
    const replayed = Number(line.key) <= this.#replayedUntil;
    const { tool, result } = line;
    this.#options.onShow?.({ tool, arguments: line.arguments, result, slot, replayed });
    return renderSlot(slot);
  }

  /**
   * Returns the customer's messages that no run has taken in yet.
   * @returns {Item[]}
   */
  #waitingItems() {
    const { words } = this.#options;
    const items = [];
    for (const { run, text, attachments } of this.feed.queuedMessages()) {
      items.push({ key: run, render: () => renderOwnMessage({ text, files: attachments }, words) });
    }

    for (const command of this.#outbox.commands) {
      if (command.name !== "messages" || this.#delivery.hasArrived(command)) continue;
      const { text = "", attachments = [] } = command.body;
      const message = { text, files: attachments.map((file) => file.name), note: words.sending };
      items.push({ key: command.key, render: () => renderOwnMessage(message, words) });
    }
    return items;
  }

  /** Renders the answer that is being written, or a sign that the team is at work. */
  #renderDraft() {
    const { words } = this.#options;
    const { history } = this.feed;
    const text = history.draft?.text ?? "";
    if (text.trim()) return renderMessage("assistant", this.#markdown.renderDraft(text), words);

    const run = history.runs().at(-1);
    return run && statusOf(run) === "running" ? renderTyping(words) : null;
  }
}

/**
 * @param {Line} line
 * @returns {line is Extract<Line, {kind: "assistant" | "person" | "phrase"}>}
 */
function isMarkdown(line) {
  return line.kind === "assistant" || line.kind === "person" || line.kind === "phrase";
}
