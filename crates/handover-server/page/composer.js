// The text field below the conversation.
//
// It sends messages as the user. While a person holds the thread, it replies as that person
// instead, and can hand the thread back to an agent.

import { byId, setChildren, typedById } from "./dom.js";

/**
 * The thread that the field writes to. Each method resolves to whether the server accepted it.
 * @typedef {object} Recipient
 * @property {string} id
 * @property {(text: string) => Promise<boolean>} send
 * @property {(text: string, nextAgent?: string) => Promise<boolean>} reply
 * @property {(agent: string) => Promise<boolean>} reassign
 */

const form = typedById("composer", HTMLFormElement);
const field = typedById("text", HTMLTextAreaElement);
const writeAsUser = typedById("as-user", HTMLInputElement);
const handBackTo = typedById("hand-back-to", HTMLSelectElement);

/** @type {Recipient | undefined} */
let recipient;

/**
 * The human agent that holds the thread, if one does.
 * @type {string | undefined}
 */
let holder;

/**
 * The unsent text of each thread. What was typed for one thread must never be sent to another.
 * @type {Map<string, string>}
 */
const drafts = new Map();

/**
 * Makes the field write to a thread, and keeps what was typed for the thread before.
 * @param {Recipient} thread
 * @param {AgentInfo[]} team
 */
export function attach(thread, team) {
  if (recipient) drafts.set(recipient.id, field.value);
  recipient = thread;
  field.value = drafts.get(thread.id) ?? "";
  writeAsUser.checked = false;

  const modelAgents = team.filter((agent) => !agent.human);
  setChildren(handBackTo, ...modelAgents.map(({ id }) => new Option(`to ${id}`, id)));
}

/**
 * Tells the field which human agent holds the thread, if one does.
 * @param {string | undefined} agent
 */
export function setHolder(agent) {
  holder = agent;
  updateLabels();
}

export function focus() {
  field.focus();
}

/** Returns whether the text is a person's reply, and not a user's message. */
function isReplying() {
  return holder !== undefined && !writeAsUser.checked;
}

function hasText() {
  return field.value.trim() !== "";
}

function updateLabels() {
  byId("desk-tools").hidden = holder === undefined;
  byId("send").textContent = isReplying() ? "Reply" : "Send";

  const label = isReplying() ? `Reply as ${holder}` : "Message the team as a user";
  field.placeholder = label;
  field.ariaLabel = label;
}

/**
 * Clears the field and delivers its text. If the server does not accept the text, it is put back.
 * @param {(thread: Recipient, text: string) => Promise<boolean>} deliver
 */
async function submit(deliver) {
  const thread = recipient;
  if (!thread) return;

  const text = field.value;
  field.value = "";
  const wasAccepted = await deliver(thread, text);
  if (wasAccepted) return;

  // The operator may have typed more in the meantime, or have opened another thread.
  if (thread === recipient) {
    field.value = text + field.value;
  } else {
    drafts.set(thread.id, text);
  }
}

/** @param {SubmitEvent} event */
async function onSubmit(event) {
  event.preventDefault();
  if (!hasText()) return;

  if (isReplying()) {
    await submit((thread, text) => thread.reply(text));
  } else {
    await submit((thread, text) => thread.send(text));
  }
}

/**
 * Submits on Enter. Shift and Enter make a new line, and an input method may use Enter itself.
 * @param {KeyboardEvent} event
 */
function onKeyDown(event) {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    form.requestSubmit();
  }
}

/** Gives the thread to the chosen agent, together with any reply that has been typed. */
async function handBack() {
  const agent = handBackTo.value;
  if (hasText() && isReplying()) {
    await submit((thread, text) => thread.reply(text, agent));
  } else {
    await recipient?.reassign(agent);
  }
}

form.onsubmit = onSubmit;
field.onkeydown = onKeyDown;
writeAsUser.onchange = updateLabels;
byId("hand-back").onclick = handBack;
