// Asks for a refund with AG-UI's own client, and then regenerates and edits that message.
//
// Usage: node ag-ui-edits.cjs SERVER_URL APPLICATION_TOKEN

const assert = require("node:assert/strict");
const { HttpAgent } = require("@ag-ui/client");

const [url, token] = process.argv.slice(2);

const agent = new HttpAgent({
  url: `${url}/ag-ui`,
  threadId: "t",
  headers: { authorization: `Bearer ${token}` },
});

/** Keeps this many of the client's messages, adds a user's message to them, and runs the agent. */
function sendAfter(kept, message) {
  agent.setMessages([...agent.messages.slice(0, kept), { role: "user", ...message }]);
  return agent.runAgent();
}

/** Replaces the client's messages with the thread's, and returns their texts. */
async function fetchTexts() {
  await agent.runAgent();
  return agent.messages.map((message) => message.content);
}

async function main() {
  await sendAfter(0, { id: "greeting", content: "Hi." });
  await sendAfter(2, { id: "request", content: "Refund my charge." });

  await sendAfter(2, { id: "request", content: "Refund my charge." });
  await sendAfter(2, { id: "request", content: "Refund it." });
  await sendAfter(2, { id: "another", content: "Refund it, please." });
  assert.deepEqual(await fetchTexts(), ["Hi.", "Hello.", "Refund it, please.", "Done."]);

  // The messages now have the ids that the snapshot gave them.
  await sendAfter(2, agent.messages[2]);
  await sendAfter(2, { id: "last", content: "Never mind." });
  assert.deepEqual(await fetchTexts(), ["Hi.", "Hello.", "Never mind.", "Hello."]);
}

void main();
