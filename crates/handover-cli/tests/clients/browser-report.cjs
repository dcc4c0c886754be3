// Reads the report in Chromium: of an empty store, and then of a team of 25 in two versions.

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { readFileSync, writeFileSync } = require("node:fs");
const { test } = require("node:test");
const { Replica } = require("./browser-servers.cjs");
const {
  assertAccessible,
  assertFitsAPhone,
  clickButton,
  expectText,
  openDesk,
  saveScreenshot,
  withBrowser,
} = require("./browser-support.cjs");
const { Model, TOPICS, writeTeam } = require("./browser-team.cjs");

const DAY_MS = 24 * 60 * 60 * 1000;

/** An id that would change the page's title if the page treated it as HTML. */
const MARKUP = "<img src=x onerror=document.title='pwned'>";

let model;
let server;

withBrowser(
  async () => {
    model = await Model.start();
    await deploy("Help the customer.");
  },
  () => server.kill(),
);

/** Starts a server for a version of the team. */
async function deploy(instructions) {
  server?.kill();
  writeTeam(model.url, instructions);
  const team = readFileSync("team.toml", "utf8");
  writeFileSync("team.toml", `prices."mock/main" = { input = 2.0, output = 8.0 }\n${team}`);
  server = await Replica.start();
}

function handover(...words) {
  return execFileSync(process.env.HANDOVER_BINARY, words, { encoding: "utf8" });
}

/** Imports a copy of a thread whose runs were some days ago. `edit` may change the log's text. */
function importCopy(thread, id, daysAgo, edit = (log) => log) {
  const earlier = (_, time) => `"at":${Number(time) - daysAgo * DAY_MS}`;
  const log = handover("threads", "export", thread).replaceAll(/"at":(\d+)/g, earlier);
  writeFileSync("log.jsonl", edit(log));
  handover("threads", "import", id, "log.jsonl");
}

async function holdConversations() {
  for (const [index, topic] of TOPICS.slice(0, 16).entries()) {
    for (let number = 0; number <= (index * 5) % 4; number++) {
      await server.send(`${topic}-${number}`, `route ${topic}`);
    }
  }
  await server.send("bouncing", "route billing front");
  await server.send("circling", "route orders front orders");
  await server.send("angry", "route desk");
  await server.send("refunding", "I want a refund.");
  await server.send("rude", "My password is 1234.");
  for (const daysAgo of [1, 2, 3, 20]) importCopy("billing-0", `older-${daysAgo}`, daysAgo);
  importCopy("angry", MARKUP, 2, (log) => log.replaceAll('"desk"', `"${MARKUP}"`));

  await deploy("Help the customer, and be brief.");
  await server.send("later-1", "route returns");
  await server.send("later-2", "Please look up my order.");
}

async function openReport() {
  const page = await openDesk(server.url, await server.operatorToken("night shift"));
  await page.keyboard.press("r");
  await expectText(page, / in \d+ threads?$/, "#report-summary");
  return page;
}

/** Returns the texts of a table's row that has this title. */
function row(page, table, title) {
  const rows = page.getByRole("region", { name: table }).getByRole("row");
  const header = page.getByRole("rowheader", { name: title, exact: true });
  return rows.filter({ has: header }).getByRole("cell").allTextContents();
}

async function showPart(page, title) {
  const heading = page.getByRole("heading", { name: title, exact: true });
  await heading.evaluate((element) => element.scrollIntoView());
  await saveScreenshot(page, `report-${title.split(" ").at(-1).toLowerCase()}`);
}

test("an empty store says that there is nothing to report", async () => {
  const page = await openReport();

  await expectText(page, "No runs in this period");
  await page.getByLabel("Period").selectOption("All time");
  await expectText(page, "No runs yet");
  await assertAccessible(page);
  await saveScreenshot(page, "report-empty");

  await page.goto(`${server.url}/#report=lately`);
  await expectText(page, "neither a duration nor a date", "#report-problem");
});

test("the figures are shown by agent, by day, by handoff and by version", async () => {
  await holdConversations();
  const report = await server.asOperator("report?since=7d");
  const page = await openReport();
  await saveScreenshot(page, "report");

  const [runs, failed, tokens] = await row(page, "Figures by agent", "billing");
  assert.deepEqual([runs, failed, tokens], ["7", "0", "833"]);
  await page.getByLabel("Order of the agents").selectOption("Sort by approvals");
  await expectText(page, "front", '[aria-label="Figures by agent"] tbody tr >> nth=0');

  await page.getByLabel("Whose days to show").selectOption("billing");
  assert.equal((await row(page, "Figures by day", report.days[0].day))[0], "1");
  await showPart(page, "By day");

  const arrow = page.locator('.flow .edge[data-way="front billing"]');
  assert.equal(await arrow.locator("title").textContent(), "front → billing: 7");
  assert.equal(await page.locator(".flow .node").count(), 25);
  assert.deepEqual(await row(page, "Handoffs and tasks", `front → ${MARKUP}`), ["1"]);
  await showPart(page, "Handoffs");

  const newestFirst = report.versions.map((version) => String(version.runs)).toReversed();
  assert.deepEqual(await row(page, "Figures by version", "Runs"), newestFirst);
  await expectText(page, `Current${report.versions[1].version}`, "#report");
  await showPart(page, "Versions");
  await showPart(page, "Conversations to look at");

  await assertAccessible(page);
  await assertFitsAPhone(page);
  const sideways = await page.locator("#report-body").evaluate((box) => box.scrollWidth);
  assert.equal(sideways, await page.locator("#report-body").evaluate((box) => box.clientWidth));
  await assertAccessible(page);
  assert.notEqual(await page.title(), "pwned");
});

test("a listed conversation opens by keyboard, and the way back leads to the same place", async () => {
  const page = await openReport();
  await page.getByLabel("Period").selectOption("Last 30 days");
  await expectText(page, "52 runs", "#report-summary");

  await page.getByRole("list", { name: "Refused a transfer" }).getByRole("link").focus();
  await page.keyboard.press("Enter");
  await expectText(page, "circling", "#title");

  await page.goBack();
  await expectText(page, "52 runs", "#report-summary");
  assert.ok((await page.locator("#report-body").evaluate((box) => box.scrollTop)) > 0);

  await server.asOperator("threads/circling", undefined, "DELETE");
  await clickButton(page, "Refresh");
  await expectText(page, "51 runs", "#report-summary");
  assert.equal(await page.getByRole("list", { name: "Refused a transfer" }).count(), 0);
});
