// Renders the team as a graph, with the root on the left and the latest run's path highlighted.
// The server says where each agent goes.

import { tint } from "./dom.js";
import { element, svgElement } from "./shared/dom.js";

/** @import { Hop } from "./steps.js" */

/** @typedef {{x: number, y: number}} Point */

/**
 * @typedef {object} Edge
 * @property {string} from
 * @property {string} to
 * @property {boolean} isDelegation
 * @property {boolean} isTaken Whether the highlighted path goes along it.
 */

const CORNER_RADIUS = 7;
const MARGIN = 4;

/** How far an edge goes on in the direction in which it leaves or reaches a node. */
const CURVE_REACH = 30;

const ARROW_LENGTH = 6;
const ARROW_WIDTH = 8;

/** An edge that points left is drawn this much lower, clear of the one that points right. */
const BACKWARD_EDGE_OFFSET = 7;

const LEFT = -1;
const RIGHT = 1;

/** With more edges than this, only those that lead on from the root or that matter now are drawn. */
const MAX_EDGES = 16;

/**
 * Renders the team at the size at which its labels can be read, in a box that scrolls.
 * @param {Team} team
 * @param {Hop[]} hops The path to highlight.
 * @param {string} activeAgent
 */
export function renderGraph({ agents, nodes }, hops, activeAgent) {
  const highlighted = new Set([activeAgent, ...hops.flatMap((hop) => [hop.from, hop.to])]);
  const nodesById = new Map(nodes.map((node) => [node.id, node]));
  const canvas = renderCanvas(nodes, `The team; ${activeAgent} is active`);

  // The edges that were taken are drawn last, so that they lie on top.
  const edges = edgesOf(agents, hops);
  edges.sort((one, other) => Number(one.isTaken) - Number(other.isTaken));
  for (const edge of edges) {
    const from = nodesById.get(edge.from);
    const to = nodesById.get(edge.to);
    if (!from || !to || from === to) continue;

    const matters = to.depth > from.depth || edge.isTaken || edge.from === activeAgent;
    if (matters || edges.length <= MAX_EDGES) canvas.append(renderEdge(edge, from, to));
  }

  for (const agent of agents) {
    const place = nodesById.get(agent.id);
    if (!place) continue;
    const node = renderNode(agent, place);
    node.classList.toggle("lit", highlighted.has(agent.id));
    node.classList.toggle("active", agent.id === activeAgent);
    canvas.append(node);
  }

  const figure = element("figure", "card graph", canvas);
  figure.tabIndex = 0;
  return figure;
}

/**
 * Scrolls a graph that is larger than its box to the active agent.
 * @param {HTMLElement} figure
 */
export function scrollToActive(figure) {
  const node = figure.querySelector(".active")?.getBoundingClientRect();
  if (!node) return;

  const box = figure.getBoundingClientRect();
  const left = Math.max(0, node.right + 2 * CORNER_RADIUS - box.right);
  figure.scrollBy(left, node.top - box.top - (box.height - node.height) / 2);
}

/**
 * Returns one edge for each pair of agents that a handoff, a delegation or a hop connects.
 * @param {AgentInfo[]} agents
 * @param {Hop[]} hops
 */
function edgesOf(agents, hops) {
  /** @type {Map<string, Edge>} */
  const edges = new Map();

  for (const agent of agents) {
    for (const { to } of agent.delegates) {
      const edge = { from: agent.id, to, isDelegation: true, isTaken: false };
      edges.set(edgeKey(edge), edge);
    }
    for (const { to } of agent.handoffs) {
      const edge = { from: agent.id, to, isDelegation: false, isTaken: false };
      edges.set(edgeKey(edge), edge);
    }
  }

  // A reassignment needs no handoff, so a hop may add an edge that the team does not have.
  for (const hop of hops) {
    const isDelegation = edges.get(edgeKey(hop))?.isDelegation ?? false;
    edges.set(edgeKey(hop), { ...hop, isDelegation, isTaken: true });
  }
  return [...edges.values()];
}

/** @param {Hop} edge */
function edgeKey({ from, to }) {
  return `${from} ${to}`;
}

/**
 * Creates the empty image that the nodes and edges are drawn in.
 * @param {GraphNode[]} nodes
 * @param {string} description
 */
export function renderCanvas(nodes, description) {
  // There is room after the last column, for the edges between its nodes.
  const width = Math.max(...nodes.map((node) => node.left + node.width)) + CURVE_REACH;
  const height = Math.max(...nodes.map((node) => node.top + node.height)) + 2 * MARGIN;
  const viewBox = `${-MARGIN} ${-MARGIN} ${width} ${height}`;
  return svgElement("svg", { viewBox, width, height, role: "img", "aria-label": description });
}

/**
 * Renders an edge as a curved arrow between two nodes.
 * @param {Edge} edge
 * @param {GraphNode} from
 * @param {GraphNode} to
 * @param {number} reach How far the curve goes on straight at each of its ends.
 */
export function renderEdge(edge, from, to, reach = CURVE_REACH) {
  const isForward = to.depth > from.depth;
  const isBackward = to.depth < from.depth;

  // Within one column, an edge both leaves and arrives on the right.
  const startSide = isBackward ? LEFT : RIGHT;
  const endSide = isForward ? LEFT : RIGHT;
  const offset = isBackward ? BACKWARD_EDGE_OFFSET : 0;
  const start = pointOnSide(from, startSide, offset);
  const end = pointOnSide(to, endSide, offset);

  const startControl = `${start.x + startSide * reach},${start.y}`;
  const endControl = `${end.x + endSide * reach},${end.y}`;
  // The line stops inside the arrow's head, so that the tip stays sharp.
  const lineEnd = `${end.x + (endSide * ARROW_LENGTH) / 3},${end.y}`;
  const line = `M${start.x},${start.y} C${startControl} ${endControl} ${lineEnd}`;

  const headCorner = `${end.x + endSide * ARROW_LENGTH},${end.y - ARROW_WIDTH / 2}`;
  const head = `M${end.x},${end.y} L${headCorner} v${ARROW_WIDTH} z`;

  const arrow = svgElement(
    "g",
    { class: "edge", "data-way": edgeKey(edge) },
    svgElement("path", { d: line }),
    svgElement("path", { d: head, class: "head" }),
  );
  arrow.classList.toggle("lent", edge.isDelegation);
  arrow.classList.toggle("lit", edge.isTaken);
  return arrow;
}

/**
 * Returns a point on the left or the right side of a node.
 * @param {GraphNode} node
 * @param {number} side `LEFT` or `RIGHT`.
 * @param {number} offset How far below the middle of that side the point is.
 * @returns {Point}
 */
function pointOnSide(node, side, offset) {
  return {
    x: side === LEFT ? node.left : node.left + node.width,
    y: node.top + node.height / 2 + offset,
  };
}

/**
 * Renders an agent as a box, which has round ends if the agent is a person.
 * @param {AgentInfo} agent
 * @param {GraphNode} place
 */
export function renderNode(agent, { left, top, width, height }) {
  const radius = agent.human ? height / 2 : CORNER_RADIUS;

  const tooltip = [agent.id, agent.model ?? "a person"];
  if (agent.description) tooltip.push(agent.description);

  const node = svgElement(
    "g",
    { class: "node", transform: `translate(${left} ${top})` },
    svgElement("title", {}, tooltip.join("\n")),
    svgElement("rect", { width, height, rx: radius }),
    svgElement("text", { x: width / 2, y: height / 2 }, agent.id),
  );
  tint(node, agent.id);
  return node;
}
