// Asks for a refund with OpenAI's client or the Vercel AI SDK, each with its default retries, and
// prints what came of it.
//
// Usage: node retries.cjs SERVER_URL APPLICATION_TOKEN WORD...
//
// The words are `openai` or `vercel`, `plain` or `streamed`, and any of `responses`, `named` and
// `impatient`.

const assert = require("node:assert/strict");
const { createOpenAI } = require("@ai-sdk/openai");
const { generateText, streamText } = require("ai");
const { OpenAI } = require("openai");

const [url, apiKey, ...words] = process.argv.slice(2);
const baseURL = `${url}/v1`;
const headers = words.includes("named") ? { "X-Thread-Id": "t" } : {};
const messages = [{ role: "user", content: "Refund my charge." }];

let requests = 0;

function countingFetch(...parameters) {
  requests += 1;
  return fetch(...parameters);
}

async function askWithOpenAi() {
  const timeout = words.includes("impatient") ? 2000 : 60000;
  const options = { baseURL, apiKey, timeout, defaultHeaders: headers, fetch: countingFetch };
  const completion = await new OpenAI(options).chat.completions.create({ model: "any", messages });
  return completion.choices[0].message.content;
}

async function askWithVercel() {
  const provider = createOpenAI({ baseURL, apiKey, headers, fetch: countingFetch });
  const model = words.includes("responses") ? provider("any") : provider.chat("any");
  if (words.includes("plain")) {
    const { text } = await generateText({ model, messages });
    return text;
  }

  let text = "";
  for await (const part of streamText({ model, messages }).fullStream) {
    if (part.type === "error") {
      throw part.error;
    }
    if (part.type === "text-delta") {
      text += part.text;
    }
  }
  return text;
}

async function main() {
  let answer;
  try {
    answer = await (words.includes("openai") ? askWithOpenAi() : askWithVercel());
  } catch (error) {
    console.log(`failed after ${requests} request(s): ${error.message}`);
    return;
  }
  assert.ok(requests > 1, "the first request was answered, so nothing was retried");
  console.log(`answer: ${answer}`);
}

void main();
