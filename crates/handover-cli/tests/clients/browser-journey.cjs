// A customer of the example shop and two operators, on two replicas that share Postgres.
//
// HANDOVER_STORE is the URL of the database.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { Line, Replica, startSite } = require("./browser-servers.cjs");
const {
  clickButton,
  expectGone,
  expectText,
  openChat,
  openDesk,
  saveScreenshot,
  typeMessage,
  withBrowser,
} = require("./browser-support.cjs");

const SIGN_IN = "I am customer 1001, and my code is 4711.";
const BURST = ["Hello?", "One more thing.", "Where is the kettle?"];
const REFUND = "Please refund the bicycle.";
const PERSON = "I want to talk to a person.";
const REPLY = "I am here, and **glad** to help.";
const THANKS = "Thank you.";

/** Each network does something to the lines of those who act, and resolves once all have acted. */
const NETWORKS = {
  "a sound network": async (people, act) => {
    // Commands that race each other set out together.
    const held = people.length > 1 ? people.map(({ line }) => line.holdCommands()) : [];
    await act();
    await Promise.all(held);
  },
  "the network cut before each step": async (people, act) => {
    for (const { line } of people) line.cut();
    await act();
    await expectOffline(people);
  },
  "the network cut as each step is taken": async (people, act) => {
    const cuts = people.map(({ line }) => line.cutAfterNextCommand());
    await NETWORKS["a sound network"](people, act);
    if (people.length > 1) for (const { line } of people) line.release();
    await Promise.all(cuts);
    await expectOffline(people);
  },
};

let site;
let replicas;

withBrowser(
  async () => {
    site = await startSite();
    const options = ["--store", process.env.HANDOVER_STORE, "--allow-origin", site];
    replicas = [await Replica.start(...options), await Replica.start(...options)];
  },
  () => {
    for (const replica of replicas) replica.kill();
  },
);

async function expectOffline(people) {
  for (const { page } of people) await expectText(page, /No connection|cannot be reached/, "body");
}

/** Opens the thread for an operator, whose requests all go to one replica. */
async function sitDown(name, replica, thread) {
  const line = await Line.to(replica);
  const page = await openDesk(line.url, await replica.operatorToken(name), thread);
  return { name, line, page };
}

/** Returns the operators, of whom the first won a race and the second has been told so. */
async function winnerFirst(operators, winner) {
  const sorted = operators.toSorted((one) => (one.name === winner ? -1 : 1));
  await expectText(sorted[1].page, "Out of date", "#problem");
  return sorted;
}

async function takeTheJourney(user, network) {
  const [server] = replicas;
  const line = await Line.to(...replicas);
  const page = await openChat(site, line.url, await server.customerToken(user));
  const customer = { line, page };

  async function step(people, act) {
    await network(people, () => Promise.all(people.map(act)));
    for (const person of people) person.line.restore();
  }

  await step([customer], () => typeMessage(page, SIGN_IN));
  await expectText(page, "You have ordered a kettle and a bicycle.");
  const [thread] = await server.threadsOf(user);

  await step([customer], async () => {
    for (const text of BURST) await typeMessage(page, text);
  });
  await expectText(page, "Your kettle is");
  await expectText(page, "Widget for lookup_order");

  await step([customer], () => typeMessage(page, REFUND));
  await page.getByRole("group", { name: "Shall I refund $240 for order A2?" }).waitFor();
  await step([customer], () => clickButton(page, "Yes"));
  await expectText(page, "A colleague has to approve this amount.");

  await page.reload();
  await expectText(page, "Confirmed");
  const operators = [
    await sitDown("dana", replicas[0], thread),
    await sitDown("eli", replicas[1], thread),
  ];
  await step(operators, (operator) => clickButton(operator.page, "Approve"));
  await expectText(page, "Done: $240 is on its way back to you.");
  const [, approval] = await server.events(thread, "approval.decided");
  await winnerFirst(operators, approval.by);

  await step([customer], () => typeMessage(page, PERSON));
  await expectText(page, "A colleague will answer you here.");
  for (const operator of operators) await expectText(operator.page, "With a person", "#standing");
  await step(operators, (operator) => clickButton(operator.page, "Take over"));
  await expectText(operators[0].page, "Held by", "#standing");
  const [holder, other] = await winnerFirst(
    operators,
    (await server.asOperator(`threads/${thread}`)).holder,
  );
  await expectText(other.page, `Held by ${holder.name}`, "#standing");
  await expectText(holder.page, "Held by you", "#standing");

  await step([holder], () => typeMessage(holder.page, REPLY));
  await expectText(page, "glad", ".person strong");
  await step([customer], () => typeMessage(page, THANKS));
  await expectText(holder.page, THANKS, "#conversation");
  await expectGone(page, "text=Sending…");
  await saveScreenshot(page, "journey-customer");
  await saveScreenshot(holder.page, "journey-operator");

  await assertAllHappenedOnce(user, page);
  // The next journey's operators would otherwise be moved on to this thread.
  await server.asOperator(`users/${user}`, undefined, "DELETE");
}

async function assertAllHappenedOnce(user, page) {
  const [server] = replicas;
  const threads = await server.threadsOf(user);
  assert.equal(threads.length, 1);
  const count = async (type) => (await server.events(threads[0], type)).length;

  const written = [SIGN_IN, ...BURST, REFUND, PERSON, THANKS];
  assert.deepEqual(await server.customerMessages(threads[0]), written);
  assert.deepEqual(await page.locator(".you .bubble").allTextContents(), written);

  const calls = await server.events(threads[0], "tool.start");
  assert.equal(calls.filter(({ tool }) => tool === "refund").length, 1);
  assert.equal(await count("approval.decided"), 2);
  assert.equal(await count("thread.held"), 1);
  assert.equal(await count("human.reply"), 1);
}

for (const [index, [name, network]] of Object.entries(NETWORKS).entries()) {
  test(`a customer gets a refund and a person, with ${name}`, () =>
    takeTheJourney(`customer-${index}`, network));
}
