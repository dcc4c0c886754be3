// What the scripts that use the web page in Chromium share.
//
// Their usage is: node SCRIPT SERVER_URL APPLICATION_TOKEN SIGN_IN_LINK
//
// If HANDOVER_TEST_SCREENSHOTS names a folder, a picture of each state is saved there.

const assert = require("node:assert/strict");
const { chromium } = require("playwright-core");

const [url, applicationToken, link] = process.argv.slice(2);
const screenshotFolder = process.env.HANDOVER_TEST_SCREENSHOTS;

const DESKTOP = { width: 1360, height: 820 };
const PHONE = { width: 390, height: 780 };

/** Sends a customer's message, as an application does. */
function sendAsCustomer(thread, text, whenBusy = "reject") {
  return fetch(`${url}/threads/${encodeURIComponent(thread)}/messages`, {
    method: "POST",
    headers: { authorization: `Bearer ${applicationToken}` },
    body: JSON.stringify({ text, when_busy: whenBusy }),
  });
}

async function saveScreenshot(page, name) {
  if (screenshotFolder) {
    await page.screenshot({ path: `${screenshotFolder}/${name}.png` });
  }
}

function clickButton(page, name) {
  return page.getByRole("button", { name, exact: true }).click();
}

/** Waits until `text` is visible in the conversation, or in the element that `selector` names. */
function expectText(page, text, selector = "#scroller") {
  return page.locator(selector).getByText(text).filter({ visible: true }).first().waitFor();
}

async function typeMessage(page, text) {
  await page.locator("#text").fill(text);
  await page.keyboard.press("Enter");
}

/** Returns a list that grows with script errors, policy violations and requests to other hosts. */
function collectFaults(page) {
  const faults = [];
  page.on("pageerror", (error) => {
    faults.push(error.message);
  });
  page.on("console", (message) => {
    if (/Security Policy|Trusted/.test(message.text())) {
      faults.push(message.text());
    }
  });
  page.on("request", (request) => {
    if (!request.url().startsWith(url)) {
      faults.push(request.url());
    }
  });
  return faults;
}

/** Opens a page, and fails if `useThePage` fails on it or leaves a fault. */
async function runInBrowser(useThePage) {
  const browser = await chromium.launch({ executablePath: process.env.HANDOVER_TEST_CHROMIUM });
  const page = await browser.newPage({ viewport: DESKTOP });
  const faults = collectFaults(page);

  try {
    await useThePage(page);
  } finally {
    await browser.close();
    // A fault explains a failed step better than the step's timeout does.
    assert.deepEqual(faults, []);
  }
}

module.exports = {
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
};
