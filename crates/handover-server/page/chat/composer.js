// The field in which a customer writes, with the files that they attach.

import { button, element, setChildren, submitOnEnter, svgElement } from "../shared/dom.js";

/** @import { Saved } from "../shared/saved.js" */
/** @import { Words } from "./words.js" */

/**
 * @typedef {object} ComposerOptions
 * @property {Saved} saved
 * @property {Words} words
 * @property {(text: string, files: Attachment[]) => boolean} onSend Returns whether it took them.
 * @property {(problem: string) => void} onProblem
 */

/** The server's limit on the files of one message, which is 20 MiB, in characters of Base64. */
const MAX_FILES_LENGTH = Math.ceil((20 << 20) / 3) * 4;

const CLIP_ICON = "M17 7v9a5 5 0 0 1-10 0V6.5a3.25 3.25 0 0 1 6.5 0V16a1.5 1.5 0 0 1-3 0V8";
const CROSS_ICON = "M7 7l10 10M17 7L7 17";

export class Composer {
  form = element("form", "composer");
  #field = element("textarea", "");
  #fileList = element("div", "files");
  /** @type {Attachment[]} */
  #files = [];
  /**
   * Resolves once the files that were chosen have been read.
   * @type {Promise<void>}
   */
  #reading = Promise.resolve();
  #options;

  /** @param {ComposerOptions} options */
  constructor(options) {
    this.#options = options;
    const { saved, words } = options;

    const field = this.#field;
    field.rows = 1;
    field.dir = "auto";
    field.placeholder = words.message;
    field.ariaLabel = words.message;
    field.enterKeyHint = "send";
    field.onpaste = ({ clipboardData }) => this.#attach([...(clipboardData?.files ?? [])]);
    saved.bind(field, "draft");
    submitOnEnter(field);

    const picker = element("input", "");
    picker.type = "file";
    picker.multiple = true;
    picker.hidden = true;
    picker.onchange = () => {
      this.#attach([...(picker.files ?? [])]);
      picker.value = "";
    };

    const attach = iconButton(CLIP_ICON, words.attach, () => picker.click());
    const row = element("div", "row", attach, field, element("button", "primary", words.send));
    this.form.append(this.#fileList, row, picker);
    this.form.part.add("composer");
    this.form.onsubmit = (event) => this.#submit(event);
  }

  focus() {
    this.#field.focus();
  }

  /**
   * Puts back a message that the server refused, ahead of anything that has been typed since.
   * @param {CommandBody} message
   */
  restore({ text = "", attachments = [] }) {
    this.#setText([text, this.#field.value].filter(Boolean).join("\n"));
    this.#setFiles([...attachments, ...this.#files]);
  }

  /** @param {SubmitEvent} event */
  async #submit(event) {
    event.preventDefault();
    await this.#reading;

    const text = this.#field.value.trim();
    if (!text && this.#files.length === 0) return;
    if (!this.#options.onSend(text, this.#files)) return;

    this.#setText("");
    this.#setFiles([]);
    this.focus();
  }

  /** @param {File[]} files */
  #attach(files) {
    for (const file of files) this.#reading = this.#reading.then(() => this.#read(file));
  }

  /** @param {File} file */
  async #read(file) {
    const { words, onProblem } = this.#options;
    const attachedLength = this.#files.reduce((total, { data }) => total + data.length, 0);
    if (attachedLength + (file.size * 4) / 3 > MAX_FILES_LENGTH) {
      onProblem(words.tooLarge);
      return;
    }

    try {
      const data = await readBase64(file);
      const mediaType = file.type || "application/octet-stream";
      this.#setFiles([...this.#files, { name: file.name, media_type: mediaType, data }]);
    } catch {
      onProblem(words.notSent);
    }
  }

  /** @param {string} text */
  #setText(text) {
    this.#field.value = text;
    this.#options.saved.set("draft", text);
  }

  /** @param {Attachment[]} files */
  #setFiles(files) {
    this.#files = files;
    setChildren(this.#fileList, ...files.map((file) => this.#renderFile(file)));
  }

  /** @param {Attachment} file */
  #renderFile(file) {
    const remove = iconButton(CROSS_ICON, `${this.#options.words.remove} ${file.name}`, () => {
      this.#setFiles(this.#files.filter((other) => other !== file));
      this.focus();
    });
    return element("span", "file", file.name, remove);
  }
}

/**
 * @param {string} path The icon's lines, in a square of 24 units.
 * @param {string} label
 * @param {() => void} onClick
 */
function iconButton(path, label, onClick) {
  const created = button("", "icon", onClick);
  const lines = svgElement("path", { d: path });
  created.append(svgElement("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, lines));
  created.ariaLabel = label;
  created.title = label;
  return created;
}

/**
 * @param {File} file
 * @returns {Promise<string>}
 */
function readBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => {
      const url = typeof reader.result === "string" ? reader.result : "";
      resolve(url.slice(url.lastIndexOf(",") + 1));
    };
    reader.onerror = reject;
    reader.readAsDataURL(file);
  });
}
