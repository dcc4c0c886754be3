// Answers the shop's questions with AG-UI's own client.
//
// Usage: node ag-ui-shop.cjs SERVER_URL APPLICATION_TOKEN

const assert = require("node:assert/strict");
const { HttpAgent } = require("@ag-ui/client");

const [url, token] = process.argv.slice(2);
const headers = { authorization: `Bearer ${token}` };
const agent = new HttpAgent({ url: `${url}/ag-ui`, threadId: "t", headers });

async function send(content) {
  agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
  await agent.runAgent();
}

/** Asks for a refund, answers the question about it, and returns what the agent then says. */
async function refund(item, approved) {
  await send(`Please refund the ${item}.`);
  const [{ id, reason, message }] = agent.pendingInterrupts;
  assert.equal(reason, "confirmation");
  assert.match(message, /^Shall I refund/);

  const resume = [{ interruptId: id, status: "resolved", payload: { approved } }];
  await agent.runAgent({ resume });
  return agent.messages.at(-1).content;
}

async function main() {
  await send("I am customer 1001, and my code is 4711.");
  await send("Where is the kettle?");
  const shown = agent.messages.findLast((message) => message.role === "tool");
  assert.equal(JSON.parse(shown.content).state, "delivered");

  assert.equal(await refund("kettle", false), "The refund did not go through.");
  assert.match(await refund("kettle", true), /^Done: \$19/);

  assert.match(await refund("bicycle", true), /^A colleague has to approve/);
  assert.equal(agent.pendingInterrupts[0].reason, "handover:approval");
}

void main();
