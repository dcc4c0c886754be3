// The page's entry point. It handles signing in, the address bar, the theme and the keyboard.

import { ApiError, SIGNED_OUT, TOKEN_KEY, describeError, fetchJson } from "./api.js";
import * as composer from "./composer.js";
import { assignHue, byId, threadHash, typedById } from "./dom.js";
import * as sidebar from "./sidebar.js";
import { OpenThread } from "./thread.js";

const REFRESH_INTERVAL_MS = 2000;

/** The number of random bytes in the id of a thread that the page begins. */
const THREAD_ID_BYTES = 6;

/**
 * The action for each key that is pressed outside a field.
 * @type {Map<string, () => unknown>}
 */
const SHORTCUTS = new Map([
  ["n", startNewChat],
  ["j", () => sidebar.moveSelection(1)],
  ["k", () => sidebar.moveSelection(-1)],
  ["m", composer.focus],
  ["a", focusCard],
  ["/", focusSearch],
  ["?", showShortcuts],
]);

/**
 * The team's agents. The list is empty while no one is signed in.
 * @type {AgentInfo[]}
 */
let team = [];

/** @type {OpenThread | undefined} */
let openThread;

function isSignedIn() {
  return team.length > 0;
}

/**
 * Signs in with a new token, or else with the one that this tab has kept.
 * @param {string | null} newToken
 */
async function signIn(newToken) {
  if (newToken) sessionStorage.setItem(TOKEN_KEY, newToken);
  if (!sessionStorage.getItem(TOKEN_KEY)) {
    signOut();
    return;
  }

  try {
    const { agents } = await fetchJson("team");
    team = agents;
  } catch (error) {
    signOut();
    const wasRefused = error instanceof ApiError;
    const message = wasRefused ? "That is not the operators' token." : describeError(error);
    byId("sign-in-error").textContent = message;
    return;
  }

  // Hues are assigned in the team's order, so that they are the same on every visit.
  for (const agent of team) assignHue(agent.id);

  byId("sign-in").hidden = true;
  byId("desk").hidden = false;
  openThreadInAddress();
}

function signOut() {
  team = [];
  openThread?.close();

  byId("sign-in").hidden = false;
  byId("desk").hidden = true;
  byId("token").focus();
}

/**
 * Returns a parameter from the fragment of the page's address.
 * @param {string} name
 */
function addressParameter(name) {
  const parameters = new URLSearchParams(location.hash.slice(1));
  return parameters.get(name);
}

/** Shows what the address asks for, after signing in with any token that it holds. */
async function navigate() {
  const token = addressParameter("token");
  const threadId = addressParameter("thread");

  // The token is removed, to keep it out of the history and out of any link that is copied.
  if (token) {
    const address = threadId ? threadHash(threadId) : location.pathname;
    history.replaceState(null, "", address);
  }

  if (token || !isSignedIn()) {
    await signIn(token);
  } else {
    openThreadInAddress();
  }
}

/** Opens the thread that the address names, or a new one if it names none. */
function openThreadInAddress() {
  const threadId = addressParameter("thread");

  openThread?.close();
  openThread = new OpenThread(threadId ?? randomThreadId(), team);
  showPane("chat");

  if (threadId) {
    void openThread.load();
  } else {
    composer.focus();
  }
  void refreshSidebar();
}

function randomThreadId() {
  const bytes = crypto.getRandomValues(new Uint8Array(THREAD_ID_BYTES));
  const hex = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0"));
  return `web-${hex.join("")}`;
}

function startNewChat() {
  history.pushState(null, "", location.pathname);
  openThreadInAddress();
}

/** Reloads the lists of threads, and shows a warning for as long as that fails. */
async function refreshSidebar() {
  if (!isSignedIn()) return;

  try {
    await sidebar.refresh();
    byId("offline").hidden = true;
  } catch {
    byId("offline").hidden = false;
  }
}

function paneTabs() {
  return byId("panes").querySelectorAll("button");
}

/**
 * Chooses the pane that is shown on a screen which is too narrow for all three.
 * @param {string} pane
 */
function showPane(pane) {
  document.body.dataset.pane = pane;
  for (const tab of paneTabs()) {
    tab.ariaPressed = String(tab.dataset.pane === pane);
  }
}

function focusCard() {
  const field = byId("pending").querySelector("input") ?? byId("incidents").querySelector("input");
  field?.focus();
}

function focusSearch() {
  showPane("sidebar");
  byId("search").focus();
}

function showShortcuts() {
  typedById("keys", HTMLDialogElement).showModal();
}

/** @param {KeyboardEvent} event */
function onKeyDown(event) {
  const { target } = event;
  if (target instanceof HTMLElement && target.matches("input, textarea, select")) {
    if (event.key === "Escape") target.blur();
    return;
  }

  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  const isDialogOpen = document.querySelector("dialog[open]") !== null;
  if (hasModifier || isDialogOpen || !isSignedIn()) return;

  const action = SHORTCUTS.get(event.key);
  if (action) {
    event.preventDefault();
    action();
  }
}

/** Keeps the operator's name from one visit to the next. */
function setUpNameField() {
  const field = typedById("name", HTMLInputElement);
  field.value = localStorage.getItem("name") ?? "";
  field.oninput = () => localStorage.setItem("name", field.value);
}

/** Restores the theme that was chosen. Until one is, the page follows the system's. */
function setUpTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
  byId("theme").onclick = toggleTheme;
}

function toggleTheme() {
  const { style } = document.documentElement;
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const currentTheme = style.colorScheme || systemTheme;

  style.colorScheme = currentTheme === "dark" ? "light" : "dark";
  localStorage.setItem("theme", style.colorScheme);
}

function setUpSignIn() {
  addEventListener(SIGNED_OUT, signOut);
  byId("sign-in").onsubmit = async (event) => {
    event.preventDefault();
    await signIn(typedById("token", HTMLInputElement).value.trim());
  };
}

function setUpNavigation() {
  addEventListener("hashchange", navigate);
  addEventListener("keydown", onKeyDown);
  byId("new-chat").onclick = startNewChat;
  byId("show-keys").onclick = showShortcuts;

  for (const tab of paneTabs()) {
    tab.onclick = () => showPane(tab.dataset.pane ?? "chat");
  }
  // A link to the thread that is already open changes no address, but must still show the chat.
  byId("sidebar").addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.closest("a")) showPane("chat");
  });
}

setUpNameField();
setUpTheme();
setUpSignIn();
setUpNavigation();
document.addEventListener("visibilitychange", () => openThread?.onVisibilityChange());
setInterval(refreshSidebar, REFRESH_INTERVAL_MS);
setInterval(() => openThread?.poll(), REFRESH_INTERVAL_MS);

await navigate();
