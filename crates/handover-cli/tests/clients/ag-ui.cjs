// Talks to the starter team with AG-UI's own client, which checks the order and the shape of every event.

const assert = require("node:assert/strict");
const { HttpAgent } = require("@ag-ui/client");

const [url, token, link] = process.argv.slice(2);
const agent = new HttpAgent({ url: `${url}/ag-ui`, threadId: "t", headers: { authorization: `Bearer ${token}` } });

async function run(content) {
  const events = [];
  if (content) agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
  const { result } = await agent.runAgent({}, { onEvent: ({ event }) => void events.push(event) });
  return { result, ofType: (type) => events.filter((event) => event.type === type) };
}

async function main() {
  const first = await run("I was charged twice for March.");
  assert.deepEqual(first.ofType("STEP_STARTED").map((event) => event.stepName), ["triage", "billing"]);
  assert.deepEqual(first.ofType("TOOL_CALL_START").map((event) => event.toolCallName), ["transfer_to_billing", "lookup_invoice"]);
  assert.ok(first.ofType("TEXT_MESSAGE_CONTENT").length > 3);
  assert.match(agent.messages.at(-1).content, /^Here is what you were charged/);

  const second = await run([{ type: "text", text: "Please refund one." }]);
  assert.deepEqual(second.result, { status: "suspended", agent: "billing", path: ["billing"] });

  const body = JSON.stringify({ approve: true, calls: [second.ofType("CUSTOM")[0].value.id] });
  await fetch(`${url}/threads/t/decisions`, { method: "POST", body, headers: { authorization: `Bearer ${link.split("=")[1]}` } });
  await run();
  assert.equal(agent.messages.at(-1).content.trim(), "Done: ch_302 is refunded.");
  assert.equal((await run("And April?")).result.status, "completed");
}

void main();
