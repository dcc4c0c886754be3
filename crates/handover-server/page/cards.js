// The cards below the conversation, on which an operator decides calls and settles incidents.

import { agentName } from "./dom.js";
import { formatValue } from "./format.js";
import { commandButton } from "./guard.js";
import { button, element } from "./shared/dom.js";
import { parseObject } from "./shared/json.js";

/** @import { OpenThread } from "./thread.js" */

/**
 * Renders the card on which an operator approves or denies a call.
 * @param {OpenThread} thread
 * @param {Pending} call
 */
export function renderPendingCall(thread, call) {
  const reason = optionalField(thread, call.id, "Reason");
  const editor = new ArgumentsEditor(thread, call);

  const deny = () => thread.decide(call, { approve: false, reason: reason.value });
  const approve = async () => {
    const edited = editor.editedText();
    const other = edited === undefined ? undefined : parseObject(edited);
    if (edited !== undefined && !other) {
      thread.showProblem("The arguments are not a JSON object, so nothing was approved.");
      return false;
    }
    return thread.decide(call, { approve: true, reason: reason.value, arguments: other });
  };
  const buttons = [commandButton("Deny", "", deny), commandButton("Approve", "primary", approve)];

  const title = element("h3", "", element("code", "", call.tool), " waits for your decision");
  return element(
    "section",
    "card approval",
    element("div", "row", title, editor.toggle),
    element("p", "muted", call.reason.replaceAll("`", "")),
    ...editor.views,
    element("div", "field", reason, ...buttons),
  );
}

/** Shows a call's arguments, and lets the operator write others for it to run with. */
class ArgumentsEditor {
  toggle = button("", "quiet", () => this.#setEditing(this.#field.hidden === true));
  views;
  #original;
  #field = element("textarea", "");
  #saved;
  #name;

  /**
   * @param {OpenThread} thread
   * @param {Pending} call
   */
  constructor(thread, call) {
    this.#saved = thread.session.saved;
    this.#name = `arguments ${thread.id} ${call.id}`;
    this.#original = formatValue(call.arguments);
    this.views = [element("pre", "", this.#original), this.#field];

    this.#field.ariaLabel = "Arguments to approve";
    this.#field.spellcheck = false;
    this.#field.rows = this.#original.split("\n").length;
    this.#saved.bind(this.#field, this.#name);
    this.#show(this.#field.value !== "");
  }

  /** Returns what the operator has written, if it differs from the call's own arguments. */
  editedText() {
    const { hidden, value } = this.#field;
    return hidden || value === this.#original ? undefined : value;
  }

  /** @param {boolean} isEditing */
  #setEditing(isEditing) {
    this.#field.value = isEditing ? this.#original : "";
    this.#saved.set(this.#name, this.#field.value);
    this.#show(isEditing);
    this.#field.focus();
  }

  /** @param {boolean} isEditing */
  #show(isEditing) {
    this.views[0].hidden = isEditing;
    this.#field.hidden = !isEditing;
    this.toggle.textContent = isEditing ? "Undo changes" : "Change arguments";
  }
}

/**
 * Renders the card on which an operator reads of an incident, and settles it.
 * @param {OpenThread} thread
 * @param {Incident} incident
 */
export function renderIncident(thread, incident) {
  const card = element("section", "card incident", ...describeIncident(incident));
  const note = optionalField(thread, incident.id, "Note");
  const settle = commandButton("Settle", "", () => thread.settle(incident.id, note.value));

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
        element("p", "", "The customer's message has no answer."),
      ];
    default:
      return [element("h3", "", "The thread needs a person")];
  }
}

/**
 * Creates a field whose text is kept through a reload.
 * @param {OpenThread} thread
 * @param {string} subjectId The id of the call or the incident that it is about.
 * @param {string} label
 */
function optionalField(thread, subjectId, label) {
  const field = element("input", "");
  field.placeholder = `${label} (optional)`;
  field.ariaLabel = label;
  thread.session.saved.bind(field, `${label} ${thread.id} ${subjectId}`);
  return field;
}
