// Starts the servers that the browser tests need, and plays the application that stands before them.

const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const http = require("node:http");

const APPLICATION_TOKEN = "app-token";
const OPERATOR_TOKEN = "operator-token";

/** Serves `handle` on a free port of this machine. */
async function listen(handle) {
  const server = http.createServer(handle).listen(0, "127.0.0.1");
  await once(server, "listening");
  server.unref();
  return { server, url: `http://127.0.0.1:${server.address().port}` };
}

/** `handover serve` for the team in the working directory. */
class Replica {
  static async start(...options) {
    const env = {
      PATH: process.env.PATH,
      HANDOVER_TOKEN: APPLICATION_TOKEN,
      HANDOVER_OPERATOR_TOKEN: OPERATOR_TOKEN,
    };
    const command = ["serve", "team.toml", "--listen", "127.0.0.1:0", ...options];
    const replica = new Replica();
    replica.child = spawn(process.env.HANDOVER_BINARY, command, {
      env,
      stdio: ["ignore", "ignore", "pipe"],
    });
    process.on("exit", () => replica.kill());

    let printed = "";
    await new Promise((resolve, reject) => {
      replica.child.stderr.on("data", (chunk) => {
        printed += chunk;
        if (/^open .*\n/m.test(printed)) resolve();
      });
      replica.child.on("exit", () => reject(new Error(`the server did not start: ${printed}`)));
    });
    replica.url = printed.match(/^listening on (.*)/m)[1];
    replica.link = printed.match(/^open (.*)/m)[1];
    return replica;
  }

  kill() {
    this.child.kill("SIGKILL");
  }

  async request(token, path, body, method = body ? "POST" : "GET") {
    const headers = { authorization: `Bearer ${token}` };
    const response = await fetch(`${this.url}/${path}`, {
      method,
      headers,
      body: JSON.stringify(body),
    });
    assert.ok(response.ok, await response.clone().text());
    return response.json();
  }

  /** Sends a customer's message as an application does, and resolves when its run has stopped. */
  send(thread, text, more = {}) {
    return this.request(APPLICATION_TOKEN, `threads/${thread}/messages`, { text, ...more });
  }

  asOperator(path, body, method) {
    return this.request(OPERATOR_TOKEN, path, body, method);
  }

  /** Returns a thread's events of these types. */
  async events(thread, ...types) {
    const { events } = await this.asOperator(`threads/${thread}`);
    return events.filter((event) => types.includes(event.type));
  }

  /** Returns what a thread has stored as its customer's words. */
  async customerMessages(thread) {
    const events = await this.events(thread, "run.start", "message.joined");
    return events.map((event) => event.message);
  }

  /** Returns the ids of a customer's threads. */
  async threadsOf(user) {
    const { threads } = await this.asOperator(`threads?user=${user}`);
    return threads.map((thread) => thread.id);
  }

  async customerToken(user, more = {}) {
    const { token } = await this.request(APPLICATION_TOKEN, "tokens", { user, ...more });
    return token;
  }

  async operatorToken(operator, more = {}) {
    const { token } = await this.asOperator("tokens", { operator, ...more });
    return token;
  }
}

/**
 * The network between one browser and the replicas, which a test can cut.
 *
 * It mounts them under `/support`, sends each request to the next in turn, and takes the cookie
 * `session` for a token, as an application with its own sign-in would.
 */
class Line {
  #isCut = false;
  #requestCount = 0;
  #onCommandAnswered;
  #heldCommands;

  static async to(...replicas) {
    const line = new Line();
    line.replicas = replicas;
    const { server, url } = await listen((request, response) => line.#forward(request, response));
    line.server = server;
    line.url = `${url}/support`;
    return line;
  }

  cut() {
    this.#isCut = true;
    this.server.closeAllConnections();
  }

  /** Cuts the line when the server has taken the next command, before its sender hears of that. */
  cutAfterNextCommand() {
    return new Promise((resolve) => {
      this.#onCommandAnswered = () => {
        this.#onCommandAnswered = undefined;
        this.cut();
        resolve();
      };
    });
  }

  /** Lets commands hang until they are released, or the line is restored. Resolves when one does. */
  holdCommands() {
    return new Promise((onHeld) => {
      this.#heldCommands = { onHeld, ...deferred() };
    });
  }

  restore() {
    this.#isCut = false;
    this.release();
  }

  release() {
    this.#heldCommands?.resolve();
    this.#heldCommands = undefined;
  }

  async #forward(request, response) {
    if (this.#isCut) return response.destroy();
    if (!request.url.startsWith("/support/")) return response.writeHead(404).end();

    const isCommand = request.method === "POST" && request.url.includes("/threads/");
    const body = Buffer.concat(await request.toArray().catch(() => []));
    if (isCommand && this.#heldCommands) {
      this.#heldCommands.onHeld();
      await this.#heldCommands.promise;
    }

    const headers = { ...request.headers };
    const session = headers.cookie?.match(/session=(.*)/)?.[1];
    if (session) headers.authorization = `Bearer ${session}`;

    this.#requestCount += 1;
    const replica = this.replicas[this.#requestCount % this.replicas.length];
    const target = replica.url + request.url.slice("/support".length);
    const onward = http.request(
      target,
      { method: request.method, headers, agent: false },
      (answer) => {
        if (isCommand) this.#onCommandAnswered?.();
        response.writeHead(answer.statusCode, answer.headers).flushHeaders();
        answer.on("error", () => response.destroy()).pipe(response);
      },
    );
    onward.on("error", () => response.destroy()).end(body);
    response.on("close", () => onward.destroy());
  }
}

/** Returns a promise together with the function that resolves it. */
function deferred() {
  let resolve;
  const promise = new Promise((resolvePromise) => (resolve = resolvePromise));
  return { promise, resolve };
}

/** The page's own script, which keeps the chat's events and gives each shown result a widget. */
const SITE_SCRIPT = `
  window.chatEvents = [];
  for (const type of ["handover-show", "handover-expired"]) {
    addEventListener(type, ({ detail }) => chatEvents.push({ type, ...detail }));
  }
  addEventListener("handover-show", ({ target, detail }) => {
    const widget = document.createElement("output");
    widget.slot = detail.slot;
    widget.textContent = "Widget for " + detail.tool;
    target.append(widget);
  });`;

/** Styles that would ruin the chat if they reached it. */
const SITE_STYLES = `
  html { font-size: 40px; color-scheme: light dark; }
  body { max-width: 420px; margin: 8px auto; }
  * { letter-spacing: 6px; text-transform: uppercase; line-height: 3; }
  div, p, button, textarea { display: none !important; }
  h1, h2, output { display: block; font: 16px serif; letter-spacing: 0; text-transform: none; }`;

/** A shop's site on an origin of its own, with a strict content security policy. */
async function startSite() {
  const { url } = await listen((request, response) => {
    const { pathname, searchParams } = new URL(request.url, url);
    if (pathname === "/site.js") return respond(response, "text/javascript", SITE_SCRIPT);
    if (pathname === "/site.css") return respond(response, "text/css", SITE_STYLES);

    const { server, token, type = "" } = Object.fromEntries(searchParams);
    const policy =
      `default-src 'none'; style-src 'self'; script-src 'self' ${server}/; ` +
      `connect-src ${server}/; require-trusted-types-for 'script'`;
    const html = `<!doctype html><html lang="en"><title>Shop</title>
      <meta name="viewport" content="width=device-width, initial-scale=1">
      <link rel="stylesheet" href="site.css"><script src="site.js"></script>
      <script type="${type}" src="${server}/chat.js"></script>
      <main><h1>Shop</h1><h2>Help</h2><handover-chat token="${token}"></handover-chat></main>`;
    response.setHeader("content-security-policy", policy);
    return respond(response, "text/html", html);
  });
  return url;
}

function respond(response, mediaType, body) {
  response.writeHead(200, { "content-type": `${mediaType}; charset=utf-8` }).end(body);
}

module.exports = { APPLICATION_TOKEN, Line, Replica, deferred, listen, startSite };
