// The right pane: the team with the thread's path through it, the context, and each run's timeline.

import { byId, describeError } from "./dom.js";
import { formatValue } from "./format.js";
import { renderGraph, scrollToActive } from "./graph.js";
import { showNotice } from "./notice.js";
import { openPrompt } from "./prompt.js";
import { element, setText } from "./shared/dom.js";
import { statusOf } from "./shared/history.js";
import { KeyedList, renderOnChange } from "./shared/list.js";
import { hopsOf } from "./steps.js";
import { describeRouter, openTeam } from "./team.js";
import { renderTimeline } from "./timeline.js";

/** @import { Session } from "./session.js" */
/** @import { Feed } from "./shared/feed.js" */
/** @import { Run } from "./shared/history.js" */

/** The timeline of a run at work is drawn again this often, so that a slow step is seen to grow. */
const TICK_MS = 1000;

export class Details {
  #session;
  #feed;
  #graph = new KeyedList(byId("graph"));
  #routers = new KeyedList(byId("routers"));
  #timelines = new KeyedList(byId("timeline"));
  #lifetime = new AbortController();
  #ticker = setInterval(() => this.#render(), TICK_MS);

  /**
   * @param {Session} session
   * @param {Feed} [feed] The thread to show, if one is open.
   */
  constructor(session, feed) {
    this.#session = session;
    this.#feed = feed;
    if (feed) renderOnChange([feed], () => this.#render(), this.#lifetime.signal);
    this.#render();
  }

  close() {
    clearInterval(this.#ticker);
    this.#lifetime.abort();
  }

  #render() {
    const runs = this.#feed?.history.runs().filter((run) => run.id !== "") ?? [];
    this.#showTeam(runs);

    const context = this.#feed?.summary?.context ?? {};
    byId("context").hidden = Object.keys(context).length === 0;
    setText(byId("context-value"), formatValue(context));

    byId("no-runs").hidden = runs.length > 0;
    this.#timelines.show(runs.toReversed().map((run) => this.#timelineOf(run)));
  }

  /** @param {Run[]} runs */
  #showTeam(runs) {
    const { team } = this.#session;
    // A follow-up message makes no transfer of its own, so the path that led there stays lit.
    const hops = runs.map(hopsOf).findLast((found) => found.length > 0) ?? [];
    const agent = this.#feed?.summary?.agent ?? team.agents[0].id;

    const render = () => {
      const graph = renderGraph(team, hops, agent);
      requestAnimationFrame(() => scrollToActive(graph));
      return graph;
    };
    this.#graph.show([{ key: "graph", state: [team.nodes, hops, agent], render }]);
    byId("show-team").onclick = () => openTeam(team, hops, agent);

    const lines = (team.routers ?? []).map(describeRouter);
    this.#routers.show(lines.map((key) => ({ key, render: () => element("p", "muted", key) })));
  }

  /** @param {Run} run */
  #timelineOf(run) {
    const now = statusOf(run) === "running" ? Date.now() : undefined;
    const state = [run.events.length, run.isTakenBack, now && Math.floor(now / TICK_MS)];
    const render = () => renderTimeline(run, now, (seq) => this.#showPrompt(seq));
    return { key: run.id, state, render };
  }

  /** @param {number} seq */
  async #showPrompt(seq) {
    const id = this.#feed?.id ?? "";
    try {
      await openPrompt(this.#session.api, id, seq);
    } catch (error) {
      showNotice("bad", id, describeError(error));
    }
  }
}
