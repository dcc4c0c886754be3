// Sorts a run's events into steps. Nothing here touches the page.

/** @import { Run } from "./shared/history.js" */

/**
 * Something that happened in a run, such as a turn or a call.
 * @typedef {object} Step
 * @property {RunEvent} start
 * @property {RunEvent} [end] The event that ended it, if it takes time and is over.
 * @property {Step[]} children For a call, its delegate. For a delegate, its own steps.
 * @property {boolean} [isTransfer] Whether it is a call that made a transfer.
 */

/**
 * One move from an agent to another, by a transfer, a reassignment or a delegation.
 * @typedef {{from: string, to: string}} Hop
 */

/** The types of the events that end a step which an earlier event started. */
const ENDING_TYPES = new Set(["model.response", "tool.end", "approval.decided", "delegate.finish"]);

/**
 * Returns a run's steps. Those of a delegate are nested under the call that gave it its task.
 * @param {Run} run
 */
export function stepsOf(run) {
  const tree = new StepTree();
  for (const event of run.events) tree.add(event);
  return tree.roots;
}

/** Pairs the events that start and end each step, and nests the steps of delegates. */
class StepTree {
  /**
   * The steps of the run itself.
   * @type {Step[]}
   */
  roots = [];
  /**
   * The steps that have started, by their `stepKey`.
   * @type {Map<string, Step>}
   */
  #started = new Map();

  /** @param {RunEvent} event */
  add(event) {
    if (event.type === "handoff.start") this.#markTransfer(event);

    const key = stepKey(event);
    const started = this.#started.get(key);

    if (started && ENDING_TYPES.has(event.type)) {
      started.end = event;
      // A model may give a later call the same id.
      if (event.type === "tool.end") this.#started.delete(key);
      return;
    }
    // A call that is tried again after a pause or a crash is still the same step.
    if (started && event.type === "tool.start") return;

    /** @type {Step} */
    const step = { start: event, children: [] };
    this.#listFor(event).push(step);

    // A call that was never run has only its end.
    if (event.type === "tool.end") {
      step.end = event;
    } else {
      this.#started.set(key, step);
    }
  }

  /**
   * Returns the list that a step belongs in, given the event that starts it.
   * @param {RunEvent} event
   */
  #listFor({ type, child }) {
    if (!child) return this.roots;

    if (type === "delegate.start") {
      const call = this.#started.get(callKey(child.within, child.call));
      if (call) return call.children;
    }
    const delegate = this.#started.get(categoryKey(child.id, "delegate"));
    return delegate?.children ?? this.roots;
  }

  /**
   * Marks the call that made a transfer. It is known by its result, which names the receiver.
   * @param {EventOf<"handoff.start">} transfer
   */
  #markTransfer(transfer) {
    const result = JSON.stringify({ transferred_to: transfer.to });
    const call = this.#listFor(transfer).findLast(
      ({ end }) => end?.type === "tool.end" && JSON.stringify(end.output) === result,
    );
    if (call) call.isTransfer = true;
  }
}

/**
 * Returns a key that is the same for the event that starts a step and the one that ends it.
 * @param {RunEvent} event
 */
function stepKey(event) {
  switch (event.type) {
    case "tool.start":
    case "tool.end":
      return callKey(event.child?.id, event.id);
    case "approval.required":
    case "approval.decided":
      return event.id;
    case "model.fallback":
      return categoryKey(event.child?.id, "fallback");
    default: {
      const [category] = event.type.split(".");
      return categoryKey(event.child?.id, category);
    }
  }
}

/**
 * Returns the key of a call.
 * @param {string | undefined} childId The delegate's thread on which it was made, if any.
 * @param {string} callId
 */
function callKey(childId, callId) {
  return categoryKey(childId, `tool ${callId}`);
}

/**
 * Returns the key of a step of which a thread has only one at a time, such as "model".
 * @param {string | undefined} childId The delegate's thread on which it happens, if any.
 * @param {string} category
 */
function categoryKey(childId, category) {
  return `${childId ?? ""} ${category}`;
}

/**
 * Returns the names of the tools that a run has started, and that have no result yet.
 * @param {Run} run
 */
export function callsUnderWay(run) {
  const tools = [];
  const steps = stepsOf(run);
  // The loop also visits the steps that it appends.
  for (const { start, end, children } of steps) {
    if (start.type === "tool.start" && !end && children.length === 0) tools.push(start.tool);
    steps.push(...children);
  }
  return tools;
}

/**
 * Returns the moves that a run has made between agents.
 * @param {Run} run
 */
export function hopsOf(run) {
  /** @type {Hop[]} */
  const hops = [];
  for (const event of run.events) {
    if (event.type === "handoff.start" || event.type === "thread.reassigned") {
      hops.push({ from: event.from, to: event.to });
    } else if (event.type === "delegate.start" && event.child) {
      hops.push({ from: event.child.parent, to: event.agent });
    }
  }
  return hops;
}
