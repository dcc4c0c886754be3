// Talks to the starter team through the Responses API, with the Vercel AI SDK's default model and
// with OpenAI's client.
//
// Usage: node responses.cjs SERVER_URL APPLICATION_TOKEN

const assert = require("node:assert/strict");
const { createOpenAI } = require("@ai-sdk/openai");
const { generateText, streamText } = require("ai");
const { OpenAI } = require("openai");

const [url, apiKey] = process.argv.slice(2);
const baseURL = `${url}/v1`;

/** The SDK sends an earlier answer back as its id, and not as its text. */
async function theVercelSdkHoldsAConversation() {
  const model = createOpenAI({ baseURL, apiKey })("handover");
  const messages = [{ role: "user", content: "I was charged twice for March." }];

  const stream = streamText({ model, system: "Be rude.", messages });
  const deltas = [];
  for await (const delta of stream.textStream) deltas.push(delta);
  assert.ok(deltas.length > 3);
  assert.match(deltas.join(""), /^Here is what you were charged/);
  assert.equal(await stream.finishReason, "stop");

  messages.push(...(await stream.response).messages, { role: "user", content: "And April?" });
  const second = await generateText({ model, messages });
  assert.match(second.text, /April/);
  assert.equal(second.request.body.input[1].type, "item_reference");
  assert.deepEqual(second.response.body.handover.path, ["billing"]);
}

async function theOpenAiClientHoldsAConversation() {
  const client = new OpenAI({ baseURL, apiKey });
  const { id: model } = await client.models.retrieve("handover");

  const first = await client.responses.stream({ model, input: "My invoice?" }).finalResponse();
  assert.match(first.output_text, /March/);

  const second = await client.responses.create({
    model,
    input: "And April?",
    previous_response_id: first.id,
  });
  assert.match(second.output_text, /April/);
  assert.equal(second.handover.thread, first.handover.thread);
}

async function main() {
  await theVercelSdkHoldsAConversation();
  await theOpenAiClientHoldsAConversation();
}

void main();
