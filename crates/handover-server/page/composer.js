// The field at the bottom. While a person holds the thread it writes as that person, and can hand the thread back.

import { fill, find, part } from "./dom.js";

const form = find("composer", HTMLFormElement);
const text = find("text", HTMLTextAreaElement);
const asUser = find("as-user", HTMLInputElement);
const target = find("hand-back-to", HTMLSelectElement);

/**
 * @typedef {object} Recipient Each method says whether the text was taken.
 * @property {string} id
 * @property {(text: string) => Promise<boolean>} send
 * @property {(text: string, to?: string) => Promise<boolean>} reply
 * @property {(to: string) => Promise<boolean>} reassign
 */

/** @type {Recipient | undefined} */
let recipient;
/** @type {string | undefined} */
let person;
/** @type {Map<string, string>} What was typed for one thread must never be sent to another. */
const drafts = new Map();

/**
 * @param {Recipient} thread
 * @param {AgentInfo[]} team
 */
export function attach(thread, team) {
  if (recipient) drafts.set(recipient.id, text.value);
  recipient = thread;
  text.value = drafts.get(thread.id) ?? "";
  asUser.checked = false;
  fill(target, ...team.filter((agent) => !agent.human).map(({ id }) => new Option(`to ${id}`, id)));
}

/** @param {string | undefined} holder The person's agent, if one holds the thread. */
export function setPerson(holder) {
  person = holder;
  const replies = person && !asUser.checked;
  part("desk-tools").hidden = !person;
  part("send").textContent = replies ? "Reply" : "Send";
  text.placeholder = text.ariaLabel = replies ? `Reply as ${person}` : "Message the team as a user";
}

export const focus = () => text.focus();

/** @param {(thread: Recipient, words: string) => Promise<boolean>} deliver */
async function submit(deliver) {
  const [thread, words] = [recipient, text.value];
  text.value = "";
  if (!thread || (await deliver(thread, words))) return;
  if (thread === recipient) text.value = words + text.value;
  else drafts.set(thread.id, words);
}

form.onsubmit = async (event) => {
  event.preventDefault();
  if (text.value.trim()) await submit((thread, words) => (person && !asUser.checked ? thread.reply(words) : thread.send(words)));
};
text.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
};
asUser.onchange = () => setPerson(person);
part("hand-back").onclick = () =>
  text.value.trim() && !asUser.checked
    ? submit((thread, words) => thread.reply(words, target.value))
    : recipient?.reassign(target.value);
