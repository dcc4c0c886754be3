// Signing in, the address bar, the theme and the keyboard.

import { Refusal, call, explain } from "./api.js";
import * as composer from "./composer.js";
import { agentName, find, part } from "./dom.js";
import * as sidebar from "./sidebar.js";
import { OpenThread } from "./thread.js";

const REFRESH_MS = 2000;

/** @type {AgentInfo[]} Empty while signed out. */
let team = [];
/** @type {OpenThread | undefined} */
let current;

/** @param {string} name */
const inAddress = (name) => new URLSearchParams(location.hash.slice(1)).get(name);

/** @param {string} pane */
function showPane(pane) {
  document.body.dataset.pane = pane;
  for (const tab of part("panes").querySelectorAll("button")) tab.ariaPressed = String(tab.dataset.pane === pane);
}

/** @param {string | null} token */
async function signIn(token) {
  if (token) sessionStorage.setItem("token", token);
  if (!sessionStorage.getItem("token")) return signOut();
  try {
    team = (await call("team")).agents;
  } catch (error) {
    signOut();
    part("sign-in-error").textContent = error instanceof Refusal ? "That is not the operators' token." : explain(error);
    return;
  }
  // Colours are dealt in the team's order, so that they are the same on every visit.
  for (const { id } of team) agentName(id);
  [part("sign-in").hidden, part("desk").hidden] = [true, false];
  openThread();
}

function signOut() {
  team = [];
  current?.close();
  [part("sign-in").hidden, part("desk").hidden] = [false, true];
  part("token").focus();
}

async function navigate() {
  const [token, thread] = [inAddress("token"), inAddress("thread")];
  // The token leaves the address bar, and so the history and any link that is copied from it.
  if (token) history.replaceState(null, "", thread ? `#${new URLSearchParams({ thread })}` : location.pathname);
  if (token || !team.length) await signIn(token);
  else openThread();
}

function openThread() {
  const id = inAddress("thread");
  const random = [...crypto.getRandomValues(new Uint8Array(6))].map((byte) => byte.toString(16).padStart(2, "0"));
  current?.close();
  current = new OpenThread(id ?? `web-${random.join("")}`, team, !id);
  showPane("chat");
  if (!id) composer.focus();
  void refresh();
}

async function refresh() {
  if (!team.length) return;
  const isReached = await sidebar.refresh().then(() => true, () => false);
  part("offline").hidden = isReached;
}

function newChat() {
  history.pushState(null, "", location.pathname);
  openThread();
}

/** @type {Record<string, () => unknown>} */
const KEYS = {
  n: newChat,
  j: () => sidebar.move(1),
  k: () => sidebar.move(-1),
  m: composer.focus,
  a: () => part("pending").querySelector("input")?.focus(),
  "/": () => (showPane("sidebar"), part("search").focus()),
  "?": () => find("keys", HTMLDialogElement).showModal(),
};

addEventListener("keydown", (event) => {
  const field = event.target instanceof HTMLElement && event.target.matches("input, textarea, select") && event.target;
  if (field && event.key === "Escape") field.blur();
  const isBusy = field || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]");
  if (isBusy || !team.length || !Object.hasOwn(KEYS, event.key)) return;
  event.preventDefault();
  KEYS[event.key]();
});
document.addEventListener("visibilitychange", () => current?.onVisibilityChange());
addEventListener("hashchange", navigate);
addEventListener("signed-out", signOut);

const name = find("name", HTMLInputElement);
name.value = localStorage.getItem("name") ?? "";
name.oninput = () => localStorage.setItem("name", name.value);

const { style } = document.documentElement;
style.colorScheme = localStorage.getItem("theme") ?? "";
part("theme").onclick = () => {
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (style.colorScheme = isDark ? "light" : "dark"));
};

part("sign-in").onsubmit = (event) => {
  event.preventDefault();
  return signIn(find("token", HTMLInputElement).value.trim());
};
part("new-chat").onclick = newChat;
part("show-keys").onclick = KEYS["?"];
part("sidebar").addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.closest("a")) showPane("chat");
});
for (const tab of part("panes").querySelectorAll("button")) tab.onclick = () => showPane(tab.dataset.pane ?? "chat");

setInterval(refresh, REFRESH_MS);
await navigate();
