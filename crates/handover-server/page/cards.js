// The cards below the conversation, on which an operator decides calls and settles incidents.

import { agentName, button, element } from "./dom.js";
import { formatValue } from "./format.js";

/**
 * Renders the card on which an operator approves or denies a call.
 * @param {Pending} call
 * @param {(decision: {approve: boolean, reason: string}) => Promise<boolean>} onDecide
 */
export function renderPendingCall(call, onDecide) {
  const card = element("section", "card approval");
  const reason = optionalField("Reason");

  /** @param {boolean} approve */
  const decide = (approve) => submit(card, () => onDecide({ approve, reason: reason.value }));
  const deny = button("Deny", "", () => decide(false));
  const approve = button("Approve", "primary", () => decide(true));

  card.append(
    element("h3", "", element("code", "", call.tool), " waits for your decision"),
    element("p", "muted", call.reason.replaceAll("`", "")),
    element("pre", "", formatValue(call.arguments)),
    element("div", "field", reason, deny, approve),
  );
  return card;
}

/**
 * Renders the card on which an operator reads of an incident, and settles it.
 * @param {Incident} incident
 * @param {(note: string) => Promise<boolean>} onSettle
 */
export function renderIncident(incident, onSettle) {
  const card = element("section", "card incident", ...describeIncident(incident));
  const note = optionalField("Note");
  const settle = button("Settle", "", () => submit(card, () => onSettle(note.value)));

  const time = new Date(incident.at).toLocaleString();
  card.append(
    element("p", "muted", agentName(incident.agent), ` · ${time}`),
    element("div", "field", note, settle),
  );
  return card;
}

/**
 * Renders what went wrong, with all that is needed to act on it.
 * @param {Incident} incident
 */
function describeIncident(incident) {
  switch (incident.kind) {
    case "unknown_outcome":
      return [
        element("h3", "", "Outcome unknown: ", element("code", "", incident.tool)),
        element("p", "", "The call may have had its effect. Find out, and then settle this."),
        element("pre", "", formatValue(incident.arguments)),
        element("p", "muted", "Idempotency key ", element("code", "", incident.key)),
      ];
    case "failed":
      return [
        element("h3", "", "The run failed: ", element("code", "", incident.error.code)),
        element("pre", "", formatValue(incident.error.message)),
        element("p", "muted", incident.error.hint),
      ];
    case "turn_limit":
      return [
        element("h3", "", "The run used up its turns"),
        element("p", "", "The user's message has no answer."),
      ];
    default:
      return [element("h3", "", "The thread needs a person")];
  }
}

/** @param {string} label */
function optionalField(label) {
  const field = element("input", "");
  field.placeholder = `${label} (optional)`;
  field.ariaLabel = label;
  return field;
}

/**
 * Sends a card's command. The card takes no second click, unless the command is not accepted.
 * @param {HTMLElement} card
 * @param {() => Promise<boolean>} send
 */
async function submit(card, send) {
  card.inert = true;
  const wasAccepted = await send();
  if (!wasAccepted) card.inert = false;
}

/**
 * A `CardList` has one card for each item that it last showed.
 *
 * An item keeps its card, and so anything that is being typed into it.
 * @template Item
 */
export class CardList {
  #container;
  #renderCard;
  /**
   * The cards, by the JSON of their items.
   * @type {Map<string, HTMLElement>}
   */
  #cards = new Map();

  /**
   * @param {HTMLElement} container
   * @param {(item: Item) => HTMLElement} renderCard
   */
  constructor(container, renderCard) {
    this.#container = container;
    this.#renderCard = renderCard;
    container.replaceChildren();
  }

  /** @param {Item[]} items */
  show(items) {
    const cards = new Map();
    for (const item of items) {
      const key = JSON.stringify(item);
      cards.set(key, this.#cards.get(key) ?? this.#renderCard(item));
    }
    for (const [key, card] of this.#cards) {
      if (!cards.has(key)) card.remove();
    }

    // A card that stays is not moved, or its field would lose the focus.
    for (const card of cards.values()) {
      if (!card.isConnected) this.#container.append(card);
    }
    this.#cards = cards;
  }
}
