// Deals with incidents and waiting messages on the web page. The steps run in order, on one page.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { Replica } = require("./browser-servers.cjs");
const {
  assertFitsAPhone,
  clickButton,
  expectGone,
  expectText,
  newPage,
  saveScreenshot,
  tryTheTeam,
  typeMessage,
  withBrowser,
} = require("./browser-support.cjs");

let server;

withBrowser(
  async () => (server = await Replica.start()),
  () => server.kill(),
);

async function openThread(page, id) {
  await clickButton(page, "All threads");
  await page.locator(`#threads a[data-thread="${id}"]`).click();
  await expectText(page, id, "#title");
}

async function settleAnUnknownOutcome(page) {
  await server.send("order-2204", "Please close my account.");
  await expectText(page, 'close_account {"account":"acc_17"}', "#inbox");
  await openThread(page, "order-2204");

  await expectText(page, "Outcome unknown", ".call");
  await expectText(page, "acc_17", "#incidents");
  await expectText(page, "Idempotency key", "#incidents");

  // The shortcut "a" moves the focus to the note, and the note outlasts the thread's next run.
  await page.keyboard.press("a");
  await page.keyboard.type("It was closed.");
  await server.send("order-2204", "Hello?");
  await expectText(page, "I can help with billing");
  await page.keyboard.type(" I told them.");
  await clickButton(page, "Settle");

  await page.locator("#notice a").click();
  await expectText(page, "An incident was settled by night shift");
  await expectText(page, "It was closed. I told them.");
  await expectGone(page, ".incident");
  await expectText(page, /^1$/, "#inbox-count");
}

async function seeACutReplyAndItsFailedRun(page) {
  await page.getByLabel("Status").selectOption("With incidents");
  await expectGone(page, '#threads a[data-thread="edited"]');
  await openThread(page, "cut");
  await page.getByLabel("Status").selectOption("Any status");

  await expectText(page, "Cut off", ".message:has-text('Basic, Pro and')");
  await expectText(page, "The run failed", "#incidents");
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
  await tryTheTeam(page);
  await typeMessage(page, "Send me a receipt.");
  await expectText(page, "The receipt is on its way.");
  await page.getByRole("link", { name: "Open at the desk" }).click();
  await expectText(page, "Not run again");

  const pills = await page.locator(".call .pill").allTextContents();
  assert.deepEqual(pills, ["Done", "Not run again"]);
}

async function readQueuedMessagesBeforeDeciding(page) {
  await server.send("order-2210", "Please refund it.");
  await openThread(page, "order-2210");
  await expectText(page, "ch_302", "#pending");

  await server.send("order-2210", "No wait, I meant April.", { when_busy: "queue" });
  await expectText(page, "No wait, I meant April.", "#queued");
  const message = await page.locator("#queued").boundingBox();
  const approval = await page.locator("#pending").boundingBox();
  assert.ok(message.y < approval.y);
  await saveScreenshot(page, "queued");

  await clickButton(page, "Deny");
  await page.locator("#notice a").click();
  await expectText(page, "ch_401", "#conversation");
  await expectGone(page, "#queued .message");
}

async function queueAMessageBehindARunAndStopThatRun(page) {
  const slowRun = server.send("order-2215", "Please export my data.");
  await openThread(page, "order-2215");
  await expectText(page, "Under way", ".call");

  const answer = server.send("order-2215", "Hello?", { when_busy: "queue" });
  await expectText(page, "Hello?", "#queued");
  page.once("dialog", (dialog) => dialog.accept());
  await clickButton(page, "Stop");
  await Promise.all([slowRun, answer]);

  await expectText(page, "Outcome unknown", ".call");
  await expectText(page, "export_data", "#incidents");
  await expectText(page, "I can help with billing", "#conversation");
  await expectGone(page, "#queued .message");
}

async function handBackAnUnansweredMessage(page) {
  await openThread(page, "order-2204");
  await clickButton(page, "Take over");
  await expectText(page, "With a person", "#standing");
  await server.send("order-2204", "Now the app crashes.");
  await expectText(page, "Now the app crashes.");

  await clickButton(page, "Hand back");
  await page.locator("#notice a").click();
  await expectText(page, "Which error message do you see?");
}

async function seeAnIncidentOnAPhone(page) {
  await openThread(page, "cut");
  await expectText(page, "The run failed", "#incidents");
  await assertFitsAPhone(page);
}

test("someone settles incidents and reads queued messages", async () => {
  const page = await newPage();
  await page.goto(server.link);
  await page.getByLabel("Your name").fill("night shift");

  await settleAnUnknownOutcome(page);
  await seeACutReplyAndItsFailedRun(page);
  await seeARunThatWasTakenBack(page);
  await seeACallThatWasNotRunAgain(page);

  await readQueuedMessagesBeforeDeciding(page);
  await queueAMessageBehindARunAndStopThatRun(page);

  await handBackAnUnansweredMessage(page);
  await seeAnIncidentOnAPhone(page);
});
