// Renders the lines of a customer's conversation.

import { button, element } from "../shared/dom.js";

/** @import { Words } from "./words.js" */

/**
 * Renders a message with the name of its author. Only a person's name is meant to be seen.
 * @param {"you" | "assistant" | "person" | "phrase"} kind
 * @param {Node | string} contents
 * @param {Words} words
 */
export function renderMessage(kind, contents, words) {
  const name = words[kind === "phrase" ? "assistant" : kind];
  const author = element("span", kind === "person" ? "note" : "for-readers", name);
  const bubble = element("div", "bubble", contents);
  bubble.dir = "auto";
  bubble.part.add("message", kind);
  return element("div", `message ${kind}`, author, contents ? bubble : null);
}

/**
 * Renders a message of the customer's own.
 * @param {{text: string, files: string[], note?: string}} message
 * @param {Words} words
 */
export function renderOwnMessage({ text, files, note }, words) {
  const message = renderMessage("you", text, words);
  for (const name of files) message.append(element("span", "file", name));
  if (note) message.append(element("span", "note", note));
  return message;
}

/** @param {Words} words */
export function renderTyping(words) {
  const dots = element("span", "typing", element("i", ""), element("i", ""), element("i", ""));
  dots.role = "img";
  dots.ariaLabel = words.typing;
  return renderMessage("assistant", dots, words);
}

/**
 * Renders a question, with its answer or else with any buttons that answer it.
 *
 * The question is not read as Markdown, since it quotes arguments that must be seen as they are.
 * @param {{text: string, isConfirmed?: boolean}} question
 * @param {((isConfirmed: boolean) => void) | undefined} onAnswer
 * @param {Words} words
 */
export function renderQuestion({ text, isConfirmed }, onAnswer, words) {
  const contents = element("div", "question", element("p", "", text));

  if (isConfirmed !== undefined) {
    contents.append(element("p", "answer", isConfirmed ? words.confirmed : words.declined));
  } else if (onAnswer) {
    // The second half of a double click was meant for the question before.
    const answer = (/** @type {boolean} */ isYes) => (/** @type {MouseEvent} */ click) => {
      if (click.detail <= 1) onAnswer(isYes);
    };
    const yes = button(words.confirm, "primary", answer(true));
    const no = button(words.decline, "", answer(false));
    const buttons = element("div", "answer", yes, no);
    buttons.role = "group";
    buttons.ariaLabel = text;
    contents.append(buttons);
  }
  return renderMessage("assistant", contents, words);
}

/**
 * Renders the place at which the page may put a widget for a tool's result.
 * @param {string} name
 */
export function renderSlot(name) {
  const slot = element("slot", "");
  slot.name = name;
  return slot;
}
