// Renders the team as a graph, with the root on the left and the latest run's path highlighted.

import { element, tint } from "./dom.js";
import { formatCount } from "./format.js";

/** @import { Hop } from "./runs.js" */

/** @typedef {{x: number, y: number}} Point */

/**
 * An agent in the graph.
 * @typedef {object} GraphNode
 * @property {AgentInfo} agent
 * @property {number} depth The number of edges between the root and the agent.
 */

/**
 * @typedef {object} Edge
 * @property {string} from
 * @property {string} to
 * @property {boolean} isDelegation
 * @property {boolean} isTaken Whether the highlighted path goes along it.
 */

/**
 * @typedef {object} Layout
 * @property {Map<string, Point>} positions The top left corner of each agent's node.
 * @property {number} width
 * @property {number} height
 */

const NODE_WIDTH = 112;
const NODE_HEIGHT = 32;
const CORNER_RADIUS = 7;
const COLUMN_GAP = 72;
const ROW_GAP = 14;
const MARGIN = 6;

const ARROW_LENGTH = 6;
const ARROW_WIDTH = 8;

/** An edge that points left is drawn this much lower, clear of the one that points right. */
const BACKWARD_EDGE_OFFSET = 7;

const LEFT = -1;
const RIGHT = 1;

/** More nodes cannot be read, so a larger team shows only the path and what is near the root. */
const MAX_NODES = 14;

/** The most characters that fit in a node. */
const MAX_LABEL_LENGTH = 14;

/**
 * @param {AgentInfo[]} team
 * @param {Hop[]} hops The path to highlight.
 * @param {string} activeAgent
 */
export function renderGraph(team, hops, activeAgent) {
  const highlighted = new Set([activeAgent, ...hops.flatMap((hop) => [hop.from, hop.to])]);
  const nodes = nodesByDepth(team).filter(
    (node, index) => index < MAX_NODES || highlighted.has(node.agent.id),
  );
  const layout = layOut(nodes);
  const canvas = renderCanvas(layout, `The team; ${activeAgent} is active`);

  // The edges that were taken are drawn last, so that they lie on top.
  const edges = edgesOf(nodes, hops);
  edges.sort((one, other) => Number(one.isTaken) - Number(other.isTaken));
  for (const edge of edges) {
    const from = layout.positions.get(edge.from);
    const to = layout.positions.get(edge.to);
    if (from && to && edge.from !== edge.to) canvas.append(renderEdge(edge, from, to));
  }

  for (const { agent } of nodes) {
    const node = renderNode(agent, layout);
    node.classList.toggle("lit", highlighted.has(agent.id));
    node.classList.toggle("active", agent.id === activeAgent);
    canvas.append(node);
  }

  const figure = element("figure", "card", canvas);
  const leftOut = team.length - nodes.length;
  if (leftOut > 0)
    figure.append(element("p", "muted", `and ${formatCount(leftOut, "more agent")}`));
  return figure;
}

/**
 * Returns a node for each agent, in order of their distance from the root.
 *
 * Agents that cannot be reached from the root come last, and share the root's column.
 * @param {AgentInfo[]} team
 * @returns {GraphNode[]}
 */
function nodesByDepth(team) {
  const [root, ...others] = team;
  const unvisited = new Map(others.map((agent) => [agent.id, agent]));
  const nodes = [{ agent: root, depth: 0 }];

  // This is a breadth-first search: the loop also visits the nodes that it appends.
  for (const { agent, depth } of nodes) {
    for (const { to } of [...agent.handoffs, ...agent.delegates]) {
      const next = unvisited.get(to);
      if (!next) continue;
      unvisited.delete(to);
      nodes.push({ agent: next, depth: depth + 1 });
    }
  }

  for (const agent of unvisited.values()) nodes.push({ agent, depth: 0 });
  return nodes;
}

/**
 * Places the nodes in one column for each depth, and centres each column vertically.
 * @param {GraphNode[]} nodes
 * @returns {Layout}
 */
function layOut(nodes) {
  const columns = [...Map.groupBy(nodes, (node) => node.depth).values()];
  const rowCount = Math.max(...columns.map((column) => column.length));
  const columnWidth = NODE_WIDTH + COLUMN_GAP;
  const rowHeight = NODE_HEIGHT + ROW_GAP;

  const positions = new Map();
  for (const [columnIndex, column] of columns.entries()) {
    const firstRow = (rowCount - column.length) / 2;
    for (const [rowIndex, { agent }] of column.entries()) {
      const x = columnIndex * columnWidth;
      const y = (firstRow + rowIndex) * rowHeight;
      positions.set(agent.id, { x, y });
    }
  }

  return {
    positions,
    // Half a gap is kept after the last column, for the edges between its nodes.
    width: columns.length * columnWidth - COLUMN_GAP / 2,
    height: rowCount * rowHeight - ROW_GAP,
  };
}

/**
 * Returns one edge for each pair of agents that a handoff, a delegation or a hop connects.
 * @param {GraphNode[]} nodes
 * @param {Hop[]} hops
 */
function edgesOf(nodes, hops) {
  /** @type {Map<string, Edge>} */
  const edges = new Map();

  for (const { agent } of nodes) {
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
 * @param {Layout} layout
 * @param {string} description
 */
function renderCanvas(layout, description) {
  const width = layout.width + 2 * MARGIN;
  const height = layout.height + 2 * MARGIN;
  const viewBox = `${-MARGIN} ${-MARGIN} ${width} ${height}`;
  return svgElement("svg", { viewBox, width, role: "img", "aria-label": description });
}

/**
 * Renders an edge as a curved arrow between the nodes at two positions.
 * @param {Edge} edge
 * @param {Point} from
 * @param {Point} to
 */
function renderEdge(edge, from, to) {
  const isForward = to.x > from.x;
  const isBackward = to.x < from.x;

  // Within one column, an edge both leaves and arrives on the right.
  const startSide = isBackward ? LEFT : RIGHT;
  const endSide = isForward ? LEFT : RIGHT;
  const offset = isBackward ? BACKWARD_EDGE_OFFSET : 0;
  const start = pointOnSide(from, startSide, offset);
  const end = pointOnSide(to, endSide, offset);

  const startControl = `${start.x + (startSide * COLUMN_GAP) / 2},${start.y}`;
  const endControl = `${end.x + (endSide * COLUMN_GAP) / 2},${end.y}`;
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
 * @param {Point} node The node's top left corner.
 * @param {number} side `LEFT` or `RIGHT`.
 * @param {number} offset How far below the middle of that side the point is.
 * @returns {Point}
 */
function pointOnSide(node, side, offset) {
  return {
    x: side === LEFT ? node.x : node.x + NODE_WIDTH,
    y: node.y + NODE_HEIGHT / 2 + offset,
  };
}

/**
 * Renders an agent as a box, which has round ends if the agent is a person.
 * @param {AgentInfo} agent
 * @param {Layout} layout
 */
function renderNode(agent, layout) {
  const { x, y } = layout.positions.get(agent.id) ?? { x: 0, y: 0 };
  const radius = agent.human ? NODE_HEIGHT / 2 : CORNER_RADIUS;

  const tooltip = [agent.id, agent.model ?? "a person"];
  if (agent.description) tooltip.push(agent.description);

  const node = svgElement(
    "g",
    { class: "node", transform: `translate(${x} ${y})` },
    svgElement("title", {}, tooltip.join("\n")),
    svgElement("rect", { width: NODE_WIDTH, height: NODE_HEIGHT, rx: radius }),
    svgElement("text", { x: NODE_WIDTH / 2, y: NODE_HEIGHT / 2 }, shorten(agent.id)),
  );
  tint(node, agent.id);
  return node;
}

/** @param {string} label */
function shorten(label) {
  if (label.length <= MAX_LABEL_LENGTH) return label;
  return `${label.slice(0, MAX_LABEL_LENGTH - 1)}…`;
}

/**
 * Creates an SVG element.
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function svgElement(tag, attributes, ...children) {
  const created = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    created.setAttribute(name, String(value));
  }
  created.append(...children);
  return created;
}
