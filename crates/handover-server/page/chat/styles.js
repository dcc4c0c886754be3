// The chat's style sheets. A page's content security policy allows these where it forbids <style>.

const sheets = await Promise.all(["style.css", "../shared/markdown.css"].map(loadSheet));

/**
 * Gives an element a shadow root with the chat's styles, into which no style of the page reaches.
 * @param {HTMLElement} host
 */
export function attachStyledRoot(host) {
  const root = host.attachShadow({ mode: "open" });
  root.adoptedStyleSheets = sheets;
  return root;
}

/** @param {string} path */
async function loadSheet(path) {
  const response = await fetch(new URL(path, import.meta.url));
  return new CSSStyleSheet().replace(await response.text());
}
