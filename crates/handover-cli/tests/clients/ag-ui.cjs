// Talks to the starter team with AG-UI's own client, which checks the order and the shape of every
// event.
//
// Usage: node ag-ui.cjs SERVER_URL APPLICATION_TOKEN SIGN_IN_LINK

const assert = require("node:assert/strict");
const { HttpAgent } = require("@ag-ui/client");

const [url, applicationToken, link] = process.argv.slice(2);
const operatorToken = link.split("#token=")[1];

const agent = new HttpAgent({
  url: `${url}/ag-ui`,
  threadId: "t",
  headers: { authorization: `Bearer ${applicationToken}` },
});

/** Runs the agent on the messages so far, and returns the run's result and its events. */
async function runAgent(parameters = {}) {
  const events = [];
  const subscriber = {
    onEvent({ event }) {
      events.push(event);
    },
  };
  const { result } = await agent.runAgent(parameters, subscriber);
  return { result, events };
}

/** Adds a user's message, and runs the agent. */
function send(content) {
  agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
  return runAgent();
}

function eventsOfType(run, type) {
  return run.events.filter((event) => event.type === type);
}

function lastAnswer() {
  return agent.messages.at(-1).content;
}

/** Approves a pending call as an operator, outside AG-UI. */
function approve(callId) {
  return fetch(`${url}/threads/t/decisions`, {
    method: "POST",
    headers: { authorization: `Bearer ${operatorToken}` },
    body: JSON.stringify({ approve: true, calls: [callId] }),
  });
}

async function aHandoffStreamsAsTwoSteps() {
  const run = await send("I was charged twice for March.");

  const steps = eventsOfType(run, "STEP_STARTED").map((event) => event.stepName);
  const calls = eventsOfType(run, "TOOL_CALL_START").map((event) => event.toolCallName);
  assert.deepEqual(steps, ["triage", "billing"]);
  assert.deepEqual(calls, ["transfer_to_billing", "lookup_invoice"]);
  assert.ok(eventsOfType(run, "TEXT_MESSAGE_CONTENT").length > 3);
  assert.match(lastAnswer(), /^Here is what you were charged/);
}

async function aRunWithNoMessageFetchesTheAnswerAfterAnApproval() {
  const audio = { type: "audio", source: { type: "data", value: "//79", mimeType: "audio/wav" } };
  await send([{ type: "text", text: "Please refund one." }, audio]);
  const [{ id, reason }] = agent.pendingInterrupts;
  assert.equal(reason, "handover:approval");

  const resume = [{ interruptId: id, status: "resolved", payload: { approved: true } }];
  await runAgent({ resume });
  assert.equal(agent.pendingInterrupts.length, 1, "only an operator can approve");

  await approve(id);
  await runAgent({ resume });

  assert.deepEqual(agent.pendingInterrupts, []);
  assert.equal(lastAnswer().trim(), "Done: ch_302 is refunded.");
}

async function theConversationGoesOn() {
  const run = await send("And April?");

  assert.equal(run.result.status, "completed");
}

async function main() {
  await aHandoffStreamsAsTwoSteps();
  await aRunWithNoMessageFetchesTheAnswerAfterAnApproval();
  await theConversationGoesOn();
}

void main();
