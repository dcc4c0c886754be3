// The middle pane: what was said and done.

import { agentName, button, count, h, pill, pretty } from "./dom.js";
import { steps } from "./story.js";

/** @import { Content } from "./dom.js" */
/** @import { Run, Step } from "./story.js" */

/** @param {Run} run */
export const showRun = (run) => h("section", "run", ...steps(run).map(showStep));

/**
 * @param {string} agent
 * @param {string} text
 * @param {string | null} [person]
 */
export function said(agent, text, person) {
  const speaker = h("div", "speaker", agentName(agent), person && ` · ${person}`);
  return h("div", "message", speaker, h("p", text ? "bubble" : "bubble typing", text));
}

/**
 * @param {string} text
 * @param {string[]} files
 */
export function asked(text, files = []) {
  const bubble = h("p", "bubble", text || (!files.length && h("em", "", "Withheld")));
  return h("div", "message user", bubble, ...files.map((name) => h("span", "pill", name)));
}

/** @type {(tone: string, ...content: Content[]) => HTMLElement} */
const remark = (tone, ...content) => h("p", `remark ${tone}`, ...content);

/** @param {string | null} reason */
const because = (reason) => reason && h("q", "", reason);

/**
 * @param {Step} step
 * @returns {Content}
 */
function showStep({ start: event, end, within, isTransfer }) {
  switch (event.type) {
    case "run.start":
      return asked(event.message, event.attachments);
    case "model.request":
      return end?.type === "model.response" && end.text.trim() && said(event.agent, end.text);
    case "human.reply":
      return said(event.agent, event.text, event.by);
    case "tool.start":
    case "tool.end":
      return !isTransfer && h("div", "", showCall(event, end?.type === "tool.end" ? end : undefined), ...within.map(showStep));
    case "handoff.start": {
      const how = event.by === "model" ? "" : `, by the ${event.by}`;
      const what = h("span", "", agentName(event.from), " handed off to ", agentName(event.to));
      what.append(` with ${count(event.messages, "message")}${how}`);
      return remark("handoff", what, because(event.reason));
    }
    case "thread.reassigned":
      return remark("handoff", h("span", "", "Reassigned from ", agentName(event.from), " to ", agentName(event.to)));
    case "handoff.refused":
      return remark("bad", `The handoff from ${event.from} to ${event.to} was refused: ${event.code}`);
    case "delegate.start": {
      const status = pill(end?.type === "delegate.finish" ? end.status : "running");
      const head = h("div", "speaker", h("span", "", agentName(event.agent), " was given a task"), status);
      return h("div", "delegate", head, h("q", "", event.task), ...within.map(showStep));
    }
    case "approval.required": {
      if (end?.type !== "approval.decided") return null;
      const verdict = `${event.tool} was ${end.approve ? "approved" : "denied"}${end.by ? ` by ${end.by}` : ""}`;
      return remark(end.approve ? "good" : "bad", h("span", "", verdict), because(end.reason));
    }
    case "guardrail.blocked":
      return remark("bad", h("span", "", `The guardrail ${event.guardrail} blocked the ${event.stage}`), because(event.reason));
    case "context.trimmed":
      return remark("", "The context was too long, so older messages were left out");
    case "run.finish":
      if (event.error) return remark("bad", `Failed: ${event.error.message}; ${event.error.hint}`);
      return ["cancelled", "turn_limit"].includes(event.status) && remark("", pill(event.status));
    default:
      return null;
  }
}

/**
 * @param {RunEvent & {tool: string, arguments?: unknown}} call
 * @param {{output: unknown, error: boolean}} [result]
 */
function showCall(call, result) {
  const fault = call.type === "tool.end" ? ["", "not run"] : ["failed", "failed"];
  const [tone, state] = result ? (result.error ? fault : ["completed", "done"]) : ["running", "under way"];
  const summary = h("summary", "", agentName(call.agent), " called ", h("code", "", call.tool), h("span", `pill ${tone}`, state));
  const parts = [call.arguments, result?.output].filter((it) => it !== undefined);
  return h("details", "call", summary, ...parts.map((it) => h("pre", "", pretty(it))));
}

/**
 * @param {Pending} call
 * @param {(approve: boolean, reason: string) => unknown} decide
 */
export function showPending(call, decide) {
  const reason = Object.assign(h("input", ""), { placeholder: "Reason (optional)", ariaLabel: "Reason" });
  const [deny, approve] = [false, true].map((yes) =>
    button(yes ? "Approve" : "Deny", yes ? "primary" : "", () => decide(yes, reason.value)),
  );
  return h(
    "section",
    "card approval",
    h("h3", "", h("code", "", call.tool), " waits for your decision"),
    h("p", "muted", call.reason.replaceAll("`", "")),
    h("pre", "", pretty(call.arguments)),
    h("div", "field", reason, deny, approve),
  );
}
