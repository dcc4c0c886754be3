// The entry point of the operators' page. It handles signing in, the address bar and the keyboard.

import { Details } from "./details.js";
import { byId, describeError, threadHash, typedById } from "./dom.js";
import { hideGoodNotice, hideNotice, showNotice } from "./notice.js";
import { ReportView } from "./report/view.js";
import { forgetToken, openSession, savedToken } from "./session.js";
import { ApiError, isRefusal } from "./shared/api.js";
import { Sidebar } from "./sidebar.js";
import { OpenThread } from "./thread.js";
import { Trial, randomTrial, trialHash } from "./trial.js";

/** @import { Session } from "./session.js" */
/** @import { Feed } from "./shared/feed.js" */

/**
 * What the middle and the right pane show: a thread, a trial, the report, or only the team.
 * @typedef {{close(): void, focus?(): void, feed?: Feed}} Place
 */

const POLL_INTERVAL_MS = 2000;
const TEAM_INTERVAL_MS = 30_000;

/**
 * The action for each key that is pressed outside a field.
 * @type {Map<string, () => unknown>}
 */
const SHORTCUTS = new Map([
  ["n", startTrial],
  ["j", () => desk?.sidebar.moveSelection(1)],
  ["k", () => desk?.sidebar.moveSelection(-1)],
  ["m", () => place?.focus?.()],
  ["a", focusCard],
  ["r", () => byId("report-link").click()],
  ["/", focusSearch],
  ["?", showShortcuts],
]);

/**
 * It is there for as long as someone is signed in.
 * @type {{session: Session, sidebar: Sidebar} | undefined}
 */
let desk;

/** @type {Place | undefined} */
let place;

/** @type {number | undefined} */
let signInRetry;

/**
 * Signs in, or says why that failed.
 * @param {string} token
 */
async function signIn(token) {
  clearTimeout(signInRetry);
  try {
    showDesk(await openSession(token));
  } catch (error) {
    const isUnknown = error instanceof ApiError && error.code === "unauthorized";
    if (isUnknown || isRefusal(error)) {
      forgetToken();
    } else {
      signInRetry = setTimeout(() => signIn(token), POLL_INTERVAL_MS);
    }

    const refusal = token ? "That token or link has expired, or is not valid. Get a new one." : "";
    showSignIn(isUnknown ? refusal : describeError(error));
  }
}

/** @param {Session} session */
function showDesk(session) {
  closeDesk();
  desk = { session, sidebar: new Sidebar(session) };
  session.api.addEventListener("change", () => onConnectionChange(session));

  const { user } = session.me;
  byId("name").hidden = user !== null;
  byId("who").textContent = user;
  // Where the application has signed the operator in, only the application can sign them out.
  byId("sign-out").hidden = !savedToken();

  typedById("token", HTMLInputElement).value = "";
  byId("sign-in").hidden = true;
  byId("offline").hidden = true;
  byId("desk").hidden = false;
  openPlaceInAddress();
}

/** @param {Session} session */
function onConnectionChange(session) {
  if (session !== desk?.session) return;
  byId("offline").hidden = !session.api.isOffline;

  if (session.api.tokenError) {
    forgetToken();
    showSignIn("Your sign-in has expired. Sign in again; what you have typed is kept.");
  }
}

/** @param {string} reason */
function showSignIn(reason) {
  closeDesk();
  byId("sign-in-error").textContent = reason;
  byId("sign-in").hidden = false;
  byId("desk").hidden = true;
  byId("token").focus();
}

function closeDesk() {
  place?.close();
  place = undefined;
  desk?.sidebar.close();
  desk?.session.close();
  desk = undefined;
  hideNotice();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

function signOut() {
  const hasUnsent = desk?.session.commands.outbox.commands.length;
  if (hasUnsent && !confirm("Some commands have not been answered. Sign out all the same?")) return;

  desk?.session.saved.clear();
  forgetToken();
  history.replaceState(null, "", location.pathname);
  showSignIn("You have signed out.");
}

function addressParameters() {
  return new URLSearchParams(location.hash.slice(1));
}

/** Shows what the address asks for, after signing in with any token that it holds. */
async function navigate() {
  const parameters = addressParameters();
  const token = parameters.get("token");

  // The token is removed, to keep it out of the history and out of any link that is copied.
  if (token) {
    parameters.delete("token");
    history.replaceState(null, "", parameters.size > 0 ? `#${parameters}` : location.pathname);
  }

  if (token || !desk) {
    await signIn(token ?? savedToken());
  } else {
    openPlaceInAddress();
  }
}

/** Opens the thread, the trial or the report that the address names, if it names one. */
function openPlaceInAddress() {
  if (!desk) return;
  const { session, sidebar } = desk;
  const threadId = addressParameters().get("thread");
  const trial = threadId ? null : addressParameters().get("try");
  const reportPeriod = threadId || trial ? null : addressParameters().get("report");
  const isReport = reportPeriod !== null;
  const isAnyOpen = Boolean(threadId || trial || isReport);

  place?.close();
  hideGoodNotice();
  byId("thread").hidden = !threadId;
  byId("trial").hidden = !trial;
  byId("report").hidden = !isReport;
  byId("nothing-open").hidden = isAnyOpen;
  byId("report-link").ariaCurrent = isReport ? "page" : null;
  byId("middle-pane").textContent = isReport ? "Report" : "Conversation";
  showPane(isAnyOpen ? "chat" : "sidebar");
  sidebar.select(threadId ?? "");

  if (threadId) {
    place = new OpenThread(session, threadId, (sentence) => moveOn(threadId, sentence));
  } else if (trial) {
    place = new Trial(session, trial);
    place.focus?.();
  } else if (isReport) {
    place = new ReportView(session, reportPeriod);
  } else {
    place = new Details(session);
  }
}

/**
 * Leaves a thread that needs nothing more for the one that has waited longest, if any waits.
 * @param {string} doneId
 * @param {string} sentence What was done.
 */
async function moveOn(doneId, sentence) {
  const donePlace = place;
  await desk?.sidebar.refresh();
  const nextId = desk?.sidebar.nextInInbox();
  if (!nextId || place !== donePlace) return;

  history.pushState(null, "", threadHash(nextId));
  openPlaceInAddress();
  showNotice("good", doneId, `${sentence} This is the next in the inbox.`);
  byId("title").focus();
}

function startTrial() {
  location.hash = trialHash(randomTrial());
}

/** No stored event tells of a queued message or of the other threads, so the page asks. */
function poll() {
  desk?.sidebar.poll();
  if (place?.feed?.summary && !document.hidden) void place.feed.refresh();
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
  // The event's own target would be the chat's host, and not the field within it.
  const [target] = event.composedPath();
  if (target instanceof HTMLElement && target.matches("input, textarea, select")) {
    if (event.key === "Escape") target.blur();
    return;
  }

  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  const isDialogOpen = document.querySelector("dialog[open]") !== null;
  if (hasModifier || isDialogOpen || !desk) return;

  const action = SHORTCUTS.get(event.key);
  if (action) {
    event.preventDefault();
    action();
  }
}

/** Keeps the name of an operator whose token has none, from one visit to the next. */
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
  byId("sign-out").onclick = signOut;
  byId("sign-in").onsubmit = async (event) => {
    event.preventDefault();
    await signIn(typedById("token", HTMLInputElement).value.trim());
  };
}

function setUpNavigation() {
  addEventListener("hashchange", navigate);
  addEventListener("keydown", onKeyDown);
  byId("new-trial").onclick = startTrial;
  byId("first-trial").onclick = startTrial;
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
setInterval(poll, POLL_INTERVAL_MS);
setInterval(() => desk?.session.refreshTeam().catch(() => {}), TEAM_INTERVAL_MS);

await navigate();
