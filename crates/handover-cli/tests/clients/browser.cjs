// A shift at the desk, in Chromium. With HANDOVER_TEST_SCREENSHOTS set, each state is saved to that folder.

const assert = require("node:assert/strict");
const { chromium } = require("playwright-core");

const [url, token, link] = process.argv.slice(2);
const { HANDOVER_TEST_CHROMIUM: executablePath, HANDOVER_TEST_SCREENSHOTS: screenshots } = process.env;
const MARKUP = `<img src=x onerror="document.title='pwned'"><script>document.title='pwned'</script>`;

function asUser(thread, text) {
  const init = { method: "POST", headers: { authorization: `Bearer ${token}` }, body: JSON.stringify({ text }) };
  return fetch(`${url}/threads/${encodeURIComponent(thread)}/messages`, init);
}

async function shift(page) {
  const shot = (name) => screenshots && page.screenshot({ path: `${screenshots}/${name}.png` });
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  const see = (text, within = "#scroller") => page.locator(within).getByText(text).first().waitFor();
  const write = async (text) => {
    await page.locator("#text").fill(text);
    await page.keyboard.press("Enter");
  };

  await page.goto(url);
  await page.getByLabel("Token").fill(token);
  await press("Sign in");
  await see("not the operators' token", "#sign-in");
  await shot("sign-in");
  await page.goto(link);
  await see("Talk to the team");
  assert.ok(!page.url().includes("token"));
  await shot("new");

  await asUser("order-1187", "I can't log in and my payment failed.");
  await asUser("order-1192", "Why is my invoice so high? I want a refund.");
  await write("I was charged twice for March.");
  await see("triage handed off to billing");
  await see("Here is what you were charged");
  await page.locator('.edge.lit[data-way="triage billing"]').waitFor({ state: "attached" });
  await shot("handoff");

  await page.getByTitle("See what billing was sent").first().click();
  await see('[Handed off from "triage"]', "#prompt");
  await page.keyboard.press("Escape");

  await write("Please refund one.");
  await see("ch_302", "#pending");
  await see("2", "#inbox-count");
  await shot("approval");
  await page.getByLabel("Your name").fill("night shift");
  await press("Approve");
  await see("refund was approved by night shift");
  await see("Done: ch_302 is refunded.");

  await press("Take over");
  await see("With a person", "#standing");
  const thread = await page.locator("#title").textContent();
  await asUser(thread, MARKUP);
  await see(MARKUP);
  await write("I have checked it: the money is on its way.");
  await see("desk · night shift");
  await page.emulateMedia({ colorScheme: "dark" });
  await shot("taken-over");
  await press("Hand back");
  await see("Reassigned from desk to triage");

  await write("Now the app crashes.");
  await see("Which error message do you see?");
  await page.getByTitle("See what technical was sent").click();
  await see("I was charged twice for March.", "#prompt .hidden >> nth=0");
  await shot("prompt");
  await page.keyboard.press("Escape");

  await page.emulateMedia({ colorScheme: "light" });
  await page.keyboard.press("/");
  await page.keyboard.type("order-118");
  await page.locator("#threads li:only-child a").click();
  await see("billing called lookup_invoice", ".delegate >> nth=0");
  await shot("delegates");

  await page.setViewportSize({ width: 390, height: 780 });
  await page.getByRole("button", { name: /^Threads/ }).click();
  await shot("narrow-threads");
  await page.locator("#inbox a").click();
  await see("ch_302", "#pending");
  await page.reload();
  await see("ch_302", "#pending");
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
  await shot("narrow-approval");
  await page.keyboard.press("a");
  await page.keyboard.type("Not charged twice.");
  await press("Deny");
  await see("The refund did not go through.");
  await press("Timeline");
  await shot("narrow-timeline");
  assert.notEqual(await page.title(), "pwned");
}

async function main() {
  const browser = await chromium.launch({ executablePath });
  const page = await browser.newPage({ viewport: { width: 1360, height: 820 } });
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
  try {
    await shift(page);
  } finally {
    await browser.close();
    assert.deepEqual(faults, []);
  }
}

void main();
