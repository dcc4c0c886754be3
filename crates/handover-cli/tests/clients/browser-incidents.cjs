// Deals with incidents and waiting messages on the web page. The steps run in order, on one page.

const assert = require("node:assert/strict");
const {
  PHONE,
  clickButton,
  expectText,
  link,
  runInBrowser,
  saveScreenshot,
  sendAsCustomer,
  typeMessage,
} = require("./browser-support.cjs");

async function openThread(page, id) {
  await page.locator(`#threads a[data-thread="${id}"]`).click();
  await expectText(page, id, "#title");
}

function expectGone(page, selector) {
  return page.locator(selector).waitFor({ state: "detached" });
}

async function settleAnUnknownOutcome(page) {
  await sendAsCustomer("order-2204", "Please close my account.");
  await expectText(page, 'Outcome unknown: close_account {"account":"acc_17"}', "#inbox");
  await openThread(page, "order-2204");

  await expectText(page, "Outcome unknown", ".call");
  await expectText(page, "acc_17", "#incidents");
  await expectText(page, "Idempotency key", "#incidents");
  await saveScreenshot(page, "unknown-outcome");

  // The shortcut "a" moves the focus to the note, and the note outlasts the thread's next run.
  await page.keyboard.press("a");
  await page.keyboard.type("It was closed.");
  await sendAsCustomer("order-2204", "Hello?");
  await expectText(page, "I can help with billing");
  await page.keyboard.type(" I told them.");
  await clickButton(page, "Settle");

  await expectText(page, "An incident was settled by night shift");
  await expectText(page, "It was closed. I told them.");
  await expectGone(page, ".incident");
  await expectGone(page, '#inbox a[data-thread="order-2204"]');
}

async function seeACutReplyAndItsFailedRun(page) {
  await page.getByLabel("Status").selectOption("With incidents");
  await expectGone(page, '#threads a[data-thread="edited"]');
  await openThread(page, "cut");
  await page.getByLabel("Status").selectOption("Any status");

  await expectText(page, "Cut off", ".message:has-text('Basic, Pro and')");
  await expectText(page, "The run failed", "#incidents");
  await expectText(page, "Failed: ", "#inbox");
  await saveScreenshot(page, "failed");
}

async function seeARunThatWasTakenBack(page) {
  await openThread(page, "edited");
  await expectText(page, "ch_401");

  const takenBack = await page.locator(".taken-back .user").allTextContents();
  assert.deepEqual(takenBack, ["My invoice for March?"]);
  await expectText(page, "Taken back", "#timeline");
  await saveScreenshot(page, "taken-back");
}

async function seeACallThatWasNotRunAgain(page) {
  await clickButton(page, "New chat");
  await typeMessage(page, "Send me a receipt.");
  await expectText(page, "The receipt is on its way.");

  const pills = await page.locator(".call .pill").allTextContents();
  assert.deepEqual(pills, ["Done", "Not run again"]);
}

async function readQueuedMessagesBeforeDeciding(page) {
  await sendAsCustomer("order-2210", "Please refund it.");
  await openThread(page, "order-2210");
  await expectText(page, "ch_302", "#pending");

  await sendAsCustomer("order-2210", "No wait, I meant April.", "queue");
  await expectText(page, "No wait, I meant April.", "#queued");
  const message = await page.locator("#queued").boundingBox();
  const approval = await page.locator("#pending").boundingBox();
  assert.ok(message.y < approval.y);
  await saveScreenshot(page, "queued");
}

async function queueAMessageAndHaveOneTurnedAway(page) {
  await typeMessage(page, "Are you there?");
  await expectText(page, "Are you there?", "#queued");
  await expectGone(page, "#outgoing .message");
  assert.equal(await page.locator("#text").inputValue(), "");

  await typeMessage(page, "My password is tulip.");
  await expectText(page, "no_secrets blocked the message", "#problem");
  await page.waitForFunction(() => document.querySelector("#text").value.includes("tulip"));
  await page.locator("#text").fill("");
}

async function approveJustAfterTheUserHasWritten(page) {
  // The page's polls fail and then its timers stand still, so only the click can find the message.
  await page.route(/last=0/, (route) => route.abort());
  await page.clock.pauseAt(Date.now() + 60_000);
  await sendAsCustomer("order-2210", "Please stop!", "queue");
  await page.unrouteAll({ behavior: "wait" });
  await clickButton(page, "Approve");

  await expectText(page, "The user has just written again", "#problem");
  await expectText(page, "Please stop!", "#queued");
  await page.clock.resume();

  await clickButton(page, "Deny");
  await expectText(page, "ch_401", "#conversation");
  await expectText(page, "Please stop!", "#conversation");
  await expectGone(page, "#queued .message");
}

async function queueAMessageBehindARunAndStopThatRun(page) {
  const slowRun = sendAsCustomer("order-2215", "Please export my data.");
  await openThread(page, "order-2215");
  await expectText(page, "Under way", ".call");

  await typeMessage(page, "Hello?");
  await expectText(page, "Hello?", "#queued");
  await clickButton(page, "Stop");
  await slowRun;

  await expectText(page, "Outcome unknown", ".call");
  await expectText(page, "export_data", "#incidents");
  await expectText(page, "I can help with billing", "#conversation");
  await expectGone(page, "#queued .message");
}

async function handBackAnUnansweredMessage(page) {
  await openThread(page, "order-2204");
  await clickButton(page, "Take over");
  await expectText(page, "With a person", "#standing");
  await sendAsCustomer("order-2204", "Now the app crashes.");
  await expectText(page, "Now the app crashes.");

  await clickButton(page, "Hand back");
  await expectText(page, "Which error message do you see?");
}

async function seeAnIncidentOnAPhone(page) {
  await openThread(page, "cut");
  await page.setViewportSize(PHONE);
  await page.emulateMedia({ colorScheme: "dark" });
  await expectText(page, "The run failed", "#incidents");

  const contentWidth = await page.evaluate(() => document.documentElement.scrollWidth);
  assert.equal(contentWidth, PHONE.width);
  await saveScreenshot(page, "narrow-incident");
}

async function useThePage(page) {
  await page.clock.install();
  await page.goto(link);
  await page.getByLabel("Your name").fill("night shift");

  await settleAnUnknownOutcome(page);
  await seeACutReplyAndItsFailedRun(page);
  await seeARunThatWasTakenBack(page);
  await seeACallThatWasNotRunAgain(page);

  await readQueuedMessagesBeforeDeciding(page);
  await queueAMessageAndHaveOneTurnedAway(page);
  await approveJustAfterTheUserHasWritten(page);
  await queueAMessageBehindARunAndStopThatRun(page);

  await handBackAnUnansweredMessage(page);
  await seeAnIncidentOnAPhone(page);
}

void runInBrowser(useThePage);
