// Shows the open thread in the middle pane, and renders again only what has changed.

import { actionsOf } from "./actions.js";
import { renderIncident, renderPendingCall } from "./cards.js";
import { Conversation, renderQueuedMessage, renderUnsentReply } from "./conversation.js";
import { agentName, byId, statusPill } from "./dom.js";
import { holdButtons } from "./guard.js";
import { element, setChildren, setText } from "./shared/dom.js";
import { KeyedList, keepingPlace, renderOnChange, stayAtEndOnResize } from "./shared/list.js";
import { Markdown } from "./shared/markdown.js";

/** @import { Feed } from "./shared/feed.js" */
/** @import { Item } from "./shared/list.js" */
/** @import { Command } from "./shared/outbox.js" */
/** @import { OpenThread } from "./thread.js" */

export class ThreadView {
  /**
   * The summary that is on the screen, together with all that led to it.
   * @type {Thread | undefined}
   */
  shownSummary;
  #thread;
  #markdown;
  #conversation;
  #lifetime = new AbortController();
  #steps = new KeyedList(byId("conversation"));
  #queued = new KeyedList(byId("queued"));
  #outgoing = new KeyedList(byId("outgoing"));
  #incidents = new KeyedList(byId("incidents"));
  #pending = new KeyedList(byId("pending"));
  #actions = new KeyedList(byId("actions"));

  /** @param {OpenThread} thread */
  constructor(thread) {
    const { feed, session } = thread;
    this.#thread = thread;
    this.#markdown = new Markdown(session.api);
    this.#conversation = new Conversation(feed, this.#markdown);

    byId("title").textContent = thread.id;
    byId("earlier").onclick = () => feed.loadEarlier();
    setChildren(byId("standing"));
    setChildren(byId("draft"));

    const sources = [session.api, feed, this.#markdown, session.commands.outbox];
    renderOnChange(sources, () => this.render(), this.#lifetime.signal);
    stayAtEndOnResize(byId("scroller"), this.#lifetime.signal);
    // The thread that is being opened has no view until this constructor has returned.
    queueMicrotask(() => this.render());
  }

  /** Leaves the pane to the next thread, even if events for this one still arrive. */
  close() {
    this.#lifetime.abort();
  }

  render() {
    if (this.#lifetime.signal.aborted) return;
    if (!this.#markdown.prepare(this.#conversation.texts())) return;

    const { summary } = this.#thread.feed;
    const hasChanged = standingOf(summary) !== standingOf(this.shownSummary);
    this.shownSummary = summary;

    keepingPlace(byId("scroller"), () => {
      this.#showConversation();
      this.#showCards(summary);
      this.#showHeader(summary);
      this.#thread.composer.update();
    });
    if (hasChanged) holdButtons();
  }

  #showConversation() {
    const { feed, session, id } = this.#thread;
    const absence = feed.isAbsent() ? "There is no such thread." : feed.error?.message;
    setText(byId("unloaded"), feed.summary ? "" : (absence ?? "Loading…"));
    byId("earlier").hidden = !feed.hasEarlier;

    this.#steps.show(this.#conversation.items());
    setChildren(byId("draft"), ...this.#conversation.renderUnstored());

    const queued = feed.queuedMessages();
    this.#queued.show(
      queued.map((one) => ({ key: one.run, render: () => renderQueuedMessage(one) })),
    );

    const replies = session.commands.unanswered(id).filter(({ body }) => isUnseenReply(body, feed));
    this.#outgoing.show(
      replies.map(({ key, body }) => ({ key, render: () => renderUnsentReply(body) })),
    );
  }

  /** @param {Thread | undefined} summary */
  #showCards(summary) {
    const thread = this.#thread;
    const commands = thread.session.commands.unanswered(thread.id);

    // A question for the customer is no task for an operator, and shows in the conversation.
    const calls = summary?.pending.filter((call) => call.for === "operator") ?? [];
    this.#pending.show(
      calls.map((call) => card(call, commands, () => renderPendingCall(thread, call))),
    );
    setText(byId("pending-count"), calls.length < 2 ? "" : `${calls.length} calls wait`);

    const incidents = summary?.incidents ?? [];
    this.#incidents.show(
      incidents.map((one) => card(one, commands, () => renderIncident(thread, one))),
    );
  }

  /** @param {Thread | undefined} summary */
  #showHeader(summary) {
    this.#actions.show(summary ? actionsOf(this.#thread, summary) : []);
    if (!summary) {
      setChildren(byId("standing"));
      return;
    }

    const { status, pending, holder, user, agent } = summary;
    const asksUser = pending.some((call) => call.for === "user");
    const holderName = holder === this.#thread.session.name() ? "you" : holder;
    setText(byId("title"), user ?? this.#thread.id);
    setChildren(
      byId("standing"),
      statusPill(status, asksUser ? "user" : "operator"),
      holder ? element("span", "pill held", `Held by ${holderName}`) : null,
      agent ? agentName(agent) : null,
      user ? element("span", "muted", this.#thread.id) : null,
    );
  }
}

/**
 * Returns whether a command is a reply that the conversation does not show yet.
 * @param {CommandBody} command
 * @param {Feed} feed
 */
function isUnseenReply({ text, seen }, { summary, history }) {
  if (!text) return false;
  // The thread's events may bring a reply before its own answer does.
  const events = history.runs().flatMap((run) => run.events);
  const latest = events.findLast((event) => event.type === "human.reply");
  return summary?.version === seen || latest?.text !== text;
}

/**
 * Returns the item for a card, which takes no second click while its command is on its way.
 * @param {{id: string}} subject
 * @param {Command[]} commands
 * @param {() => HTMLElement} renderCard
 * @returns {Item}
 */
function card(subject, commands, renderCard) {
  const isSent = commands.some(({ body }) => (body.calls ?? body.incidents)?.includes(subject.id));
  const render = () => Object.assign(renderCard(), { inert: isSent });
  return { key: subject.id, state: [subject, isSent], render };
}

/**
 * Returns a text that changes whenever the buttons, or what they would do, may have changed.
 * @param {Thread | undefined} summary
 */
function standingOf(summary) {
  return JSON.stringify([summary?.version, summary?.status, summary?.incidents.length]);
}
