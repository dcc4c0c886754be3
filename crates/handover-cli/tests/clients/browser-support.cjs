// What the scripts that use the operators' page and the chat in Chromium share.
//
// They run in the folder of a team, and HANDOVER_BINARY names the program that serves it. If
// HANDOVER_TEST_SCREENSHOTS names a folder, each state is saved there, light and dark, wide and narrow.

const assert = require("node:assert/strict");
const { after, afterEach, before } = require("node:test");
const axe = require("axe-core");
const { chromium } = require("playwright-core");

const screenshotFolder = process.env.HANDOVER_TEST_SCREENSHOTS;

const DESKTOP = { width: 1360, height: 820 };
const PHONE = { width: 390, height: 780 };

let browser;

/** Script errors, policy violations and requests to other hosts, in the current test. */
const faults = [];

/** Gives the script's tests a browser. `start` and `stop` do the same for its servers. */
function withBrowser(start, stop) {
  before(async () => {
    browser = await chromium.launch({ executablePath: process.env.HANDOVER_TEST_CHROMIUM });
    await start();
  });
  afterEach(async () => {
    for (const context of browser.contexts()) await context.close();
    assert.deepEqual(faults.splice(0), []);
  });
  after(async () => {
    await browser.close();
    stop();
  });
}

/** Opens a page in a browser profile of its own. */
async function newPage() {
  const context = await browser.newContext({ viewport: DESKTOP });
  context.on("weberror", (error) => faults.push(error.error().stack));
  context.on("console", (message) => {
    if (/Security Policy|Trusted/.test(message.text())) faults.push(message.text());
  });
  context.on("request", (request) => {
    if (!request.url().startsWith("http://127.0.0.1:")) faults.push(request.url());
  });
  return context.newPage();
}

/** Opens the operators' page, signed in, and at a thread if one is given. */
async function openDesk(url, token, thread) {
  const page = await newPage();
  await page.goto(`${url}/#token=${token}${thread ? `&thread=${thread}` : ""}`);
  await page
    .locator(thread ? "#standing .pill" : "#inbox-tab")
    .first()
    .waitFor();
  return page;
}

/** Opens a site that has the chat. `type` is that of its script tag. */
async function openChat(site, server, token, type = "") {
  const page = await newPage();
  await page.goto(`${site}/?${new URLSearchParams({ server, token, type })}`);
  await page.locator("handover-chat textarea").waitFor();
  return page;
}

async function saveScreenshot(page, name) {
  if (!screenshotFolder) return;

  // Buttons are dimmed for a moment after the page has changed.
  await expectGone(page, '[aria-disabled="true"]');
  const size = page.viewportSize();
  for (const [sizeName, viewport] of Object.entries({ wide: DESKTOP, phone: PHONE })) {
    await page.setViewportSize(viewport);
    for (const colorScheme of ["dark", "light"]) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: `${screenshotFolder}/${name}-${sizeName}-${colorScheme}.png` });
    }
  }
  await page.setViewportSize(size);
}

/** Asserts that axe finds nothing in the page, whether it is light or dark. */
async function assertAccessible(page) {
  await expectGone(page, '[aria-disabled="true"]');
  await page.evaluate(axe.source);
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate("axe.run({ preload: false })");
    const found = violations.map(
      ({ id, nodes }) => `${id}: ${nodes.map((node) => node.html).join()}`,
    );
    assert.deepEqual(found, []);
  }
}

async function assertFitsAPhone(page) {
  await page.setViewportSize(PHONE);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), PHONE.width);
}

function clickButton(page, name) {
  return page.getByRole("button", { name, exact: true }).first().click();
}

/** Waits until `text` is visible in the middle of the page, or in the element that `selector` names. */
function expectText(page, text, selector = "main") {
  return page.locator(selector).getByText(text).filter({ visible: true }).first().waitFor();
}

function expectGone(page, selector) {
  return page.locator(selector).first().waitFor({ state: "hidden" });
}

/** Returns the field for a message or a reply, whichever the page shows. */
function messageField(page) {
  return page.locator("#text, .composer textarea").filter({ visible: true });
}

/** Opens a new trial, and waits until it has taken the place of whatever was open. */
async function tryTheTeam(page) {
  await clickButton(page, "Try the team");
  await expectText(page, "Talk to the team", "#trial");
}

async function typeMessage(page, text) {
  await messageField(page).fill(text);
  await page.keyboard.press("Enter");
  // The chat takes the text only once any files have been read.
  await page.evaluate(() => new Promise(requestAnimationFrame));
}

/** Waits until `check` no longer throws. */
async function eventually(check) {
  const deadline = Date.now() + 30_000;
  while (true) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await new Promise((resolve) => setTimeout(resolve, 100));
  }
}

function expectField(field, text) {
  return eventually(async () => assert.equal(await field.inputValue(), text));
}

module.exports = {
  PHONE,
  assertAccessible,
  assertFitsAPhone,
  clickButton,
  eventually,
  expectField,
  expectGone,
  expectText,
  messageField,
  newPage,
  openChat,
  openDesk,
  saveScreenshot,
  tryTheTeam,
  typeMessage,
  withBrowser,
};
