// Shows the open thread in the middle and the right pane, and renders again only what has changed.

import { CardList, renderIncident, renderPendingCall } from "./cards.js";
import * as composer from "./composer.js";
import {
  renderAgentMessage,
  renderQueuedMessage,
  renderRun,
  renderStoreOutage,
  renderUserMessage,
} from "./conversation.js";
import { agentName, button, byId, element, setChildren, statusPill } from "./dom.js";
import { formatValue } from "./format.js";
import { renderGraph } from "./graph.js";
import { hopsOf } from "./runs.js";
import * as sidebar from "./sidebar.js";
import { renderTimeline } from "./timeline.js";

/** @import { Run } from "./runs.js" */
/** @import { OpenThread } from "./thread.js" */

/**
 * The elements that show one run.
 * @typedef {object} RenderedRun
 * @property {number} eventCount How many events the run had when it was rendered.
 * @property {boolean} isTakenBack Whether it had been taken back by then.
 * @property {HTMLElement} conversation
 * @property {HTMLElement} timeline
 */

/** A conversation that is scrolled to within this many pixels of its end stays at its end. */
const SCROLL_TOLERANCE = 80;

/** A `ThreadView` shows an `OpenThread`, and passes the operator's clicks on to it. */
export class ThreadView {
  #thread;
  #team;
  #isOpen = true;
  #isRenderScheduled = false;
  /**
   * The messages that were sent from here, and that the server has not stored yet.
   * @type {Set<HTMLElement>}
   */
  #outgoingMessages = new Set();
  /** A description of the queued messages that are shown. */
  #renderedQueue = "";
  /** @type {Map<Run, RenderedRun>} */
  #renderedRuns = new Map();
  /** A description of the summary that is shown, to tell whether it must be rendered again. */
  #renderedSummary = "";
  #pendingCards;
  #incidentCards;

  /**
   * @param {OpenThread} thread
   * @param {AgentInfo[]} team
   */
  constructor(thread, team) {
    this.#thread = thread;
    this.#team = team;
    this.#pendingCards = new CardList(byId("pending"), (/** @type {Pending} */ call) =>
      renderPendingCall(call, (decision) => thread.decide(call.id, decision)),
    );
    this.#incidentCards = new CardList(byId("incidents"), (/** @type {Incident} */ incident) =>
      renderIncident(incident, (note) => thread.settle(incident.id, note)),
    );
  }

  /** Leaves the panes to the next thread, even if events for this one still arrive. */
  close() {
    this.#isOpen = false;
  }

  /**
   * Shows a message that the server has not stored yet, and returns its element.
   * @param {string} text
   */
  addOutgoingMessage(text) {
    const message = renderUserMessage(text);
    this.#outgoingMessages.add(message);
    this.render();
    return message;
  }

  /** @param {HTMLElement} message */
  removeOutgoingMessage(message) {
    this.#outgoingMessages.delete(message);
    this.render();
  }

  /** Renders before the next frame, so that a burst of events is rendered once. */
  renderSoon() {
    if (this.#isRenderScheduled) return;
    this.#isRenderScheduled = true;
    requestAnimationFrame(() => this.render());
  }

  render() {
    this.#isRenderScheduled = false;
    if (!this.#isOpen) return;

    const scroller = byId("scroller");
    const distanceToEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
    const staysAtEnd = distanceToEnd < SCROLL_TOLERANCE || this.#renderedRuns.size === 0;

    const runs = this.#thread.history.runs();
    this.#showDraft();
    this.#showQueue();
    this.#showRuns(runs);
    this.#showSummary(runs);

    if (staysAtEnd) scroller.scrollTop = scroller.scrollHeight;
  }

  /** Shows the reply that is being streamed, or the outage that holds its run up. */
  #showDraft() {
    const { draft, storeError } = this.#thread.history;
    const reply = draft ? renderAgentMessage(draft.agent, draft.text) : null;
    setChildren(byId("draft"), reply, storeError ? renderStoreOutage(storeError) : null);
  }

  /** Shows the messages whose runs have not begun. */
  #showQueue() {
    const queued = this.#thread.queuedMessages();
    const description = JSON.stringify(queued);
    if (description !== this.#renderedQueue) {
      this.#renderedQueue = description;
      setChildren(byId("queued"), ...queued.map(renderQueuedMessage));
    }
    setChildren(byId("outgoing"), ...this.#outgoingMessages);
  }

  /** @param {Run[]} runs */
  #showRuns(runs) {
    const isUpToDate = runs.length > 0 && runs.every((run) => this.#cachedRun(run));
    if (isUpToDate) return;

    /** @type {Map<Run, RenderedRun>} */
    const renderedRuns = new Map();
    for (const run of runs) {
      renderedRuns.set(run, this.#cachedRun(run) ?? this.#renderRun(run));
    }
    this.#renderedRuns = renderedRuns;

    const conversation = this.#thread.importedMessages.map(renderImportedMessage);
    const timelines = [];
    for (const rendered of renderedRuns.values()) {
      conversation.push(rendered.conversation);
      timelines.push(rendered.timeline);
    }
    if (conversation.length === 0) conversation.push(renderWelcome(this.#rootAgent()));
    if (timelines.length === 0)
      timelines.push(element("p", "muted", "Each run's steps appear here."));

    setChildren(byId("conversation"), ...conversation);
    setChildren(byId("timeline"), ...timelines.toReversed());
  }

  /**
   * Returns the elements of a run, unless it has changed since they were rendered.
   * @param {Run} run
   */
  #cachedRun(run) {
    const rendered = this.#renderedRuns.get(run);
    if (rendered?.eventCount !== run.events.length) return undefined;
    return rendered.isTakenBack === run.isTakenBack ? rendered : undefined;
  }

  /**
   * @param {Run} run
   * @returns {RenderedRun}
   */
  #renderRun(run) {
    return {
      eventCount: run.events.length,
      isTakenBack: run.isTakenBack,
      conversation: renderRun(run),
      timeline: renderTimeline(run, (seq) => this.#thread.showPrompt(seq)),
    };
  }

  /**
   * Shows all that depends on the thread's status, agent, pending calls, incidents and context.
   * @param {Run[]} runs
   */
  #showSummary(runs) {
    const { id, summary } = this.#thread;
    const status = summary?.status ?? null;
    const pending = summary?.pending ?? [];
    const incidents = summary?.incidents ?? [];
    const context = summary?.context ?? {};
    const agent = this.#activeAgent(runs);
    const hops = latestHops(runs);

    const isStored = summary !== undefined;
    const shown = { isStored, status, pending, incidents, context, agent, hops };
    const description = JSON.stringify(shown);
    if (description === this.#renderedSummary) return;
    this.#renderedSummary = description;

    byId("title").textContent = isStored || runs.length > 0 ? id : "New chat";
    if (isStored) {
      setChildren(byId("standing"), statusPill(status), agentName(agent));
      setChildren(byId("actions"), ...this.#renderActions(status));
    } else {
      setChildren(byId("standing"));
      setChildren(byId("actions"));
    }

    setChildren(byId("graph"), renderGraph(this.#team, hops, agent));
    setChildren(byId("context"), ...renderContext(context));
    this.#showPendingCalls(pending);
    this.#incidentCards.show(incidents);
    composer.setHolder(status === "with_human" ? agent : undefined);
    sidebar.select(id);
  }

  #rootAgent() {
    return this.#team[0].id;
  }

  /**
   * Returns the agent that is acting, or else the one that gets the next message.
   * @param {Run[]} runs
   */
  #activeAgent(runs) {
    const { summary } = this.#thread;
    if (summary?.status !== "running") return summary?.agent ?? this.#rootAgent();

    // The summary is not reloaded after a transfer, so the run's events know better.
    const latestEvent = runs.at(-1)?.events.findLast((event) => !event.child);
    return latestEvent?.agent ?? this.#rootAgent();
  }

  /** @param {Pending[]} calls */
  #showPendingCalls(calls) {
    this.#pendingCards.show(calls);
    byId("pending-count").hidden = calls.length < 2;
    byId("pending-count").textContent = `${calls.length} calls wait`;
  }

  /**
   * Renders the buttons for what an operator can do to a thread with this status.
   * @param {string | null} status
   */
  #renderActions(status) {
    const actions = [];
    if (status === "running") actions.push(button("Stop", "", () => this.#thread.cancel()));
    if (status === "failed") actions.push(button("Resume", "", () => this.#thread.resume()));

    if (status !== "with_human") {
      const humanAgents = this.#team.filter((agent) => agent.human);
      for (const { id } of humanAgents) {
        const label = humanAgents.length > 1 ? `Take over as ${id}` : "Take over";
        actions.push(button(label, "", () => this.#takeOver(id, status)));
      }
    }

    actions.push(button("Delete", "quiet", () => this.#delete()));
    return actions;
  }

  /**
   * Gives the thread to a human agent, after stopping its run.
   * @param {string} agent
   * @param {string | null} status
   */
  async #takeOver(agent, status) {
    const warning = "Taking over denies the calls that wait for approval. Go on?";
    if (status === "suspended" && !confirm(warning)) return;

    if (status === "running") await this.#thread.cancel();
    const wasReassigned = await this.#thread.reassign(agent);
    if (wasReassigned) composer.focus();
  }

  async #delete() {
    if (!confirm(`Delete the thread ${this.#thread.id} for good?`)) return;

    const wasDeleted = await this.#thread.delete();
    if (wasDeleted) location.hash = "";
  }
}

/**
 * Returns the hops of the latest run that has any.
 *
 * A follow-up message makes no transfer of its own, so the path that led there stays highlighted.
 * @param {Run[]} runs
 */
function latestHops(runs) {
  for (const run of runs.toReversed()) {
    const hops = hopsOf(run);
    if (hops.length > 0) return hops;
  }
  return [];
}

/**
 * @param {Thread["messages"][number]} message
 * @returns {HTMLElement}
 */
function renderImportedMessage({ role, text }) {
  return role === "user" ? renderUserMessage(text) : renderAgentMessage(role, text);
}

/** @param {string} rootAgent */
function renderWelcome(rootAgent) {
  const heading = element("h3", "", "Talk to the team");
  return element("div", "welcome", heading, "Your message goes to ", agentName(rootAgent), ".");
}

/**
 * Renders a thread's context under a heading, or nothing if the context is empty.
 * @param {object} context
 */
function renderContext(context) {
  if (Object.keys(context).length === 0) return [];
  return [element("h2", "", "Context"), element("pre", "", formatValue(context))];
}
