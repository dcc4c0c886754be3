// The team as a graph, from the root on the left, with the latest run's path lit.

import { count, h, tint } from "./dom.js";

const [WIDTH, HEIGHT, ACROSS, DOWN, MARGIN] = [112, 32, 72, 14, 6];
/** More than this cannot be read, so a larger team shows the path and what is near the root. */
const MOST_NODES = 14;

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/**
 * Each agent's distance from the root, the nearest first.
 * @param {AgentInfo[]} team
 */
function depths(team) {
  const byId = new Map(team.map((agent) => [agent.id, agent]));
  const found = new Map([[team[0], 0]]);
  for (const [agent, depth] of found) {
    for (const next of [...agent.handoffs, ...agent.delegates].map(({ to }) => byId.get(to))) {
      if (next && !found.has(next)) found.set(next, depth + 1);
    }
  }
  for (const agent of team) if (!found.has(agent)) found.set(agent, 0);
  return [...found];
}

/** @typedef {{x: number, y: number}} Point */

/**
 * @param {Point} from
 * @param {Point} to
 */
function curve(from, to) {
  const isBack = to.x < from.x;
  const shift = HEIGHT / 2 + (isBack ? 7 : 0);
  const [x1, y1, x2, y2] = [from.x + (isBack ? 0 : WIDTH), from.y + shift, to.x + (to.x > from.x ? 0 : WIDTH), to.y + shift];
  const [pull1, pull2] = [isBack ? -1 : 1, to.x > from.x ? -1 : 1].map((side) => (side * ACROSS) / 2);
  const barb = Math.sign(pull2) * 6;
  return {
    line: `M${x1},${y1} C${x1 + pull1},${y1} ${x2 + pull2},${y2} ${x2 + barb / 3},${y2}`,
    head: `M${x2},${y2} l${barb},-4 v8 z`,
  };
}

/**
 * @param {AgentInfo[]} team
 * @param {[string, string][]} hops
 * @param {string} active
 */
export function showGraph(team, hops, active) {
  const lit = new Set([active, ...hops.flat()]);
  const shown = depths(team).filter(([agent], index) => index < MOST_NODES || lit.has(agent.id));
  const columns = [...Map.groupBy(shown, ([, depth]) => depth).values()];
  const rows = Math.max(...columns.map((column) => column.length));
  /** @type {Map<string, Point>} */
  const places = new Map();
  columns.forEach((column, across) =>
    column.forEach(([agent], down) => {
      const y = (down + (rows - column.length) / 2) * (HEIGHT + DOWN);
      places.set(agent.id, { x: across * (WIDTH + ACROSS), y });
    }),
  );

  const taken = new Set(hops.map((hop) => hop.join(" ")));
  // A reassignment takes a way that is no edge, so those that were taken are drawn too.
  const ways = new Map([...taken].map((way) => [way, "edge"]));
  for (const [{ id, handoffs, delegates }] of shown) {
    for (const { to } of delegates) ways.set(`${id} ${to}`, "edge lent");
    for (const { to } of handoffs) ways.set(`${id} ${to}`, "edge");
  }
  const edges = [...ways].flatMap(([way, kind]) => {
    const [from, to] = way.split(" ").map((id) => places.get(id));
    if (!from || !to || from === to) return [];
    const { line, head } = curve(from, to);
    const attributes = { class: taken.has(way) ? `${kind} lit` : kind, "data-way": way };
    return svg("g", attributes, svg("path", { d: line }), svg("path", { d: head, class: "head" }));
  });
  const nodes = shown.map(([agent]) => showNode(agent, places.get(agent.id), lit.has(agent.id), agent.id === active));

  const [width, height] = [columns.length * (WIDTH + ACROSS) - ACROSS / 2, rows * (HEIGHT + DOWN) - DOWN];
  const viewBox = `${-MARGIN} ${-MARGIN} ${width + 2 * MARGIN} ${height + 2 * MARGIN}`;
  const attributes = { viewBox, width: width + 2 * MARGIN, role: "img", "aria-label": `The team; ${active} is active` };
  const litLast = edges.toSorted((a, b) => Number(a.matches(".lit")) - Number(b.matches(".lit")));
  const rest = team.length - shown.length;
  return h("figure", "card", svg("svg", attributes, ...litLast, ...nodes), rest > 0 && h("p", "muted", `and ${count(rest, "more agent")}`));
}

/**
 * @param {AgentInfo} agent
 * @param {Point | undefined} place
 * @param {boolean} isLit
 * @param {boolean} isActive
 */
function showNode({ id, description, model, human }, place, isLit, isActive) {
  const node = svg(
    "g",
    { class: `node ${isLit ? "lit" : ""} ${isActive ? "active" : ""}`, transform: `translate(${place?.x} ${place?.y})` },
    svg("title", {}, [id, model ?? "a person", description].filter(Boolean).join("\n")),
    svg("rect", { width: WIDTH, height: HEIGHT, rx: human ? HEIGHT / 2 : 7 }),
    svg("text", { x: WIDTH / 2, y: HEIGHT / 2 }, id.length > 14 ? `${id.slice(0, 13)}…` : id),
  );
  return tint(id, node);
}
