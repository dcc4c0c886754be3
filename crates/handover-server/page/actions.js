// The buttons above the conversation, with the warnings that some of them need.

import { commandButton } from "./guard.js";
import { callsUnderWay } from "./steps.js";

/** @import { Item } from "./shared/list.js" */
/** @import { OpenThread } from "./thread.js" */

/**
 * Returns a button for each thing that an operator can do to the thread as it stands.
 * @param {OpenThread} thread
 * @param {Thread} summary
 */
export function actionsOf(thread, { status, holder, agent: activeAgent }) {
  const actions = [];
  if (status === "running") actions.push(action("Stop", "", () => stop(thread)));
  if (status === "failed") actions.push(action("Resume", "", () => thread.resume()));

  if (status !== "with_human") {
    const humanAgents = thread.session.team.agents.filter((agent) => agent.human);
    for (const { id } of humanAgents) {
      const label = humanAgents.length > 1 ? `Take over as ${id}` : "Take over";
      actions.push(action(label, "", () => takeOver(thread, id)));
    }
  } else if (activeAgent && holder !== thread.session.name()) {
    const label = holder ? `Take over from ${holder}` : "Take over";
    actions.push(action(label, "", () => takeOver(thread, activeAgent), activeAgent));
  }

  actions.push(action("Delete", "quiet", () => deleteForGood(thread)));
  return actions;
}

/**
 * @param {string} label
 * @param {string} classes
 * @param {() => Promise<boolean>} send
 * @param {string} [state] What `send` depends on, besides the label.
 * @returns {Item}
 */
function action(label, classes, send, state) {
  return { key: label, state, render: () => commandButton(label, classes, send) };
}

/** @param {OpenThread} thread */
async function stop(thread) {
  const warning = warningOfCalls(thread);
  if (warning && !confirm(`${warning} Stop all the same?`)) return false;
  return thread.cancel();
}

/**
 * @param {OpenThread} thread
 * @param {string} agent
 */
async function takeOver(thread, agent) {
  const warning = warningOfTakingOver(thread);
  if (warning && !confirm(`${warning} Take over all the same?`)) return false;

  const wasAccepted = await thread.takeOver(agent);
  if (wasAccepted) thread.focus();
  return wasAccepted;
}

/** @param {OpenThread} thread */
function warningOfTakingOver(thread) {
  const status = thread.shown()?.status;
  if (status === "suspended") return "The calls that wait for a decision will be denied.";
  if (status !== "running") return undefined;

  // A tool may start between this warning and the command.
  const anyCall = "The run will be stopped, and any call that is under way has an unknown outcome.";
  return warningOfCalls(thread) ?? anyCall;
}

/** @param {OpenThread} thread */
function warningOfCalls(thread) {
  const run = thread.feed.history.runs().at(-1);
  const tools = run ? callsUnderWay(run) : [];
  if (tools.length === 0) return undefined;
  return `A call is under way: ${tools.join(", ")}. Its outcome will be unknown.`;
}

/** @param {OpenThread} thread */
async function deleteForGood(thread) {
  return confirm(`Delete the thread ${thread.id} for good?`) && thread.delete();
}
