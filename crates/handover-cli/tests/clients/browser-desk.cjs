// The operators' page when people double-click, race each other and lose their network.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { Line, Replica } = require("./browser-servers.cjs");
const {
  assertAccessible,
  clickButton,
  eventually,
  expectField,
  expectGone,
  expectText,
  messageField,
  newPage,
  openDesk,
  saveScreenshot,
  tryTheTeam,
  typeMessage,
  withBrowser,
} = require("./browser-support.cjs");
const { Model, writeTeam } = require("./browser-team.cjs");

let model;
let server;

withBrowser(
  async () => {
    model = await Model.start();
    writeTeam(model.url);
    server = await Replica.start();
  },
  () => server.kill(),
);

/** Opens a thread as a named operator, over a line of their own. */
async function sitDown(name, thread) {
  const line = await Line.to(server);
  const page = await openDesk(line.url, await server.operatorToken(name), thread);
  return { page, line };
}

/** Creates a thread that dana has taken over. */
async function startHeldThread(thread) {
  await server.send(thread, "Hello");
  await server.asOperator(`threads/${thread}/reassign`, { agent: "desk", by: "dana" });
}

async function replies(thread) {
  const events = await server.events(thread, "human.reply");
  return events.map(({ by, text }) => `${by}: ${text}`);
}

/** Deletes every thread, so that the inbox holds only what a test puts there. */
async function deleteAllThreads() {
  const { threads } = await server.asOperator("threads?limit=1000");
  for (const { id } of threads) await server.asOperator(`threads/${id}`, undefined, "DELETE");
}

async function startTrial() {
  const { page } = await sitDown("dana");
  await tryTheTeam(page);
  return page;
}

function trialThread(page) {
  return `try-${new URL(page.url()).hash.replace("#try=", "")}`;
}

test("a reply that a colleague's hand-back has overtaken is refused, and its text is kept", async () => {
  await startHeldThread("overtaken");
  const { page, line } = await sitDown("dana", "overtaken");

  const isHeld = line.holdCommands();
  await typeMessage(page, "I will give you a refund.");
  await isHeld;
  await server.asOperator("threads/overtaken/reassign", { agent: "front", by: "eli" });
  line.restore();

  await expectText(page, "Out of date", "#problem");
  await expectField(messageField(page), "I will give you a refund.");
  await expectText(page, "Reassigned from desk to front");
  await saveScreenshot(page, "out-of-date");

  await messageField(page).press("Enter");
  await expectText(page, "The thread is with front", "#problem");
  await expectField(messageField(page), "I will give you a refund.");
  assert.deepEqual(await server.customerMessages("overtaken"), ["Hello"]);
  assert.deepEqual(await replies("overtaken"), []);
});

test("nothing can be written to a thread that has not loaded", async () => {
  const { page, line } = await sitDown("dana");
  line.cut();
  await page.evaluate(() => (location.hash = "thread=overtaken"));
  await expectText(page, "overtaken", "#title");

  await typeMessage(page, "I will give you a refund.");

  await expectText(page, "The thread is not loaded", "#problem");
  await expectField(messageField(page), "I will give you a refund.");
});

test("a double click, and a third click after it, approve one of two refunds", async () => {
  await server.send("double", "I want two refunds.");
  const { page } = await sitDown("dana", "double");
  await assertAccessible(page);
  await saveScreenshot(page, "two-approvals");

  // The cards stand at the end of the conversation, so either may come to be where the other was.
  const approve = page.getByRole("button", { name: "Approve" }).first();
  const { x, y } = await approve.boundingBox();
  await approve.dblclick({ position: { x: 9, y: 9 }, delay: 150 });
  await expectText(page, "refund was approved by dana");
  await expectGone(page, '[aria-disabled="true"]');
  await page.mouse.click(x + 9, y + 9);

  const decided = await server.events("double", "approval.decided");
  assert.equal(decided.length, 1);
  await expectText(page, "ch_2", "#pending");
});

test("after a decision the longest wait is next, and the pointer is not on its button", async () => {
  await deleteAllThreads();
  for (const thread of ["first", "second", "third"]) await server.send(thread, "I want a refund.");
  const { page } = await sitDown("dana", "second");

  const approve = page.getByRole("button", { name: "Approve" });
  const { x, y } = await approve.boundingBox();
  await approve.click({ position: { x: 9, y: 9 } });
  await expectText(page, "first", "#title");
  await expectText(page, "ch_1", "#pending");

  const underPointer = await page.evaluate(
    ([left, top]) => document.elementFromPoint(left, top).tagName,
    [x + 9, y + 9],
  );
  assert.notEqual(underPointer, "BUTTON");
  await expectText(page, "refund was approved", "#notice");
  await saveScreenshot(page, "moved-on");
});

test("an approver reads what came meanwhile, and approves other arguments", async () => {
  await server.send("changed", "I want a refund.");
  const { page, line } = await sitDown("dana", "changed");

  const isHeld = line.holdCommands();
  await clickButton(page, "Approve");
  await isHeld;
  await server.send("changed", "No wait, the other charge.", { when_busy: "join" });
  line.restore();
  await expectText(page, "Out of date", "#problem");
  await expectText(page, "No wait, the other charge.", "#scroller");

  await clickButton(page, "Change arguments");
  await page.getByLabel("Arguments to approve").fill("ch_9");
  await clickButton(page, "Approve");
  await expectText(page, "not a JSON object", "#problem");
  await page.getByLabel("Arguments to approve").fill('{"charge": "ch_9"}');
  await saveScreenshot(page, "other-arguments");
  await clickButton(page, "Approve");

  await eventually(async () => {
    const [started] = await server.events("changed", "tool.start");
    assert.deepEqual(started.arguments, { charge: "ch_9" });
  });
});

test("a question for the customer is shown, and is no task for an operator", async () => {
  await server.send("asked", "Please cancel my plan.");
  const { page } = await sitDown("dana", "asked");

  await expectText(page, "Cancel the plan Pro?");
  await expectText(page, "Asks the customer", "#standing");
  await expectText(page, "first", "#inbox");
  assert.equal(await page.locator('.approval, #inbox [data-thread="asked"]').count(), 0);
  await saveScreenshot(page, "question");

  await server.send("asked", "yes");
  await expectText(page, "Confirmed");
  await expectText(page, "yes", ".user");
});

for (const button of ["Stop", "Take over"]) {
  test(`${button} warns of a call under way, whose outcome then stays in the inbox`, async () => {
    await deleteAllThreads();
    const running = server.send("paying", "Please pay out my balance.");
    await eventually(() => server.asOperator("threads/paying"));
    const { page } = await sitDown("dana", "paying");
    await expectText(page, "Under way", ".call");

    const warnings = [];
    page.on("dialog", (dialog) => {
      warnings.push(dialog.message());
      return dialog.accept();
    });
    await clickButton(page, button);
    await running;

    assert.match(warnings.join(), /pay_out.*unknown/);
    await expectText(page, "Outcome unknown", ".call");
    await expectText(page, "pay_out", "#inbox");
    if (button === "Take over") await expectText(page, "Held by you", "#standing");
    await clickButton(page, "Settle");
    await expectText(page, "An incident was settled by dana");
  });
}

test("a reply whose answer was lost is stored once", async () => {
  await startHeldThread("lost");
  const { page, line } = await sitDown("dana", "lost");

  const isCut = line.cutAfterNextCommand();
  await typeMessage(page, "It is on its way.");
  await isCut;
  await expectText(page, "cannot be reached", "#offline");
  await page.keyboard.press("Enter");
  await saveScreenshot(page, "offline");
  line.restore();

  await expectGone(page, "#offline");
  await expectGone(page, "#outgoing .message");
  await typeMessage(page, "Anything else?");
  await typeMessage(page, "Goodbye.");
  await expectText(page, "Goodbye.", "#conversation");
  const sent = ["dana: It is on its way.", "dana: Anything else?", "dana: Goodbye."];
  assert.deepEqual(await replies("lost"), sent);
});

test("a reply that hangs, a draft and a reason outlast other threads and a reload", async () => {
  await startHeldThread("hanging");
  await server.send("reasoned", "I want a refund.");
  const { page, line } = await sitDown("dana", "hanging");

  const isHeld = line.holdCommands();
  await typeMessage(page, "This one hangs.");
  await isHeld;
  await messageField(page).fill("This is a draft.");
  await page.locator('#inbox [data-thread="reasoned"]').click();
  await page.getByPlaceholder("Reason").fill("Charged only once.");
  await expectField(messageField(page), "");
  await page.reload();

  await expectField(page.getByPlaceholder("Reason"), "Charged only once.");
  await page.goBack();
  await expectText(page, "This one hangs.", "#outgoing");
  await expectField(messageField(page), "This is a draft.");
  line.restore();
  await expectGone(page, "#outgoing .message");
  assert.deepEqual(await replies("hanging"), ["dana: This one hangs."]);
});

test("a hand-back from a page that is out of date denies no refund", async () => {
  await startHeldThread("behind");
  const { page, line } = await sitDown("dana", "behind");

  const isHeld = line.holdCommands();
  await clickButton(page, "Hand back");
  await isHeld;
  await server.asOperator("threads/behind/reassign", { agent: "front", by: "eli" });
  await server.send("behind", "I want a refund.");
  line.restore();

  await expectText(page, "Out of date", "#problem");
  assert.equal((await server.asOperator("threads/behind")).pending.length, 1);
});

test("of two operators who take over at once, one holds the thread and the other is told", async () => {
  await server.send("contested", "Hello");
  const dana = await sitDown("dana", "contested");
  const eli = await sitDown("eli", "contested");

  const isHeld = eli.line.holdCommands();
  await clickButton(eli.page, "Take over");
  await isHeld;
  await clickButton(dana.page, "Take over");
  await expectText(dana.page, "Held by you", "#standing");
  eli.line.restore();

  await expectText(eli.page, "Out of date", "#problem");
  await expectText(eli.page, "Held by dana", "#standing");
  await server.send("contested", "Is anyone there?");
  await expectText(eli.page, "Held by dana", "#inbox");
  await saveScreenshot(eli.page, "held-by-another");
});

test("all of 300 waiting threads can be reached and found, and a nudge moves none", async () => {
  await deleteAllThreads();
  const ids = Array.from({ length: 300 }, (_, number) => `wait-${1000 + number}`);
  for (const id of ids) {
    const more = { user: `customer${id.slice(5)}`, context: { order: `ord${id.slice(5)}` } };
    await server.send(id, `I want a refund for parcel${id.slice(5)}.`, more);
  }
  await server.send(ids[0], "Hello? Anyone?", { when_busy: "join" });
  const { page } = await sitDown("dana");
  await expectText(page, "50+", "#inbox-count");
  await saveScreenshot(page, "full-inbox");

  for (const length of [100, 200, 300]) {
    await clickButton(page, "Show more");
    await page
      .locator("#inbox a")
      .nth(length - 1)
      .waitFor();
  }
  const listed = await page
    .locator("#inbox a")
    .evaluateAll((links) => links.map((link) => link.dataset.thread));
  assert.deepEqual(listed, ids);

  const searches = { parcel1123: 1123, customer1200: 1200, ord1007: 1007, "wait-1299": 1299 };
  for (const [words, number] of Object.entries(searches)) {
    await page.getByLabel("Search").fill(words);
    await page.locator(`#threads li:only-child [data-thread="wait-${number}"]`).waitFor();
  }
});

test("signing out and a sign-in that expires are both said plainly", async () => {
  await startHeldThread("expiring");
  const token = await server.operatorToken("dana", { expires_in: 6 });
  const page = await openDesk(server.url, token, "expiring");
  await messageField(page).fill("Half a sentence");

  await expectText(page, "Your sign-in has expired", "#sign-in");
  await page.getByLabel("Token").fill(token);
  await clickButton(page, "Sign in");
  await expectText(page, "has expired, or is not valid", "#sign-in");
  await saveScreenshot(page, "expired");
  await page.getByLabel("Token").fill(await server.operatorToken("dana"));
  await clickButton(page, "Sign in");
  await expectField(messageField(page), "Half a sentence");

  await clickButton(page, "Sign out");
  await expectText(page, "You have signed out", "#sign-in");
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);
});

test("under an application's own sign-in, the page asks for no token", async () => {
  const line = await Line.to(server);
  const page = await newPage();
  const cookie = { name: "session", value: await server.operatorToken("eli"), url: line.url };
  await page.context().addCookies([cookie]);

  await page.goto(`${line.url}/`);

  await expectText(page, "eli", "#who");
  await expectGone(page, "#sign-out");
});

test("an answer in Markdown is rendered and harmless, and a customer's text stays text", async () => {
  await server.send("marked", "Which **plans** are there? <b>Now</b>");
  const { page } = await sitDown("dana", "marked");

  await expectText(page, "Pro", ".markdown td strong");
  await expectText(page, "Which **plans** are there? <b>Now</b>");
  await expectText(page, "<img src=x onerror=alert(1)>");
  const links = await page
    .locator(".markdown a")
    .evaluateAll((all) => all.map((link) => link.href));
  assert.deepEqual(links, [
    "https://example.com/terms",
    "mailto:help@example.com",
    "https://example.com/pixel.png",
  ]);
  assert.equal(await page.locator("main img").count(), 0);
  await saveScreenshot(page, "markdown");
});

test("the team can be tried with a file and a context", async () => {
  const page = await startTrial();
  await page.getByText("Context", { exact: true }).first().click();
  await page.getByLabel("Context").fill("{plan");
  await typeMessage(page, "Hello");
  await expectText(page, "not a JSON object");

  await page.getByLabel("Context").fill('{"plan": "pro"}');
  const file = {
    name: "note.txt",
    mimeType: "text/plain",
    buffer: Buffer.from("Left at the door"),
  };
  await page.locator("input[type=file]").setInputFiles(file);
  await typeMessage(page, "Please read this.");

  await expectText(page, "Glad to help.");
  await expectText(page, '"plan": "pro"', "#context");
  assert.match(
    JSON.stringify(model.requests.at(-1)),
    /Left at the door.*transfer_to_members|transfer_to_members.*Left at the door/,
  );
  await assertAccessible(page);
  await saveScreenshot(page, "trial");
});

test("each agent of a team of 25 can be read", async () => {
  await server.send("large", "A question about my warranty.");
  const { page } = await sitDown("dana", "large");

  const labels = await page.locator("#graph .node text").evaluateAll((all) =>
    all.map((label) => ({
      text: label.textContent,
      height: label.getBoundingClientRect().height,
    })),
  );
  assert.equal(labels.length, 25);
  assert.ok(labels.every(({ height }) => height >= 13));
  assert.ok(labels.some(({ text }) => text === "warranty_and_repairs"));
  await saveScreenshot(page, "large-team");

  await clickButton(page, "Show all");
  await expectText(page, "Questions about gift cards", "#team");
  await saveScreenshot(page, "team-dialog");
});

test("the timeline has the API's tokens, cost and time, and names a judge and a fallback", async () => {
  await deleteAllThreads();
  await server.send("figures", "In this outage I want a refund.");
  const { page } = await sitDown("dana", "figures");
  await page.waitForTimeout(1500);
  await clickButton(page, "Deny");
  await eventually(async () =>
    assert.equal((await server.asOperator("threads/figures")).status, "completed"),
  );

  const [first, second] = await server.events("figures", "run.finish");
  const elapsed = first.elapsed_ms + second.elapsed_ms;
  const time = elapsed < 1000 ? `${elapsed} ms` : `${(elapsed / 1000).toFixed(1)} s`;
  assert.equal(second.usage.input + second.usage.output, 357);
  await expectText(page, `${time} · 357 tokens · cost 0.238`, "#timeline");
  await expectText(page, "polite (mock/judge)", "#timeline");
  await expectText(page, "mock/spare", "#timeline");
  await expectText(page, "mock/main failed, so mock/spare was asked");
  await saveScreenshot(page, "figures");
});

test("a model that hangs is seen to take its time", async () => {
  const page = await startTrial();
  await typeMessage(page, "Answer slowly.");
  const reply = await model.slowReply();

  await expectText(page, /^[2-9]\.\d s$/, "#timeline .step");
  reply.end("At last.");
  await expectText(page, "At last.");
});

test("a prompt lists the tools that were offered, and says when its instructions have changed", async () => {
  await server.send("prompted", "Hello");
  const offered = model.requests.at(-1).tools.map((tool) => tool.function.name);
  const { page } = await sitDown("dana", "prompted");

  await page.getByTitle("See what front was sent").click();
  await expectText(page, "Help the customer.", "#prompt");
  assert.deepEqual(await page.locator("#prompt .tools code").allTextContents(), offered);
  assert.ok(!offered.includes("transfer_to_members"));
  await expectGone(page, ".caveat");

  writeTeam(model.url, "Be brief.");
  server.child.kill("SIGHUP");
  await eventually(async () => {
    await page.keyboard.press("Escape");
    await page.getByTitle("See what front was sent").click();
    await page.locator("#prompt[open]").waitFor();
    assert.match(await page.locator("#prompt").textContent(), /have changed since this turn/);
  });
  await saveScreenshot(page, "changed-prompt");
});

test("a follow-up's words come once, and go on after a reload in mid-answer", async () => {
  const page = await startTrial();
  await typeMessage(page, "Hello");
  await expectText(page, "Glad to help.");
  await typeMessage(page, "Answer slowly.");
  const reply = await model.slowReply();

  reply.write("First words, ");
  await expectText(page, /^First words,$/);
  await page.reload();
  await page.locator(".typing").waitFor();
  await eventually(async () => {
    reply.write("more ");
    assert.match(
      await page.locator("#trial .markdown").last().textContent(),
      /^First words,( more)+$/,
    );
  });
  reply.end("and the end.");
  await expectText(page, /^First words,( more)+ and the end\.$/, "#trial [role=log]");
});

test("someone who reads while a run goes on keeps their place and their open calls", async () => {
  const trial = await startTrial();
  for (let round = 1; round <= 3; round += 1) {
    await typeMessage(trial, "Which plans are there?");
    await trial
      .locator("#trial [role=log] table")
      .nth(round - 1)
      .waitFor();
  }
  await typeMessage(trial, "Please look up my order, slowly.");
  const reply = await model.slowReply();
  const { page } = await sitDown("eli", trialThread(trial));

  await page.locator(".call summary").click();
  await page.locator("#scroller").evaluate((scroller) => (scroller.scrollTop = 200));
  reply.end("It has shipped.");
  await expectText(page, "Completed", "#standing");
  await expectText(page, "It has shipped.");

  assert.equal(await page.locator("#scroller").evaluate((scroller) => scroller.scrollTop), 200);
  assert.equal(await page.locator(".call[open]").count(), 1);
});

test("a call that a crash cut off has an unknown outcome, and is in the inbox", async () => {
  await deleteAllThreads();
  server.send("crashed", "Please pay out my balance.").catch(() => {});
  await eventually(async () =>
    assert.equal((await server.events("crashed", "tool.start")).length, 1),
  );
  server.kill();
  server = await Replica.start();
  const { page } = await sitDown("dana", "crashed");
  page.setDefaultTimeout(90_000);

  await expectText(page, "Outcome unknown", ".call");
  await expectText(page, "pay_out", "#inbox");
  await saveScreenshot(page, "unknown-outcome");
});
