// The dialog that shows the whole team, and what is said of its routers.

import { agentName, byId, typedById } from "./dom.js";
import { formatCount } from "./format.js";
import { renderGraph } from "./graph.js";
import { element, setChildren } from "./shared/dom.js";

/** @import { Hop } from "./steps.js" */

/**
 * @param {Team} team
 * @param {Hop[]} hops The path to highlight.
 * @param {string} activeAgent
 */
export function openTeam(team, hops, activeAgent) {
  const agents = element("div", "agents");
  for (const agent of team.agents) agents.append(renderAgent(agent));

  byId("team-title").textContent = `The team: ${formatCount(team.agents.length, "agent")}`;
  setChildren(byId("team-body"), renderGraph(team, hops, activeAgent), agents);
  typedById("team", HTMLDialogElement).showModal();
}

/** @param {AgentInfo} agent */
function renderAgent({ id, model, description, handoffs, delegates }) {
  return element(
    "section",
    "",
    element("h3", "", agentName(id), element("span", "muted", ` ${model ?? "a person"}`)),
    description ? element("p", "", description) : null,
    renderLinks("Hands off to", handoffs),
    renderLinks("Gives tasks to", delegates),
  );
}

/**
 * @param {string} lead
 * @param {Link[]} links
 */
function renderLinks(lead, links) {
  if (links.length === 0) return null;
  const names = links.map(({ to, marks }) => (marks.length ? `${to} (${marks.join(", ")})` : to));
  return element("p", "muted", `${lead} ${names.join(", ")}`);
}

/** @param {RouterInfo} router */
export function describeRouter({ agent, routes, learned, audits, agreed, precision }) {
  const parts = [`${agent}'s router: ${routes ? "on" : "off"}`];
  if (learned > 0) parts.push(`learned from ${formatCount(learned, "message")}`);
  if (audits > 0) {
    const asked = precision.toLocaleString("en", { style: "percent", maximumFractionDigits: 1 });
    parts.push(
      `agrees with the model in ${agreed} of ${formatCount(audits, "audit")} (asked for ${asked})`,
    );
  }
  return parts.join(" · ");
}
