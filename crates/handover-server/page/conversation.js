// Renders the middle pane: what the customer and the agents said, and what the agents did.

import { agentName, statusPill } from "./dom.js";
import { formatCount, formatValue } from "./format.js";
import { element } from "./shared/dom.js";
import { stepsOf } from "./steps.js";

/** @import { Child } from "./shared/dom.js" */
/** @import { Feed } from "./shared/feed.js" */
/** @import { Run } from "./shared/history.js" */
/** @import { Item } from "./shared/list.js" */
/** @import { Markdown } from "./shared/markdown.js" */
/** @import { Step } from "./steps.js" */

/** The values of `finish` with which a reply stopped before its model was done. */
const CUT_FINISHES = new Set(["length", "error", "cancelled"]);

const TAKEN_BACK = "Taken back: the customer edited a message, or asked for a new answer";

/** A `Conversation` renders a thread step by step, so that a new step leaves the others alone. */
export class Conversation {
  #feed;
  #markdown;
  /**
   * The `seq` of each call that the operator has unfolded.
   * @type {Set<number | undefined>}
   */
  #unfoldedCalls = new Set();

  /**
   * @param {Feed} feed
   * @param {Markdown} markdown
   */
  constructor(feed, markdown) {
    this.#feed = feed;
    this.#markdown = markdown;
  }

  /** Returns the texts that are shown as Markdown. */
  texts() {
    const imported = this.#feed.importedMessages.filter(({ role }) => role !== "user");
    const events = this.#feed.history.runs().flatMap((run) => run.events);
    const texts = [...imported.map(({ text }) => text), ...events.map(markdownOf)];
    return texts.filter((text) => text !== "");
  }

  /** @returns {Item[]} */
  items() {
    const imported = this.#feed.importedMessages.map(({ role, text }, index) => ({
      key: `imported ${index}`,
      state: this.#markdown.has(text),
      render: () => (role === "user" ? renderUserMessage(text) : this.#renderText(role, text)),
    }));
    return [...imported, ...this.#feed.history.runs().flatMap((run) => this.#itemsOf(run))];
  }

  /** Renders the reply that is being streamed, and any outage that holds its run up. */
  renderUnstored() {
    const { draft, storeError } = this.#feed.history;
    const parts = [];
    if (draft) {
      const contents = draft.text.trim() ? this.#markdown.renderDraft(draft.text) : null;
      parts.push(renderAgentMessage(draft.agent, contents ?? element("span", "typing")));
    }
    if (storeError) {
      parts.push(remark("bad", `A tool's result waits for the store: ${storeError.message}`));
    }
    return parts;
  }

  /**
   * @param {Run} run
   * @returns {Item[]}
   */
  #itemsOf(run) {
    const classes = run.isTakenBack ? "taken-back" : "";
    const steps = stepsOf(run).toSorted((one, other) => placeOf(one) - placeOf(other));
    const items = steps.map((step) => ({
      key: String(step.start.seq),
      state: [classes, progressOf(step), this.#markdown.has(markdownOf(step.end ?? step.start))],
      render: () => element("div", classes, this.#renderStep(step)),
    }));
    if (!run.isTakenBack) return items;
    return [{ key: run.id, render: () => remark("", TAKEN_BACK) }, ...items];
  }

  /**
   * Renders a step, or returns null if it has nothing to show.
   * @param {Step} step
   * @returns {HTMLElement | null}
   */
  #renderStep(step) {
    const event = step.start;
    switch (event.type) {
      case "run.start":
      case "message.joined":
        return renderUserMessage(event.message, event.attachments);
      case "model.request":
        return this.#renderReply(step);
      case "human.reply":
        return this.#renderText(event.agent, event.text, event.by);
      case "tool.start":
      case "tool.end":
        return this.#renderCall(event, step);
      case "delegate.start":
        return renderDelegate(event, step, this.#renderChildren(step));
      case "approval.required":
        return event.for === "user" ? renderQuestion(event, step) : renderDecision(event, step);
      case "run.finish":
        return element("div", "", renderFinish(event), this.#renderPhrase(event));
      default:
        return renderRemark(event);
    }
  }

  /** @param {Step} step */
  #renderChildren(step) {
    return step.children.map((child) => this.#renderStep(child));
  }

  /**
   * @param {string} agent
   * @param {string} text
   * @param {string | null} [author] Who wrote it, if that was not the agent's model.
   */
  #renderText(agent, text, author) {
    return renderAgentMessage(agent, this.#markdown.render(text), author);
  }

  /**
   * Renders the text of a turn, once the model has answered with any.
   * @param {Step} turn
   */
  #renderReply({ start, end }) {
    if (end?.type !== "model.response" || !end.text.trim()) return null;

    const message = this.#renderText(start.agent, end.text);
    if (CUT_FINISHES.has(end.finish)) message.append(element("span", "pill suspended", "Cut off"));
    return message;
  }

  /** @param {EventOf<"run.finish">} finish */
  #renderPhrase({ agent, phrase }) {
    return phrase ? this.#renderText(agent, phrase, "fixed phrase") : null;
  }

  /**
   * Renders a call with its arguments and its result, and then the steps of any delegate.
   * @param {EventOf<"tool.start" | "tool.end">} call
   * @param {Step} step
   */
  #renderCall(call, step) {
    // The transfer has a step of its own, which says more.
    if (step.isTransfer) return null;

    const result = step.end?.type === "tool.end" ? step.end : undefined;
    const tool = element("code", "", call.tool);
    const pill = callPill(call, result);
    const summary = element("summary", "", agentName(call.agent), " called ", tool, pill);

    const details = element("details", "call", summary);
    if (call.type === "tool.start") details.append(element("pre", "", formatValue(call.arguments)));
    if (result) details.append(element("pre", "", formatValue(result.output)));

    details.open = this.#unfoldedCalls.has(call.seq);
    details.ontoggle = () => {
      if (details.open) {
        this.#unfoldedCalls.add(call.seq);
      } else {
        this.#unfoldedCalls.delete(call.seq);
      }
    };
    return element("div", "", details, ...this.#renderChildren(step));
  }
}

/**
 * Returns the text that an event shows as Markdown, which may be none.
 * @param {RunEvent} event
 */
function markdownOf(event) {
  if (event.type === "model.response" || event.type === "human.reply") return event.text;
  return event.type === "run.finish" ? (event.phrase ?? "") : "";
}

/**
 * Returns the `seq` at which a step is shown. A turn and an approval are shown where they ended.
 * @param {Step} step
 */
function placeOf({ start, end }) {
  const isApproval = start.type === "approval.required" && start.for === "operator";
  const isShownAtEnd = isApproval || start.type === "model.request";
  return (isShownAtEnd && end ? end.seq : start.seq) ?? 0;
}

/**
 * Returns a value that changes whenever a step, or one within it, has come further.
 * @param {Step} step
 * @returns {unknown}
 */
function progressOf({ end, isTransfer, children }) {
  return [end?.seq, isTransfer, children.map(progressOf)];
}

/**
 * Renders a customer's message. One that has neither text nor files was withheld by a guardrail.
 * @param {string} text
 * @param {string[]} fileNames
 */
function renderUserMessage(text, fileNames = []) {
  const isWithheld = !text && fileNames.length === 0;
  const contents = isWithheld ? element("em", "", "Withheld") : text;
  const files = fileNames.map((name) => element("span", "pill", name));
  return element("div", "message user", contents && element("p", "bubble", contents), ...files);
}

/**
 * @param {string} agent
 * @param {Child} contents
 * @param {string | null} [author]
 */
function renderAgentMessage(agent, contents, author) {
  const speaker = element("div", "speaker", agentName(agent), author && ` · ${author}`);
  return element("div", "message", speaker, element("div", "bubble", contents));
}

/**
 * Renders a customer's message that no agent has read yet.
 * @param {QueuedMessage} queued
 */
export function renderQueuedMessage({ text, attachments }) {
  const message = renderUserMessage(text, attachments);
  message.append(element("span", "pill suspended", "No agent has read this yet"));
  return message;
}

/**
 * Renders a reply that the server has not answered yet.
 * @param {CommandBody} reply
 */
export function renderUnsentReply({ text }) {
  const speaker = element("div", "speaker", "Sending…");
  return element("div", "message", speaker, element("div", "bubble", text));
}

/**
 * Renders an event that is neither a message nor a call, or returns null if it has nothing to show.
 * @param {RunEvent} event
 */
function renderRemark(event) {
  switch (event.type) {
    case "handoff.start":
      return renderTransfer(event);
    case "thread.reassigned":
      return renderReassignment(event);
    case "thread.held":
      return remark("", `${event.by} took the thread`);
    case "handoff.refused":
      return remark(
        "bad",
        `The handoff from ${event.from} to ${event.to} was refused: ${event.code}`,
      );
    case "router.audit":
      return remark("", `The router would have chosen ${event.to}; the model decides`);
    case "model.fallback":
      return remark("", `${event.from} failed, so ${event.to} was asked`);
    case "guardrail.blocked":
      return renderBlock(event);
    case "context.trimmed":
      return remark("", "The model rejected the request, so it was asked again with less");
    case "incident.settled":
      return renderSettlement(event);
    default:
      return null;
  }
}

/**
 * Creates the label that says how far a call has come.
 * @param {EventOf<"tool.start" | "tool.end">} firstEvent
 * @param {EventOf<"tool.end"> | undefined} result
 */
function callPill(firstEvent, result) {
  if (!result) return element("span", "pill running", "Under way");

  // A tool may put any code in its own result, so a code counts only where the engine wrote it.
  const hasStarted = firstEvent.type === "tool.start";
  const code = codeOf(result.output);
  if (!hasStarted && code === "duplicate_call") return element("span", "pill", "Not run again");
  if (!result.error) return element("span", "pill completed", "Done");
  if (code === "outcome_unknown") return element("span", "pill suspended", "Outcome unknown");
  if (hasStarted) return element("span", "pill failed", "Failed");
  return element("span", "pill", "Not run");
}

/**
 * Returns the `code` of a call's result, if it has one.
 * @param {unknown} output
 */
function codeOf(output) {
  return output instanceof Object && "code" in output ? output.code : undefined;
}

/** @param {EventOf<"handoff.start">} transfer */
function renderTransfer({ from, to, by, messages, reason }) {
  const chooser = by === "model" ? "" : `, by the ${by}`;
  const details = ` with ${formatCount(messages, "message")}${chooser}`;
  const text = element("span", "", agentName(from), " handed off to ", agentName(to), details);
  return remark("handoff", text, quote(reason));
}

/** @param {EventOf<"thread.reassigned">} reassignment */
function renderReassignment({ from, to }) {
  const text = element("span", "", "Reassigned from ", agentName(from), " to ", agentName(to));
  return remark("handoff", text);
}

/**
 * Renders a delegate's task, and its own steps.
 * @param {EventOf<"delegate.start">} start
 * @param {Step} step
 * @param {Child[]} children
 */
function renderDelegate({ agent, task }, { end }, children) {
  const status = end?.type === "delegate.finish" ? end.status : "running";
  const title = element("span", "", agentName(agent), " was given a task");
  const heading = element("div", "speaker", title, statusPill(status));
  return element("div", "delegate", heading, element("q", "", task), ...children);
}

/**
 * Renders the decision on a call. Until there is one, the call has a card instead.
 * @param {Pending} call
 * @param {Step} step
 */
function renderDecision(call, { end: decision }) {
  if (decision?.type !== "approval.decided") return null;

  const verdict = decision.approve ? "approved" : "denied";
  const author = decision.by ? ` by ${decision.by}` : "";
  const change = decision.arguments ? ", with other arguments" : "";
  const text = element("span", "", `${call.tool} was ${verdict}${author}${change}`);
  return remark(decision.approve ? "good" : "bad", text, quote(decision.reason));
}

/**
 * Renders a question that the customer is asked, with their answer once there is one.
 * @param {EventOf<"approval.required">} call
 * @param {Step} step
 */
function renderQuestion({ agent, question }, { end: decision }) {
  let answer = element("span", "pill", "Waits for the customer");
  if (decision?.type === "approval.decided") {
    const verdict = decision.approve ? "Confirmed" : "Declined";
    const author = decision.by ? ` by ${decision.by}` : "";
    answer = element("span", decision.approve ? "pill completed" : "pill", verdict + author);
  }

  const message = renderAgentMessage(agent, question, "question");
  message.append(answer);
  return message;
}

/** @param {EventOf<"incident.settled">} settlement */
function renderSettlement({ by, note }) {
  const author = by ? ` by ${by}` : "";
  return remark("good", element("span", "", `An incident was settled${author}`), quote(note));
}

/** @param {EventOf<"guardrail.blocked">} block */
function renderBlock({ guardrail, stage, reason }) {
  const text = element("span", "", `The guardrail ${guardrail} blocked the ${stage}`);
  return remark("bad", text, quote(reason));
}

/**
 * Renders the end of a run, unless the step before it already shows why the run stopped.
 * @param {EventOf<"run.finish">} finish
 */
function renderFinish({ status, error }) {
  if (error) return remark("bad", `Failed: ${error.message}; ${error.hint}`);
  if (status === "cancelled" || status === "turn_limit") return remark("", statusPill(status));
  return null;
}

/**
 * Creates a line of small text between the messages.
 * @param {"" | "good" | "bad" | "handoff"} tone
 * @param {Child[]} children
 */
function remark(tone, ...children) {
  return element("p", `remark ${tone}`, ...children);
}

/**
 * Creates a quotation of a reason, if one was given.
 * @param {string | null} reason
 */
function quote(reason) {
  return reason ? element("q", "", reason) : null;
}
