// Sorts a thread's events into runs. Nothing here touches the page.

/**
 * @typedef {object} Run
 * @property {string} id
 * @property {RunEvent[]} events Its stored events, in the order of the thread's log.
 * @property {boolean} isTakenBack Whether the user has replaced its message, or an earlier one.
 */

/** The events that can come between a model's request and its reply. */
const WITHIN_A_TURN = new Set(["model.fallback", "guardrail.usage"]);

/** The events that the page has received for one thread. */
export class RunHistory {
  /** @type {Map<string, Run>} */
  #runs = new Map();
  /** @type {Set<number>} */
  #knownSeqs = new Set();
  /** @type {Set<string>} */
  #joinedIds = new Set();
  /** The `seq` of the latest event. */
  lastSeq = 0;
  /**
   * The reply that is being streamed, if one is.
   * @type {{requestSeq: number, agent: string, text: string} | null}
   */
  draft = null;
  /**
   * Why a tool's result cannot be stored, for as long as the run waits for the store.
   * @type {ErrorBody | null}
   */
  storeError = null;

  /** Returns the runs, of which the oldest comes first. */
  runs() {
    const runs = [...this.#runs.values()];
    return runs.sort((one, other) => (one.events[0].seq ?? 0) - (other.events[0].seq ?? 0));
  }

  /** @param {string} id */
  hasRun(id) {
    return this.#runs.has(id);
  }

  /**
   * Returns whether the user's message with this id has begun a run, or joined one.
   * @param {string} id
   */
  hasMessage(id) {
    return this.hasRun(id) || this.#joinedIds.has(id);
  }

  /**
   * Takes all the text that one stream has had of a reply. The stream that is furthest on wins.
   * @param {number} requestSeq
   * @param {string} text
   */
  extendDraft(requestSeq, text) {
    const { draft } = this;
    if (draft?.requestSeq === requestSeq && text.length > draft.text.length) draft.text = text;
  }

  /**
   * Adds an event, and returns whether it is a stored event that was not known yet.
   *
   * Streams overlap, so an event may come twice, or after a later one.
   * @param {RunEvent} event
   */
  add(event) {
    if (event.type === "store.waiting") this.storeError = event.error;

    const { seq } = event;
    if (seq === undefined || this.#knownSeqs.has(seq)) return false;
    this.#knownSeqs.add(seq);

    const { events } = this.#runWithId(event.run);
    const previousIndex = events.findLastIndex((other) => (other.seq ?? 0) < seq);
    events.splice(previousIndex + 1, 0, event);
    if (event.type === "message.joined") this.#joinedIds.add(event.id);
    if (event.type === "thread.rewound") this.#takeBack(event.from_run, event.run);

    if (seq > this.lastSeq) {
      this.lastSeq = seq;
      this.storeError = null;
      const startsReply = event.type === "model.request" && !event.child;
      if (!WITHIN_A_TURN.has(event.type)) {
        this.draft = startsReply ? { requestSeq: seq, agent: event.agent, text: "" } : null;
      }
    }
    return true;
  }

  /**
   * Marks two runs, and those between them, as taken back.
   * @param {string} firstId
   * @param {string} lastId
   */
  #takeBack(firstId, lastId) {
    // If the first run is not loaded, it is older than all that are.
    let hasReachedFirst = !this.hasRun(firstId);
    for (const run of this.runs()) {
      if (run.id === firstId) hasReachedFirst = true;
      if (hasReachedFirst) run.isTakenBack = true;
      if (run.id === lastId) return;
    }
  }

  /**
   * Returns the run with this id, and adds it if it is new.
   * @param {string} id
   */
  #runWithId(id) {
    let run = this.#runs.get(id);
    if (!run) {
      run = { id, events: [], isTakenBack: false };
      this.#runs.set(id, run);
    }
    return run;
  }
}

/**
 * Returns the status with which a run last stopped, or "running" if it has gone on since.
 * @param {Run} run
 */
export function statusOf(run) {
  const last = run.events.findLast((event) => event.type.startsWith("run.") && !event.child);
  // People may write to a thread before its first run, and those events have a run with no id.
  if (run.id === "") return "completed";
  return last?.type === "run.finish" ? last.status : "running";
}
