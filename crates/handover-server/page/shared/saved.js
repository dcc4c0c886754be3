// What a tab keeps through a reload: drafts, and commands that the server has not answered yet.

import { parseJson } from "./json.js";

/** A `Saved` holds values under one scope, such as a person's name, until the tab is closed. */
export class Saved {
  #scope;
  #prefix;

  /** @param {string[]} scope */
  constructor(...scope) {
    this.#scope = scope;
    this.#prefix = `handover ${scope.map((part) => JSON.stringify(part)).join(" ")} `;
  }

  /**
   * Returns a narrower scope, which is cleared together with this one.
   * @param {string} name
   */
  within(name) {
    return new Saved(...this.#scope, name);
  }

  /** @param {string} name */
  get(name) {
    try {
      return parseJson(sessionStorage.getItem(this.#prefix + name) ?? "null");
    } catch {
      // A browser may forbid storage, as in a frame of another site.
      return null;
    }
  }

  /**
   * Saves a value, or removes it if it is the empty string. Returns whether the browser let it.
   * @param {string} name
   * @param {unknown} value
   */
  set(name, value) {
    try {
      if (value === "") {
        sessionStorage.removeItem(this.#prefix + name);
      } else {
        sessionStorage.setItem(this.#prefix + name, JSON.stringify(value));
      }
      return true;
    } catch {
      return false;
    }
  }

  clear() {
    for (const key of Object.keys(sessionStorage)) {
      if (key.startsWith(this.#prefix)) sessionStorage.removeItem(key);
    }
  }

  /**
   * Gives a field the text that is saved under a name, and saves what is typed into it from now on.
   * @param {HTMLInputElement | HTMLTextAreaElement} field
   * @param {string} name
   */
  bind(field, name) {
    field.value = this.get(name) ?? "";
    field.oninput = () => this.set(name, field.value);
  }
}
