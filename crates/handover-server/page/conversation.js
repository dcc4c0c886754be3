// Renders the middle pane: what the user and the agents said, and what the agents did.

import { agentName, element, statusPill } from "./dom.js";
import { formatCount, formatValue } from "./format.js";
import { stepsOf } from "./runs.js";

/** @import { Child } from "./dom.js" */
/** @import { Run, Step } from "./runs.js" */

/** The values of `finish` with which a reply stopped before its model was done. */
const CUT_FINISHES = new Set(["length", "error", "cancelled"]);

/** @param {Run} run */
export function renderRun(run) {
  const steps = stepsOf(run).map(renderStep);
  if (!run.isTakenBack) return element("section", "run", ...steps);

  const label = remark("", "Taken back: the user edited a message, or asked for a new answer");
  return element("section", "run taken-back", label, ...steps);
}

/**
 * Renders a user's message. One that has neither text nor files was withheld by a guardrail.
 * @param {string} text
 * @param {string[]} fileNames
 */
export function renderUserMessage(text, fileNames = []) {
  const isWithheld = !text && fileNames.length === 0;
  const bubble = element("p", "bubble", isWithheld ? element("em", "", "Withheld") : text);
  const files = fileNames.map((name) => element("span", "pill", name));
  return element("div", "message user", bubble, ...files);
}

/**
 * Renders an agent's message. Until it has text, it shows that the agent is typing.
 * @param {string} agent
 * @param {string} text
 * @param {string | null} [person] The name of the person who wrote it, for a human agent.
 */
export function renderAgentMessage(agent, text, person) {
  const speaker = element("div", "speaker", agentName(agent));
  if (person) speaker.append(` · ${person}`);

  const bubble = element("p", text ? "bubble" : "bubble typing", text);
  return element("div", "message", speaker, bubble);
}

/**
 * Renders a user's message whose run has not begun.
 * @param {QueuedMessage} queued
 */
export function renderQueuedMessage({ text, attachments }) {
  const message = renderUserMessage(text, attachments);
  message.append(element("span", "pill suspended", "Waits its turn"));
  return message;
}

/**
 * Renders the reason why a run stands still with a tool's result in hand.
 * @param {ErrorBody} error
 */
export function renderStoreOutage(error) {
  return remark("bad", `A tool's result waits for the store: ${error.message}`);
}

/**
 * Renders a step, or returns null if it has nothing to show.
 * @param {Step} step
 * @returns {HTMLElement | null}
 */
function renderStep(step) {
  const event = step.start;
  switch (event.type) {
    case "run.start":
      return renderUserMessage(event.message, event.attachments);
    case "model.request":
      return renderReply(step);
    case "human.reply":
      return renderAgentMessage(event.agent, event.text, event.by);
    case "tool.start":
    case "tool.end":
      return renderCall(event, step);
    case "handoff.start":
      return renderTransfer(event);
    case "thread.reassigned":
      return renderReassignment(event);
    case "handoff.refused":
      return remark(
        "bad",
        `The handoff from ${event.from} to ${event.to} was refused: ${event.code}`,
      );
    case "delegate.start":
      return renderDelegate(event, step);
    case "approval.required":
      return renderDecision(event, step);
    case "guardrail.blocked":
      return renderBlock(event);
    case "context.trimmed":
      return remark("", "The context was too long, so older messages were left out");
    case "incident.settled":
      return renderSettlement(event);
    case "run.finish":
      return renderFinish(event);
    default:
      return null;
  }
}

/**
 * Renders the text of a turn, once the model has answered with any.
 * @param {Step} turn
 */
function renderReply({ start, end }) {
  if (end?.type !== "model.response" || !end.text.trim()) return null;

  const message = renderAgentMessage(start.agent, end.text);
  if (CUT_FINISHES.has(end.finish)) message.append(element("span", "pill suspended", "Cut off"));
  return message;
}

/**
 * Renders a call with its arguments and its result, and then the steps of any delegate.
 * @param {EventOf<"tool.start" | "tool.end">} call
 * @param {Step} step
 */
function renderCall(call, step) {
  // The transfer has a step of its own, which says more.
  if (step.isTransfer) return null;

  const result = step.end?.type === "tool.end" ? step.end : undefined;
  const tool = element("code", "", call.tool);
  const pill = callPill(call, result);
  const summary = element("summary", "", agentName(call.agent), " called ", tool, pill);

  const details = element("details", "call", summary);
  if (call.type === "tool.start") details.append(element("pre", "", formatValue(call.arguments)));
  if (result) details.append(element("pre", "", formatValue(result.output)));

  return element("div", "", details, ...step.children.map(renderStep));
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
 */
function renderDelegate({ agent, task }, { end, children }) {
  const status = end?.type === "delegate.finish" ? end.status : "running";
  const title = element("span", "", agentName(agent), " was given a task");
  const heading = element("div", "speaker", title, statusPill(status));
  return element("div", "delegate", heading, element("q", "", task), ...children.map(renderStep));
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
  const text = element("span", "", `${call.tool} was ${verdict}${author}`);
  return remark(decision.approve ? "good" : "bad", text, quote(decision.reason));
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
