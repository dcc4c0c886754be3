// <handover-chat> on a site of another origin, whose styles and policy are as strict as can be.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { Line, Replica, startSite } = require("./browser-servers.cjs");
const {
  assertAccessible,
  assertFitsAPhone,
  eventually,
  expectField,
  expectGone,
  expectText,
  messageField,
  openChat,
  saveScreenshot,
  typeMessage,
  withBrowser,
} = require("./browser-support.cjs");
const { Model, writeTeam } = require("./browser-team.cjs");

let model;
let server;
let site;

withBrowser(
  async () => {
    model = await Model.start();
    site = await startSite();
    writeTeam(model.url);
    server = await Replica.start("--allow-origin", site);
  },
  () => server.kill(),
);

async function visit(user, { type, ...tokenOptions } = {}) {
  const line = await Line.to(server);
  const page = await openChat(site, line.url, await server.customerToken(user, tokenOptions), type);
  return { page, line };
}

/** Returns all that a customer has written, which must be in one thread. */
async function messagesOf(user) {
  const threads = await server.threadsOf(user);
  assert.equal(threads.length, 1);
  return server.customerMessages(threads[0]);
}

/** Loads the site again, and restores the line only once the old page can no longer use it. */
async function reloadWithLine(page, line) {
  const address = page.url();
  await page.goto(`${site}/site.css`);
  line.restore();
  await page.goto(address);
}

function setProperty(page, name, value) {
  return page
    .locator("handover-chat")
    .evaluate((chat, entry) => Object.assign(chat, entry), { [name]: value });
}

for (const type of ["", "module"]) {
  test(`a script tag of the type "${type}" gives a chat that the site's styles do not reach`, async () => {
    const { page } = await visit(`tag-${type}`, { type });
    await expectText(page, "How can we help?");
    await saveScreenshot(page, "chat-empty");

    await typeMessage(page, "Which <b>plans</b> are there?");

    await expectText(page, "Pro", ".markdown td strong");
    await expectText(page, "Which <b>plans</b> are there?");
    assert.equal(await page.locator("img, a[href^=javascript]").count(), 0);
    const style = await page.locator(".you .bubble").evaluate((bubble) => {
      const { fontSize, letterSpacing, textTransform } = getComputedStyle(bubble);
      return [fontSize, letterSpacing, textTransform];
    });
    assert.deepEqual(style, ["15px", "normal", "none"]);
    await assertAccessible(page);
    await assertFitsAPhone(page);
    await saveScreenshot(page, "chat-markdown");
  });
}

test("an answer is shown as it comes, with its Markdown", async () => {
  const { page } = await visit("streamed");
  await typeMessage(page, "Answer slowly.");
  const reply = await model.slowReply();
  await page.getByRole("img", { name: "An answer is being written" }).waitFor();
  await saveScreenshot(page, "chat-typing");

  reply.write("It is **on its way** and ");
  await expectText(page, "on its way", ".markdown strong");
  reply.end("nearly there.");

  await expectText(page, "It is on its way and nearly there.", "[role=log][aria-live=polite]");
});

test("a burst keeps its order and gets one answer", async () => {
  const { page } = await visit("burst");
  await typeMessage(page, "Answer slowly.");
  const reply = await model.slowReply();

  const burst = ["One", "Two", "Two", "Three", "Four", "Five", "Six", "Seven"];
  for (const text of burst) await typeMessage(page, text);
  await expectGone(page, "text=Sending…");
  reply.end("This draft is set aside.");

  await expectText(page, "Glad to help.");
  assert.deepEqual(await page.locator(".bubble").allTextContents(), [
    "Answer slowly.",
    ...burst,
    "Glad to help.",
  ]);
});

test("a whole conversation can be had by keyboard, with a confirmation and a file", async () => {
  const { page } = await visit("keys");
  const choosing = page.waitForEvent("filechooser");
  await expectText(page, "How can we help?");
  for (const key of ["Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  const chooser = await choosing;
  await chooser.setFiles({
    name: "letter.txt",
    mimeType: "text/plain",
    buffer: Buffer.from("I am moving."),
  });
  await page.getByRole("button", { name: "Remove letter.txt" }).waitFor();
  await saveScreenshot(page, "chat-file");
  await page.keyboard.press("Tab");
  await page.keyboard.type("Please cancel my plan.\n");

  await page.getByRole("group", { name: "Cancel the plan Pro?" }).waitFor();
  assert.match(JSON.stringify(model.requests.at(-1)), /I am moving\./);
  await assertAccessible(page);
  await saveScreenshot(page, "chat-question");
  for (let presses = 0; presses < 3; presses += 1) await page.keyboard.press("Shift+Tab");
  await page.keyboard.press("Enter");

  await expectText(page, "Confirmed");
  await expectText(page, "That is dealt with.");
  await expectText(page, "letter.txt");
});

test("a shown result reaches the site as an event, and its widget has a place in the chat", async () => {
  const { page } = await visit("widget");
  const shown = async () => {
    const events = await page.evaluate(() => window.chatEvents);
    return events.map((event) => ({ ...event, slot: typeof event.slot }));
  };
  const lookup = {
    type: "handover-show",
    slot: "string",
    tool: "look_up",
    arguments: { order: "A1" },
    result: { state: "shipped" },
  };

  await typeMessage(page, "Please look up my order.");
  await expectText(page, "That is dealt with.");
  await expectText(page, "Widget for look_up");
  assert.deepEqual(await shown(), [{ ...lookup, replayed: false }]);

  await page.reload();
  await expectText(page, "Widget for look_up");
  assert.deepEqual(await shown(), [{ ...lookup, replayed: true }]);
});

test("a second tab has the same conversation, even if it was opened before that began", async () => {
  const { page } = await visit("tabs");
  const second = await page.context().newPage();
  await second.goto(page.url());
  await expectText(second, "How can we help?");

  await typeMessage(page, "From the first tab");
  await expectText(second, "From the first tab");
  await typeMessage(second, "From the second tab");

  await expectText(page, "From the second tab");
  assert.deepEqual(await messagesOf("tabs"), ["From the first tab", "From the second tab"]);
});

test("a message whose answer was lost is stored once, also after a reload", async () => {
  const { page, line } = await visit("lost");
  const isCut = line.cutAfterNextCommand();
  await typeMessage(page, "Only once, please.");
  await isCut;
  await expectText(page, "No connection");
  await messageField(page).fill("A draft");
  await saveScreenshot(page, "chat-offline");

  await reloadWithLine(page, line);

  await expectText(page, "Glad to help.");
  await expectGone(page, "text=Sending…");
  await expectField(messageField(page), "A draft");
  assert.deepEqual(await messagesOf("lost"), ["Only once, please."]);
});

test("a message whose files could not be kept through a reload is not sent without them", async () => {
  const { page, line } = await visit("large");
  line.cut();
  const file = { name: "scan.png", mimeType: "image/png", buffer: Buffer.alloc(6 << 20) };
  await page.locator("input[type=file]").setInputFiles(file);
  await typeMessage(page, "Here is the scan.");
  await expectText(page, "Sending…");

  await reloadWithLine(page, line);

  await expectText(page, "That could not be sent.");
  await expectField(messageField(page), "Here is the scan.");
  assert.deepEqual(await server.threadsOf("large"), []);
});

test("the site is told of an expired token, and what waited goes out under the new one", async () => {
  const { page } = await visit("expiring", { expires_in: 6 });
  await typeMessage(page, "Before");
  await page.waitForFunction(() => window.chatEvents.length > 0);
  await expectText(page, "Your session has expired.");
  await typeMessage(page, "Between");

  await setProperty(page, "token", await server.customerToken("expiring"));

  await eventually(async () =>
    assert.deepEqual(await messagesOf("expiring"), ["Before", "Between"]),
  );
  await expectGone(page, "text=Your session has expired.");
  assert.deepEqual(await page.evaluate(() => window.chatEvents), [{ type: "handover-expired" }]);
});

test("another customer's token shows nothing of the first, and sends nothing of theirs", async () => {
  const { page, line } = await visit("earlier");
  await typeMessage(page, "My own words");
  await expectText(page, "Glad to help.");
  line.cut();
  await typeMessage(page, "My unsent words");

  await setProperty(page, "token", await server.customerToken("later"));
  line.restore();

  await expectText(page, "How can we help?");
  await typeMessage(page, "Hello");
  await expectText(page, "Glad to help.");
  assert.deepEqual(await page.locator(".you .bubble").allTextContents(), ["Hello"]);
  assert.deepEqual(await messagesOf("later"), ["Hello"]);
});

test("with other words and colours, nothing that a customer meets is English", async () => {
  const { page, line } = await visit("french");
  const names = await page.evaluate(
    async (url) => Object.keys((await import(url)).DEFAULT_WORDS),
    `${line.url}/page/chat/words.js`,
  );
  await setProperty(
    page,
    "words",
    Object.fromEntries(names.map((name, index) => [name, `«${index}»`])),
  );
  await page
    .locator("main")
    .evaluate((main) => main.style.setProperty("--handover-accent", "rgb(0, 90, 60)"));

  await typeMessage(page, "Je veux a refund.");
  await expectText(page, "Un collègue doit valider.");
  await typeMessage(page, "Mon password");
  await expectText(page, "Je ne peux pas vous aider.", "[role=alert]");
  await expectField(messageField(page), "Mon password");

  const spoken = await page.locator("handover-chat").ariaSnapshot();
  const ownWords =
    /Je veux a refund|Un collègue doit valider|Mon password|Je ne peux pas vous aider/g;
  const roles = /- (region|log|status|alert|paragraph|textbox|text|button)/g;
  assert.doesNotMatch(spoken.replace(ownWords, "").replace(roles, ""), /[a-z]/i);
  const colour = await page
    .locator(".you .bubble")
    .evaluate((bubble) => getComputedStyle(bubble).backgroundColor);
  assert.equal(colour, "rgb(0, 90, 60)");
});
