// Defines <handover-chat>. This file runs as a classic script and as a module alike.
//
// A classic script from another origin cannot import by a relative address, and a module has no
// `currentScript`.
void import(
  document.currentScript instanceof HTMLScriptElement
    ? new URL("page/chat/element.js", document.currentScript.src).href
    : "./page/chat/element.js"
);
