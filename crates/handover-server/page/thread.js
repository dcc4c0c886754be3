// The thread that is open: loading it, following it, acting on it, and keeping its panes up to date.

import { Refusal, call, events, explain, threadPath } from "./api.js";
import * as composer from "./composer.js";
import { asked, said, showPending, showRun } from "./conversation.js";
import { agentName, button, fill, find, h, part, pill, pretty } from "./dom.js";
import { showGraph } from "./graph.js";
import { inspect } from "./prompt.js";
import * as sidebar from "./sidebar.js";
import { Story, hops } from "./story.js";
import { showTimeline } from "./timeline.js";

/** @import { Run } from "./story.js" */

const FIRST_EVENTS = 500;
const RECONNECT_MS = 1000;
/** The events after which the thread may stand differently. */
const TURNING_POINTS = /^(run\.|human\.|thread\.)/;

const operator = () => find("name", HTMLInputElement).value.trim() || undefined;

export class OpenThread {
  #story = new Story();
  /** @type {Thread | undefined} None until it exists. */
  #standing;
  /** @type {Thread["messages"]} Those that came before any run. */
  #imported = [];
  #eventLimit = FIRST_EVENTS;
  #following = new AbortController();
  #isOpen = true;
  #isPainting = false;
  #latestLook = 0;
  #commands = 0;
  /** Following waits for the last command's stream, or text would come twice. */
  #mustFollowFrom = Infinity;
  /** @type {Set<HTMLElement>} The messages whose runs have not begun. */
  #unsent = new Set();
  /** How the thread stood when that was last painted. */
  #painted = "";
  /** @type {Map<Run, {events: number, chat: Node, timeline: Node}>} */
  #views = new Map();
  /** @type {Map<string, HTMLElement>} */
  #cards = new Map();

  /**
   * @param {string} id
   * @param {AgentInfo[]} team
   * @param {boolean} isNew
   */
  constructor(id, team, isNew) {
    this.id = id;
    this.team = team;
    this.path = threadPath(id);
    composer.attach(this, team);
    part("problem").textContent = "";
    part("earlier").hidden = true;
    part("earlier").onclick = () => this.#attempt(() => this.#load(this.#eventLimit * 4));
    this.#paint();
    if (!isNew) void this.#attempt(() => this.#load(FIRST_EVENTS));
  }

  close() {
    this.#isOpen = false;
    this.#following.abort();
  }

  /** A browser has six connections for a host, so tabs that are out of sight must not keep one each. */
  onVisibilityChange() {
    if (this.#standing && !this.#commands) void this.#follow(this.#story.lastSeq);
  }

  /** @param {string} text */
  send(text) {
    const waiting = asked(text);
    waiting.append(h("span", "pill", "Waits its turn"));
    this.#unsent.add(waiting);
    this.#paint();
    return this.#run("messages", { text, when_busy: "queue" }, () => this.#unsent.delete(waiting) && this.#paint());
  }

  /** @type {(text: string, to?: string) => Promise<boolean>} */
  reply = (text, to) => this.#post("reply", { text, to, by: operator() });

  /** @param {string} agent */
  reassign = (agent) => this.#post("reassign", { agent });

  /** @param {number} limit */
  async #load(limit) {
    /** @type {Thread} */
    const thread = await call(`${this.path}?last=${limit}`);
    if (!this.#isOpen) return;
    [this.#story, this.#standing, this.#eventLimit] = [new Story(), thread, limit];
    for (const event of thread.events) this.#story.add(event);
    const isWhole = thread.events.length < limit;
    this.#imported = isWhole ? thread.messages.filter((message) => message.imported) : [];
    part("earlier").hidden = isWhole;
    this.#paint();
    void this.#follow(this.#story.lastSeq);
  }

  /** @param {number} after */
  async #follow(after) {
    this.#following.abort();
    const { signal } = (this.#following = new AbortController());
    while (this.#isOpen && !signal.aborted && !document.hidden) {
      try {
        for await (const event of events(`${this.path}/events?after=${after}`, { signal })) {
          after = event.seq ?? after;
          this.#hear(event);
        }
      } catch (error) {
        if (error instanceof Refusal && ["unknown_thread", "unauthorized"].includes(error.code)) return this.#complain(error);
      }
      await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
    }
  }

  /** @param {RunEvent} event */
  #hear(event) {
    if (this.#story.add(event) && !event.child && TURNING_POINTS.test(event.type)) this.#look().catch(() => {});
    if (this.#isPainting) return;
    this.#isPainting = true;
    requestAnimationFrame(() => this.#paint());
  }

  async #look() {
    const look = ++this.#latestLook;
    const standing = await call(`${this.path}?last=0`);
    if (look !== this.#latestLook) return;
    this.#standing = standing;
    this.#paint();
    await sidebar.refresh();
  }

  /**
   * A command's own stream has its text as it comes, whichever replica follows the thread.
   * @param {string} command
   * @param {object} body
   * @param {() => unknown} [onceTaken] Called when the run begins, or is refused.
   */
  async #run(command, body, onceTaken) {
    let hasBegun = false;
    const before = this.#story.lastSeq;
    this.#commands += 1;
    await this.#attempt(async () => {
      for await (const event of events(`${this.path}/${command}`, { body })) {
        if (!hasBegun && this.#isOpen) history.replaceState(null, "", `#${new URLSearchParams({ thread: this.id })}`);
        if (!hasBegun) this.#following.abort();
        hasBegun = true;
        this.#hear(event);
        onceTaken?.();
      }
    });
    onceTaken?.();
    this.#commands -= 1;
    this.#mustFollowFrom = Math.min(this.#mustFollowFrom, hasBegun ? before : Infinity);
    if (!this.#commands && this.#mustFollowFrom < Infinity) {
      void this.#follow(this.#mustFollowFrom);
      this.#mustFollowFrom = Infinity;
    }
    return hasBegun;
  }

  /** @type {(command: string, body: object) => Promise<boolean>} */
  #post = (command, body) => this.#attempt(() => call(`${this.path}/${command}`, { body }));

  /** @param {() => Promise<unknown>} work */
  async #attempt(work) {
    part("problem").textContent = "";
    return work().then(
      () => true,
      (error) => (this.#complain(error), false),
    );
  }

  /** @param {unknown} error */
  #complain(error) {
    if (this.#isOpen) part("problem").textContent = explain(error);
  }

  #paint() {
    this.#isPainting = false;
    if (!this.#isOpen) return;
    const scroller = part("scroller");
    const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80 || !this.#views.size;
    const { draft } = this.#story;
    fill(part("draft"), draft && said(draft.agent, draft.text), ...this.#unsent);
    this.#paintRuns();
    this.#paintStanding();
    if (isAtEnd) scroller.scrollTop = scroller.scrollHeight;
  }

  #paintRuns() {
    const runs = [...this.#story.runs.values()];
    if (runs.length && runs.every((run) => this.#views.get(run)?.events === run.events.length)) return;
    /** @param {number} seq */
    const open = (seq) => this.#attempt(() => inspect(this.id, seq));
    /** @param {Run} run */
    const view = (run) => {
      const [known, events] = [this.#views.get(run), run.events.length];
      return known?.events === events ? known : { events, chat: showRun(run), timeline: showTimeline(run, open) };
    };
    this.#views = new Map(runs.map((run) => [run, view(run)]));
    const views = [...this.#views.values()];
    const imported = this.#imported.map(({ role, text }) => (role === "user" ? asked(text) : said(role, text)));
    const welcome = h("div", "welcome", h("h3", "", "Talk to the team"), "Your message goes to ", agentName(this.team[0].id), ".");
    fill(part("conversation"), ...imported, ...views.map((it) => it.chat), !views.length && !imported.length && welcome);
    const timelines = views.map((it) => it.timeline).toReversed();
    fill(part("timeline"), ...timelines, !views.length && h("p", "muted", "Each run's steps appear here."));
  }

  #paintStanding() {
    const { status = null, agent, pending = [], context = {} } = this.#standing ?? {};
    const runs = [...this.#story.runs.values()];
    const run = runs.at(-1);
    const acting = status === "running" ? run?.events.findLast((event) => !event.child)?.agent : agent;
    const active = acting ?? this.team[0].id;
    // A follow-up has no handoff of its own, so the way that led here stays lit.
    const moving = runs.findLast((it) => hops(it).length);
    const path = moving ? hops(moving) : [];
    const state = JSON.stringify([status, active, pending, path, context, !this.#standing]);
    if (state === this.#painted) return;
    this.#painted = state;

    part("title").textContent = this.#standing || run ? this.id : "New chat";
    fill(part("standing"), this.#standing && pill(status), this.#standing && agentName(active));
    fill(part("actions"), ...(this.#standing ? this.#actions(status) : []));
    fill(part("graph"), showGraph(this.team, path, active));
    fill(part("context"), ...(Object.keys(context).length ? [h("h2", "", "Context"), h("pre", "", pretty(context))] : []));
    // A card is kept, with any reason that is being typed into it.
    this.#cards = new Map(pending.map((it) => [it.id, this.#cards.get(it.id) ?? this.#card(it)]));
    fill(part("pending"), pending.length > 1 && h("p", "remark", `${pending.length} calls wait`), ...this.#cards.values());
    composer.setPerson(status === "with_human" ? active : undefined);
    sidebar.select(this.id);
  }

  /** @param {Pending} pending */
  #card(pending) {
    const card = showPending(pending, async (approve, reason) => {
      card.inert = true;
      card.inert = await this.#run("decisions", { approve, calls: [pending.id], reason: reason || undefined, by: operator() });
    });
    return card;
  }

  /** @param {string | null} status */
  #actions(status) {
    const people = status === "with_human" ? [] : this.team.filter((agent) => agent.human);
    /** @param {AgentInfo} person */
    const takeOver = ({ id }) =>
      button(people.length > 1 ? `Take over as ${id}` : "Take over", "", async () => {
        if (status === "suspended" && !confirm("Taking over denies the calls that wait for approval. Go on?")) return;
        if (status === "running") await this.#post("cancel", {});
        if (await this.reassign(id)) composer.focus();
      });
    const remove = async () => {
      if (!confirm(`Delete the thread ${this.id} for good?`)) return;
      if (await this.#attempt(() => call(this.path, { method: "DELETE" }))) location.hash = "";
    };
    return [
      status === "running" && button("Stop", "", () => this.#post("cancel", {})),
      status === "failed" && button("Resume", "", () => this.#run("resume", {})),
      ...people.map(takeOver),
      button("Delete", "quiet", remove),
    ];
  }
}
