// Creates elements. A string only ever becomes a text node, and never markup.

/**
 * A child of an element. One that is null, undefined or empty is left out.
 * @typedef {Node | string | null | undefined} Child
 */

/**
 * Creates an element.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} classes
 * @param {Child[]} children
 */
export function element(tag, classes, ...children) {
  const created = document.createElement(tag);
  if (classes) created.className = classes;
  setChildren(created, ...children);
  return created;
}

/**
 * Replaces the children of an element.
 * @param {ParentNode} parent
 * @param {Child[]} children
 */
export function setChildren(parent, ...children) {
  const present = [];
  for (const child of children) {
    if (child) present.push(child);
  }
  parent.replaceChildren(...present);
}

/**
 * Creates a button that does not submit a form.
 * @param {string} label
 * @param {string} classes
 * @param {(event: MouseEvent) => unknown} onClick
 */
export function button(label, classes, onClick) {
  const created = element("button", classes, label);
  created.type = "button";
  created.onclick = onClick;
  return created;
}

/**
 * Creates an SVG element.
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
export function svgElement(tag, attributes, ...children) {
  const created = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    created.setAttribute(name, String(value));
  }
  created.append(...children);
  return created;
}

/**
 * Sets an element's text. The same text is left alone, or a screen reader would say it again.
 * @param {Element} target
 * @param {string} text
 */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/**
 * Makes Enter submit a field's form. Shift and Enter make a new line.
 * @param {HTMLTextAreaElement} field
 */
export function submitOnEnter(field) {
  field.onkeydown = (event) => {
    // An input method may use Enter itself.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    field.form?.requestSubmit();
  };
}
