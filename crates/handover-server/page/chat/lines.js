// Picks from a thread's events what its customer is to see. Nothing here touches the page.

import { statusOf } from "../shared/history.js";

/** @import { Feed } from "../shared/feed.js" */
/** @import { Run } from "../shared/history.js" */

/**
 * One thing in the conversation.
 * @typedef {{key: string} & (
 *   | {kind: "you", text: string, files: string[]}
 *   | {kind: "assistant" | "person" | "phrase", text: string}
 *   | {kind: "question", text: string, call: string, isConfirmed?: boolean}
 *   | {kind: "shown", tool: string, arguments: unknown, result: unknown}
 * )} Line
 */

/**
 * @param {Feed} feed
 * @returns {Line[]}
 */
export function linesOf(feed) {
  const runs = feed.history.runs().filter((run) => !run.isTakenBack);
  return [...feed.importedMessages.map(importedLine), ...runs.flatMap(linesOfRun)];
}

/**
 * @param {Thread["messages"][number]} message
 * @param {number} index
 * @returns {Line}
 */
function importedLine({ role, text }, index) {
  const key = `imported-${index}`;
  return role === "user" ? { key, kind: "you", text, files: [] } : { key, kind: "assistant", text };
}

/** @param {Run} run */
function linesOfRun(run) {
  const lines = [];
  for (const event of run.events) {
    const line = lineOf(event, run);
    if (line) lines.push(line);
  }

  // What a model wrote in a run that was then blocked is withdrawn.
  if (statusOf(run) === "blocked") return lines.filter((line) => line.kind !== "assistant");
  return lines;
}

/**
 * @param {RunEvent} event
 * @param {Run} run
 * @returns {Line | undefined}
 */
function lineOf(event, run) {
  const key = String(event.seq);
  switch (event.type) {
    case "run.start":
    case "message.joined":
      // A message that a guardrail blocked is not stored.
      if (!event.message && event.attachments.length === 0) return undefined;
      return { key, kind: "you", text: event.message, files: event.attachments };
    case "model.response":
      if (!event.text.trim() || event.finish === "refusal") return undefined;
      return { key, kind: "assistant", text: event.text };
    case "human.reply":
      return { key, kind: "person", text: event.text };
    case "run.finish":
      return event.phrase ? { key, kind: "phrase", text: event.phrase } : undefined;
    case "approval.required":
      return event.for === "user" ? questionLine(event, run) : undefined;
    case "tool.end":
      return event.show && !event.error ? shownLine(event, run) : undefined;
    default:
      return undefined;
  }
}

/**
 * @param {EventOf<"approval.required">} asked
 * @param {Run} run
 * @returns {Line}
 */
function questionLine({ seq, id, question }, run) {
  const decisions = run.events.filter((event) => event.type === "approval.decided");
  const isConfirmed = decisions.find((decision) => decision.id === id)?.approve;
  return { key: String(seq), kind: "question", text: question ?? "", call: id, isConfirmed };
}

/**
 * @param {EventOf<"tool.end">} end
 * @param {Run} run
 * @returns {Line}
 */
function shownLine({ seq = 0, id, tool, output, child }, run) {
  const starts = run.events.filter((event) => event.type === "tool.start");
  const start = starts.findLast(
    (event) => event.id === id && event.child?.id === child?.id && (event.seq ?? 0) < seq,
  );
  return { key: String(seq), kind: "shown", tool, arguments: start?.arguments, result: output };
}
