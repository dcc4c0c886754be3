// A thread's events, sorted into runs and steps. Nothing here touches the page.

/**
 * @typedef {object} Step Something that happened, with its end if it takes time.
 * @property {RunEvent} start
 * @property {RunEvent} [end]
 * @property {Step[]} within Of a call, its delegate; of a delegate, its steps.
 * @property {boolean} [isTransfer] It is the call that the next handoff came of.
 */

/** @typedef {{id: string, events: RunEvent[]}} Run */

export class Story {
  /** @type {Map<string, Run>} */
  runs = new Map();
  /** @type {{agent: string, text: string} | null} The reply under way. */
  draft = null;
  lastSeq = 0;
  /** @type {Set<number>} */
  #seen = new Set();

  /**
   * Streams overlap, so an event may come twice or late. Returns whether it is new.
   * @param {RunEvent} event
   */
  add(event) {
    if (event.type === "text.delta" && this.draft) this.draft.text += event.text;
    const { seq } = event;
    if (seq === undefined || this.#seen.has(seq)) return false;
    this.#seen.add(seq);
    const run = this.runs.get(event.run) ?? { id: event.run, events: [] };
    this.runs.set(run.id, run);
    run.events.splice(run.events.findLastIndex((earlier) => (earlier.seq ?? 0) < seq) + 1, 0, event);
    if (seq > this.lastSeq) {
      this.lastSeq = seq;
      this.draft = event.type === "model.request" && !event.child ? { agent: event.agent, text: "" } : null;
    }
    return true;
  }
}

/**
 * What ties the start of a step to its end.
 * @param {RunEvent} event
 */
function tie(event) {
  const lane = event.child?.id ?? "";
  if (event.type === "tool.start" || event.type === "tool.end") return `${lane} tool ${event.id}`;
  if (event.type === "approval.required" || event.type === "approval.decided") return event.id;
  return `${lane} ${event.type.split(".")[0]}`;
}

/**
 * A run's steps, with each delegate's under it.
 * @param {Run} run
 */
export function steps(run) {
  /** @type {Step[]} */
  const top = [];
  /** @type {Map<string, Step>} */
  const begun = new Map();
  /** @param {string | undefined} child */
  const lane = (child) => (child && begun.get(`${child} delegate`)?.within) || top;

  for (const event of run.events) {
    if (event.type === "handoff.start") {
      const result = JSON.stringify({ transferred_to: event.to });
      const call = lane(event.child?.id).findLast(({ end }) => end?.type === "tool.end" && JSON.stringify(end.output) === result);
      if (call) call.isTransfer = true;
    }
    const earlier = begun.get(tie(event));
    if (earlier && ["model.response", "tool.end", "approval.decided", "delegate.finish"].includes(event.type)) {
      earlier.end = event;
      if (event.type === "tool.end") begun.delete(tie(event));
    } else if (!(earlier && event.type === "tool.start")) {
      const step = { start: event, end: event.type === "tool.end" ? event : undefined, within: [] };
      const call = event.type === "delegate.start" && begun.get(`${event.child?.within ?? ""} tool ${event.child?.call}`);
      (call ? call.within : lane(event.child?.id)).push(step);
      if (!step.end) begun.set(tie(event), step);
    }
  }
  return top;
}

/**
 * How a run last stopped, unless it is at work.
 * @param {Run} run
 */
export function ending(run) {
  const last = run.events.findLast((event) => event.type.startsWith("run.") && !event.child);
  return last?.type === "run.finish" ? last : undefined;
}

/**
 * The ways that a run has taken, as pairs of agents.
 * @param {Run} run
 * @returns {[string, string][]}
 */
export function hops(run) {
  return run.events.flatMap((event) => {
    if (event.type === "handoff.start" || event.type === "thread.reassigned") return [[event.from, event.to]];
    return event.type === "delegate.start" && event.child ? [[event.child.parent, event.agent]] : [];
  });
}
