// Renders the flow of handoffs on the picture of the team, with a wider arrow for more of them.

import { agentName } from "../dom.js";
import { renderCanvas, renderEdge, renderNode } from "../graph.js";
import { element, svgElement } from "../shared/dom.js";
import { formatNumber, renderPart, renderTable } from "./figures.js";

// These are pixels.
const EXTRA_COLUMN_GAP = 90;
const CURVE_REACH = 90;
const ROOM_AFTER_LAST_COLUMN = 50;
const LABEL_GAP = 8;
const THINNEST = 1;
const THICKEST = 6;

/** Of more flows than this, only the commonest are drawn. The table has them all. */
const MAX_ARROWS = 60;

/** How far along its arrow a number may stand from the arrow's outer end, the best place first. */
const LABEL_DISTANCES = [22, 34, 46, 60, 76, 94];

/** In a narrow box the picture shrinks to this share of its size at most, and then scrolls. */
const MIN_SCALE = 0.7;

/**
 * @param {TeamReport} report
 * @param {Team} team
 */
export function renderFlow({ handoffs, delegations }, team) {
  const flows = [...handoffs, ...delegations].toSorted((one, other) => other.count - one.count);
  if (flows.length === 0) {
    return renderPart("Handoffs", null, element("p", "muted", "No agent has handed off."));
  }

  const rows = flows.map((flow) => [renderWay(flow), formatNumber(flow.count)]);
  const table = renderTable("Handoffs and tasks", ["From and to", "Count"], rows);
  return renderPart("Handoffs", null, element("div", "flow", renderPicture(flows, team), table));
}

/** @param {Flow} flow */
function renderWay({ from, to, failed }) {
  const way = element("span", "", agentName(from), " → ", agentName(to));
  if (failed !== undefined) way.append(element("span", "muted", " as a task"));
  if (failed) way.append(element("span", "error", ` (${formatNumber(failed)} failed)`));
  return way;
}

/**
 * @param {Flow[]} flows The commonest first.
 * @param {Team} team
 */
function renderPicture(flows, team) {
  const nodes = new Map(team.nodes.map((node) => [node.id, spread(node)]));
  const isPlaced = (/** @type {Flow} */ { from, to }) => nodes.has(from) && nodes.has(to);
  const drawn = flows.filter(isPlaced).slice(0, MAX_ARROWS);
  if (drawn.length === 0) return null;

  const frame = [...nodes.values()].map((node) => ({
    ...node,
    width: node.width + ROOM_AFTER_LAST_COLUMN,
  }));
  const canvas = renderCanvas(frame, "The flow of handoffs. The table beside it has the numbers.");
  canvas.style.minWidth = `${MIN_SCALE * Number(canvas.getAttribute("width"))}px`;
  const busyAgents = new Set(drawn.flatMap(({ from, to }) => [from, to]));

  for (const flow of drawn) {
    const [from, to] = [nodes.get(flow.from), nodes.get(flow.to)];
    if (from && to) canvas.append(renderArrow(flow, from, to, drawn[0].count));
  }
  for (const agent of team.agents) {
    const place = nodes.get(agent.id);
    if (!place) continue;
    const node = renderNode(agent, place);
    node.classList.toggle("lit", busyAgents.has(agent.id));
    canvas.append(node);
  }

  const omitted = flows.length - drawn.length;
  const remark = `Only the table has ${omitted} more, which are rare or of other agents.`;
  const caption = omitted > 0 ? element("figcaption", "muted", remark) : null;
  const figure = element("figure", "card graph", canvas, caption);
  figure.tabIndex = 0;
  return figure;
}

/**
 * Moves a node to the right, so that numbers fit between the columns.
 * @param {GraphNode} node
 */
function spread(node) {
  return { ...node, left: node.left + node.depth * EXTRA_COLUMN_GAP };
}

/**
 * @param {Flow} flow
 * @param {GraphNode} from
 * @param {GraphNode} to
 * @param {number} largestCount
 */
function renderArrow(flow, from, to, largestCount) {
  const edge = { ...flow, isDelegation: flow.failed !== undefined, isTaken: true };
  const arrow = renderEdge(edge, from, to, CURVE_REACH);
  const width = THINNEST + ((THICKEST - THINNEST) * flow.count) / largestCount;
  const count = formatNumber(flow.count);

  arrow.style.strokeWidth = String(width);
  arrow.classList.toggle("backward", to.depth <= from.depth);
  arrow.dataset.count = count;
  arrow.append(svgElement("title", {}, `${flow.from} → ${flow.to}: ${count}`));
  return arrow;
}

/**
 * Writes each arrow's number where it hides nothing else. The picture must be on the page by now.
 * @param {HTMLElement} parent
 */
export function labelFlows(parent) {
  const canvas = parent.querySelector(".flow svg");
  if (!canvas) return;
  const taken = [...canvas.querySelectorAll(".node")].map((node) => node.getBoundingClientRect());

  for (const arrow of canvas.querySelectorAll(".edge")) {
    const line = arrow.querySelector("path");
    if (!line) continue;
    const count = arrow.getAttribute("data-count") ?? "";
    const label = svgElement("text", { class: "flow-count" }, count);
    label.classList.toggle("backward", arrow.classList.contains("backward"));
    canvas.append(label);

    const box = findRoom(label, pointsNearOuterEnd(line, arrow), taken);
    if (box) {
      // Two numbers that touch would be read as one.
      taken.push(new DOMRect(box.x - LABEL_GAP, box.y, box.width + 2 * LABEL_GAP, box.height));
    } else {
      label.remove();
    }
  }
}

/**
 * Returns points near the end that is farther from the root, where arrows are apart from each other.
 * @param {SVGPathElement} line
 * @param {Element} arrow
 */
function pointsNearOuterEnd(line, arrow) {
  const beginsThere = arrow.classList.contains("backward");
  return LABEL_DISTANCES.map((distance) =>
    line.getPointAtLength(beginsThere ? distance : line.getTotalLength() - distance),
  );
}

/**
 * Moves a label to the first point at which it overlaps nothing, and returns its box if there is one.
 * @param {SVGElement} label
 * @param {DOMPoint[]} points
 * @param {DOMRect[]} taken
 */
function findRoom(label, points, taken) {
  for (const { x, y } of points) {
    label.setAttribute("transform", `translate(${x} ${y})`);
    const box = label.getBoundingClientRect();
    if (!taken.some((other) => overlap(box, other))) return box;
  }
  return undefined;
}

/**
 * @param {DOMRect} one
 * @param {DOMRect} other
 */
function overlap(one, other) {
  const isBeside = one.right < other.left || other.right < one.left;
  const isAbove = one.bottom < other.top || other.bottom < one.top;
  return !isBeside && !isAbove;
}
