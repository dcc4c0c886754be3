// The dialog that shows what an agent was sent in one step, and what was kept from it.

import { call, threadPath } from "./api.js";
import { agentName, count, fill, find, h, part, pretty } from "./dom.js";

const NOTES = { sent: "", hidden: "Hidden from it", rewritten: "Replaced by the next" };
const MOST_MESSAGES = 500;

/**
 * @param {string} thread
 * @param {number} seq
 */
export async function inspect(thread, seq) {
  /** @type {Prompt} */
  const { agent, instructions, tools, messages } = await call(`${threadPath(thread)}/prompts/${seq}`);
  const sent = messages.filter((message) => message.exposure === "sent").length;
  const tally = `${count(sent, "message")} sent, ${(messages.length - sent).toLocaleString()} hidden or replaced`;
  fill(part("prompt-title"), "What ", agentName(agent), " was sent");
  fill(
    part("prompt-body"),
    h("h3", "", "Instructions and tools, as they are now"),
    h("pre", "", instructions || "No instructions"),
    h("p", "tools", ...tools.map((tool) => h("code", "", tool))),
    h("h3", "", messages.length > MOST_MESSAGES ? `${tally}; these are the last ${MOST_MESSAGES}` : tally),
    ...messages.slice(-MOST_MESSAGES).map(showMessage),
  );
  find("prompt", HTMLDialogElement).showModal();
}

/** @param {Prompt["messages"][number]} message */
function showMessage({ exposure, role, text, tool_calls: calls, attachments }) {
  const lines = [text, ...calls.map((it) => `${it.name} ${pretty(it.arguments)}`), ...attachments.map((it) => `[${it}]`)];
  const head = h("div", "speaker", role, NOTES[exposure] && h("span", "pill suspended", NOTES[exposure]));
  return h("div", `sent-message ${exposure}`, head, h("p", "", lines.filter(Boolean).join("\n")));
}
