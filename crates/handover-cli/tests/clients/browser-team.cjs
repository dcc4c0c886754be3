// A team of 25 whose model a test can slow down and break, for the tests of the desk and the chat.

const { writeFileSync } = require("node:fs");
const { deferred, listen } = require("./browser-servers.cjs");

const MARKDOWN = `## Our plans

| Plan | Price |
|---|--:|
| Basic | $9 |
| **Pro** | $29 |

1. See [the terms](https://example.com/terms), or write to help@example.com.
2. Run \`upgrade --now\`.

[Click](javascript:alert(1)) ![A tracker](https://example.com/pixel.png) <img src=x onerror=alert(1)>`;

/** The calls that the model makes when a message has these words. */
const CALLS = {
  "two refunds": [
    ["refund", { charge: "ch_1" }],
    ["refund", { charge: "ch_2" }],
  ],
  "a refund": [["refund", { charge: "ch_1" }]],
  "pay out": [["pay_out", { account: "acc_17" }]],
  "cancel my plan": [["cancel_plan", { plan: "Pro" }]],
  "look up": [["look_up", { order: "A1" }]],
  warranty: [["transfer_to_warranty_and_repairs", {}]],
};

const TOPICS =
  `accounts addresses billing cancellations complaints coupons customs deliveries exchanges
  fraud gift_cards invoices loyalty newsletters orders payments privacy products returns security
  subscriptions warranty_and_repairs`.split(/\s+/);

function writeTeam(modelUrl, instructions = "Help the customer.") {
  const specialists = TOPICS.map(
    (topic) => `[agents.${topic}]
      description = "Questions about ${topic.replaceAll("_", " ")}"
      handoffs = [{ to = "front", hand_back = true }]`,
  );
  const team = `
    model = "mock/main"
    providers.mock = { base_url = "${modelUrl}", retries = 0 }
    prices."mock/spare" = { input = 1000.0, output = 1000.0 }
    phrases = { blocked = "Je ne peux pas vous aider.", waiting = "Un collègue doit valider." }

    [agents.front]
    instructions = "${instructions}"
    fallback_models = ["mock/spare"]
    tools = ["refund", "pay_out", "cancel_plan", "look_up"]
    input_guardrails = ["no_secrets", "polite"]
    handoffs = ["desk", { to = "members", when = "plan is defined" }, ${TOPICS.map((topic) => `"${topic}"`).join()}]

    [agents.members]
    instructions = "The plan is {{ plan }}."

    [agents.desk]
    human = true

    ${specialists.join("\n")}

    [tools]
    refund = { command = ["cat"], approval = true, parameters = { type = "object", properties = { charge = { type = "string" } } } }
    pay_out = { command = ["sleep", "600"], timeout = "10m" }
    cancel_plan = { command = ["cat"], confirm = "Cancel the plan {{ arguments.plan }}?" }
    look_up = { command = ["echo", '{"state": "shipped"}'], show = true, idempotent = true }

    [guardrails]
    no_secrets = { deny = "password" }
    polite = { judge = "Only polite messages.", model = "mock/judge" }`;
  writeFileSync("team.toml", team);
}

/** A provider of OpenAI's protocol. Each of its replies takes 119 tokens. */
class Model {
  /** The bodies of the requests for the team's agents. */
  requests = [];
  #slowReply = deferred();

  static async start() {
    const model = new Model();
    const { url } = await listen(async (request, response) => {
      model.#answer(JSON.parse(Buffer.concat(await request.toArray())), response);
    });
    model.url = url;
    return model;
  }

  /** Waits until a message with "slowly" is being answered, and returns the reply for the test to write. */
  async slowReply() {
    const reply = await this.#slowReply.promise;
    this.#slowReply = deferred();
    return reply;
  }

  #answer(request, response) {
    const reply = new Reply(response, request.stream);
    if (request.model === "judge") return reply.end("ALLOW");

    this.requests.push(request);
    const last = request.messages.at(-1);
    const said = JSON.stringify(request.messages.findLast(({ role }) => role === "user").content);
    const calls = Object.entries(CALLS).find(([words]) => said.includes(words))?.[1];
    const isOffered = request.tools?.some((tool) => tool.function.name === calls?.[0][0]);

    const transfer = nextTransfer(request);
    if (transfer) return reply.end("", [[transfer, {}]]);
    if (said.includes("outage") && request.model === "main") return response.writeHead(503).end();
    if (isOffered && last.role === "user") return reply.end("", calls);
    if (said.includes("slowly")) return this.#slowReply.resolve(reply);
    if (last.role === "tool") return reply.end("That is dealt with.");
    return reply.end(said.includes("plans") ? MARKDOWN : "Glad to help.");
  }
}

/** Returns the transfer tool that is next for a message such as "route billing front", if any is. */
function nextTransfer({ messages }) {
  const text = JSON.stringify(messages);
  const stops = text.match(/"route ([a-z_ ]+)/)?.[1].split(" ");
  const next = stops?.[text.split("[Handed off from").length - 1];
  const wasRefused = messages.at(-1).role === "tool";
  return next && !wasRefused ? `transfer_to_${next}` : undefined;
}

class Reply {
  #response;
  #isStreamed;
  #text = "";

  constructor(response, isStreamed) {
    this.#response = response;
    this.#isStreamed = isStreamed;
    response.setHeader("content-type", isStreamed ? "text/event-stream" : "application/json");
  }

  write(content) {
    this.#text += content;
    if (this.#isStreamed) this.#send({ choices: [{ index: 0, delta: { content } }] });
  }

  end(content, calls = []) {
    this.write(content);
    const toolCalls = calls.map(([name, values], index) => ({
      index,
      id: `call_${index}`,
      type: "function",
      function: { name, arguments: JSON.stringify(values) },
    }));
    const choice = { index: 0, finish_reason: calls.length > 0 ? "tool_calls" : "stop" };
    const usage = { prompt_tokens: 100, completion_tokens: 19 };

    if (this.#isStreamed) {
      this.#send({ choices: [{ ...choice, delta: { tool_calls: toolCalls } }], usage });
      this.#response.end("data: [DONE]\n\n");
    } else {
      const message = { role: "assistant", content: this.#text, tool_calls: toolCalls };
      this.#response.end(JSON.stringify({ choices: [{ ...choice, message }], usage }));
    }
  }

  #send(chunk) {
    this.#response.write(`data: ${JSON.stringify(chunk)}\n\n`);
  }
}

module.exports = { Model, TOPICS, writeTeam };
