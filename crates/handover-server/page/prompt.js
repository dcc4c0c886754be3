// The dialog that shows what an agent was sent in one turn, and what was kept from it.

import { agentName, byId, typedById } from "./dom.js";
import { formatCount, formatValue } from "./format.js";
import { threadPath } from "./shared/api.js";
import { element, setChildren } from "./shared/dom.js";

/** @import { Api } from "./shared/api.js" */

/** The labels of the messages that the agent did not get as they were written. */
const EXPOSURE_LABELS = {
  hidden: "Hidden from it",
  rewritten: "Replaced by the next",
};

/** Of a longer prompt, only the end is shown. */
const MAX_MESSAGES = 500;

/**
 * Loads the prompt of a `model.request` event, and opens the dialog.
 * @param {Api} api
 * @param {string} threadId
 * @param {number} seq
 */
export async function openPrompt(api, threadId, seq) {
  /** @type {Prompt} */
  const prompt = await api.json(`${threadPath(threadId)}/prompts/${seq}`);
  const tools = prompt.tools.map((tool) => element("code", "", tool));
  const messages = prompt.messages.slice(-MAX_MESSAGES).map(renderMessage);

  setChildren(byId("prompt-title"), "What ", agentName(prompt.agent), " was sent");
  setChildren(
    byId("prompt-body"),
    element("h3", "", "Instructions"),
    renderCaveat(prompt),
    element("pre", "", prompt.instructions || "No instructions"),
    element("h3", "", formatCount(tools.length, "tool")),
    element("p", "tools", ...tools),
    element("h3", "", summarize(prompt.messages)),
    ...messages,
  );
  typedById("prompt", HTMLDialogElement).showModal();
}

/**
 * Renders a warning if what is shown may not be what was sent.
 * @param {Prompt} prompt
 */
function renderCaveat({ instructions_changed: hasChanged }) {
  if (hasChanged === false) return null;
  const caveat = hasChanged
    ? "The instructions have changed since this turn. These are today's, and not what was sent."
    : "This turn has no record of its instructions and tools. These are today's.";
  return element("p", "caveat", caveat);
}

/**
 * Returns the heading that says how many of the messages were sent.
 * @param {PromptMessage[]} messages
 */
function summarize(messages) {
  const sent = messages.filter((message) => message.exposure === "sent").length;
  const unsent = (messages.length - sent).toLocaleString();
  const summary = `${formatCount(sent, "message")} sent, ${unsent} hidden or replaced`;

  if (messages.length > MAX_MESSAGES) return `${summary}; these are the last ${MAX_MESSAGES}`;
  return summary;
}

/** @param {PromptMessage} message */
function renderMessage(message) {
  const heading = element("div", "speaker", message.role);
  if (message.exposure !== "sent") {
    heading.append(element("span", "pill suspended", EXPOSURE_LABELS[message.exposure]));
  }

  const lines = [];
  if (message.text) lines.push(message.text);
  for (const call of message.tool_calls) lines.push(`${call.name} ${formatValue(call.arguments)}`);
  for (const name of message.attachments) lines.push(`[${name}]`);

  const body = element("p", "", lines.join("\n"));
  return element("div", `sent-message ${message.exposure}`, heading, body);
}
