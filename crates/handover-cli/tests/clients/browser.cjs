// Uses the web page in Chromium as an operator would. The steps run in order, on one page.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { APPLICATION_TOKEN, Replica } = require("./browser-servers.cjs");
const {
  PHONE,
  assertFitsAPhone,
  clickButton,
  expectText,
  newPage,
  saveScreenshot,
  typeMessage,
  withBrowser,
} = require("./browser-support.cjs");

/** A message that would change the page's title if the page treated it as HTML. */
const MARKUP = `<img src=x onerror="document.title='pwned'"><script>document.title='pwned'</script>`;

let server;

withBrowser(
  async () => (server = await Replica.start()),
  () => server.kill(),
);

async function signIn(page) {
  await page.goto(server.url);
  await page.getByLabel("Token").fill(APPLICATION_TOKEN);
  await clickButton(page, "Sign in");
  await expectText(page, "This page is for operators", "#sign-in");
  await saveScreenshot(page, "sign-in");

  await page.goto(server.link);
  await expectText(page, "No thread is open");
  assert.ok(!page.url().includes("token"));
  await page.getByLabel("Your name").fill("night shift");
  await saveScreenshot(page, "new");
}

/** Starts two further threads: one with delegates, and one that waits for an approval. */
async function receiveOtherCustomers() {
  await server.send("order-1187", "I can't log in and my payment failed.");
  await server.send("order-1192", "Why is my invoice so high? I want a refund.");
}

async function watchAHandoff(page) {
  await clickButton(page, "Talk to the team");
  await typeMessage(page, "I was charged twice for March.");
  await expectText(page, "Here is what you were charged");
  await page.locator('.edge.lit[data-way="triage billing"]').waitFor({ state: "attached" });
  await saveScreenshot(page, "handoff");

  await page.getByTitle("See what billing was sent").first().click();
  await expectText(page, '[Handed off from "triage"]', "#prompt");
  await page.keyboard.press("Escape");
}

async function approveARefund(page) {
  await typeMessage(page, "Please refund one.");
  await page.getByRole("link", { name: "It needs a person" }).click();
  await expectText(page, "triage handed off to billing");
  await expectText(page, "ch_302", "#pending");
  await expectText(page, "2", "#inbox-count");
  await saveScreenshot(page, "approval");

  await clickButton(page, "Approve");
  await expectText(page, "order-1192", "#title");
  await page.locator("#notice a").click();
  await expectText(page, "refund was approved by night shift");
  await expectText(page, "Done: ch_302 is refunded.");
}

async function takeOverAndHandBack(page) {
  await clickButton(page, "Take over");
  await expectText(page, "Held by you", "#standing");

  const thread = await page.locator("#title").textContent();
  await server.send(thread, MARKUP);
  await expectText(page, MARKUP);

  await typeMessage(page, "I have checked it: the money is on its way.");
  await expectText(page, "desk · night shift");
  await saveScreenshot(page, "taken-over");

  await clickButton(page, "Hand back");
  await page.locator("#notice a").click();
  await expectText(page, "Reassigned from desk to triage");
}

async function seeWhatANarrowViewHides(page) {
  await server.send(await page.locator("#title").textContent(), "Now the app crashes.");
  await expectText(page, "Which error message do you see?");

  await page.getByTitle("See what technical was sent").click();
  await expectText(page, "I was charged twice for March.", "#prompt .hidden >> nth=0");
  await saveScreenshot(page, "prompt");
  await page.keyboard.press("Escape");
}

async function searchForAThreadWithDelegates(page) {
  await page.keyboard.press("/");
  await page.keyboard.type("order-118");
  await page.locator("#threads li:only-child a").click();

  await expectText(page, "billing called lookup_invoice", ".delegate >> nth=0");
  await saveScreenshot(page, "delegates");
}

async function denyARefundOnAPhone(page) {
  await page.setViewportSize(PHONE);
  await page.getByRole("button", { name: /^Threads/ }).click();
  await page.getByRole("button", { name: /^Inbox/ }).click();
  await page.locator("#inbox a").click();
  await expectText(page, "ch_302", "#pending");
  await page.reload();
  await expectText(page, "ch_302", "#pending");
  await assertFitsAPhone(page);

  // The shortcut "a" moves the focus to the reason of the pending call.
  await page.keyboard.press("a");
  await page.keyboard.type("Not charged twice.");
  await clickButton(page, "Deny");
  await expectText(page, "The refund did not go through.");

  await clickButton(page, "Timeline");
  await saveScreenshot(page, "timeline");
}

test("someone tries the starter team, approves a refund, takes over and hands back", async () => {
  const page = await newPage();
  await signIn(page);
  await receiveOtherCustomers();
  await watchAHandoff(page);
  await approveARefund(page);
  await takeOverAndHandBack(page);
  await seeWhatANarrowViewHides(page);
  await searchForAThreadWithDelegates(page);
  await denyARefundOnAPhone(page);
  assert.notEqual(await page.title(), "pwned");
});
