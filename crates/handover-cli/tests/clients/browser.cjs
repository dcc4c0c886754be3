// Uses the web page in Chromium as an operator would. The steps run in order, on one page.

const assert = require("node:assert/strict");
const {
  PHONE,
  applicationToken,
  clickButton,
  expectText,
  link,
  runInBrowser,
  saveScreenshot,
  sendAsCustomer,
  typeMessage,
  url,
} = require("./browser-support.cjs");

/** A message that would change the page's title if the page treated it as HTML. */
const MARKUP = `<img src=x onerror="document.title='pwned'"><script>document.title='pwned'</script>`;

async function signIn(page) {
  await page.goto(url);
  await page.getByLabel("Token").fill(applicationToken);
  await clickButton(page, "Sign in");
  await expectText(page, "not the operators' token", "#sign-in");
  await saveScreenshot(page, "sign-in");

  await page.goto(link);
  await expectText(page, "Talk to the team");
  assert.ok(!page.url().includes("token"));
  await saveScreenshot(page, "new");
}

/** Starts two further threads: one with delegates, and one that waits for an approval. */
async function receiveOtherCustomers() {
  await sendAsCustomer("order-1187", "I can't log in and my payment failed.");
  await sendAsCustomer("order-1192", "Why is my invoice so high? I want a refund.");
}

async function watchAHandoff(page) {
  await typeMessage(page, "I was charged twice for March.");
  await expectText(page, "triage handed off to billing");
  await expectText(page, "Here is what you were charged");
  await page.locator('.edge.lit[data-way="triage billing"]').waitFor({ state: "attached" });
  await saveScreenshot(page, "handoff");

  await page.getByTitle("See what billing was sent").first().click();
  await expectText(page, '[Handed off from "triage"]', "#prompt");
  await page.keyboard.press("Escape");
}

async function approveARefund(page) {
  await typeMessage(page, "Please refund one.");
  await expectText(page, "ch_302", "#pending");
  await expectText(page, "2", "#inbox-count");
  await saveScreenshot(page, "approval");

  await page.getByLabel("Your name").fill("night shift");
  await clickButton(page, "Approve");
  await expectText(page, "refund was approved by night shift");
  await expectText(page, "Done: ch_302 is refunded.");
}

async function takeOverAndHandBack(page) {
  await clickButton(page, "Take over");
  await expectText(page, "With a person", "#standing");

  const thread = await page.locator("#title").textContent();
  await sendAsCustomer(thread, MARKUP);
  await expectText(page, MARKUP);

  await typeMessage(page, "I have checked it: the money is on its way.");
  await expectText(page, "desk · night shift");
  await saveScreenshot(page, "taken-over");

  await clickButton(page, "Hand back");
  await expectText(page, "Reassigned from desk to triage");
}

async function seeWhatANarrowViewHides(page) {
  await typeMessage(page, "Now the app crashes.");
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
  await saveScreenshot(page, "narrow-threads");

  await page.locator("#inbox a").click();
  await expectText(page, "ch_302", "#pending");
  await page.reload();
  await expectText(page, "ch_302", "#pending");
  const contentWidth = await page.evaluate(() => document.documentElement.scrollWidth);
  assert.equal(contentWidth, PHONE.width);
  await saveScreenshot(page, "narrow-approval");

  // The shortcut "a" moves the focus to the reason of the pending call.
  await page.keyboard.press("a");
  await page.keyboard.type("Not charged twice.");
  await clickButton(page, "Deny");
  await expectText(page, "The refund did not go through.");

  await clickButton(page, "Timeline");
  await saveScreenshot(page, "narrow-timeline");
}

async function useThePage(page) {
  await signIn(page);
  await receiveOtherCustomers();
  await watchAHandoff(page);
  await approveARefund(page);

  await page.emulateMedia({ colorScheme: "dark" });
  await takeOverAndHandBack(page);
  await seeWhatANarrowViewHides(page);
  await page.emulateMedia({ colorScheme: "light" });

  await searchForAThreadWithDelegates(page);
  await denyARefundOnAPhone(page);
  assert.notEqual(await page.title(), "pwned");
}

void runInBrowser(useThePage);
