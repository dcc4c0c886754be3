//! A shop whose billing agent pays money out, behind a server.
//!
//! | A message with | Makes billing call |
//! | --- | --- |
//! | `pay` | `pay`, which is not idempotent |
//! | `slowly` | `pay_slowly`, which pays and then waits at the gate |
//! | `lost` or `try again` | `pay_and_time_out`, whose outcome is unknown |
//! | `refund` or `any news` | `refund`, which pays once it is approved |
//! | `buy` | `buy`, which pays once the user confirms, and with `twice` calls it again |
//! | `splurge` | `splurge`, which the user confirms and an operator then approves |
//! | `track` | `track`, whose result applications may see |
//! | `mail` and a word | `mail`, with that word as the address |
//!
//! It passes "a person" to `desk`, if a test has added that agent, and repeats any other message.
//! Its guardrails block the word "forbidden", keep a message with
//! "ponder" waiting at the gate, and can give no verdict on "risky" until the gate is open.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use handover::{
    Agent, Code, Error, Guardrail, Inspection, Message, Personal, Reply, Script, Status, Store,
    Team, TeamBuilder, Tool, Verdict,
};
use parking_lot::Mutex;
use reqwest::RequestBuilder;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;

use crate::support::{OPERATOR, RequestExt, TestServer, wait_until};

pub struct Shop {
    pub server: TestServer,
    script: Script,
    world: Arc<World>,
    configure: Configure,
}

type Configure = fn(TeamBuilder) -> TeamBuilder;

/// What the shop's tools, guardrails and provider share with a test.
struct World {
    payments: AtomicUsize,
    mailed: Mutex<Vec<String>>,
    checks: AtomicUsize,
    gate: Semaphore,
    fails_after_tools: AtomicBool,
}

impl Shop {
    pub async fn open() -> Self {
        Self::with_store(Store::memory()).await
    }

    pub async fn with_store(store: Store) -> Self {
        Self::open_with(store, |team| team).await
    }

    /// Opens a shop whose team has other settings.
    pub async fn with_team(configure: Configure) -> Self {
        Self::open_with(Store::memory(), configure).await
    }

    async fn open_with(store: Store, configure: Configure) -> Self {
        let world = Arc::new(World {
            payments: AtomicUsize::new(0),
            mailed: Mutex::default(),
            checks: AtomicUsize::new(0),
            gate: Semaphore::new(0),
            fails_after_tools: AtomicBool::new(false),
        });
        Self::start(store, script(world.clone()), world, configure).await
    }

    /// Starts another server for the same shop and store.
    pub async fn replica(&self) -> Self {
        let store = self.server.store.clone();
        Self::start(
            store,
            self.script.clone(),
            self.world.clone(),
            self.configure,
        )
        .await
    }

    async fn start(store: Store, script: Script, world: Arc<World>, configure: Configure) -> Self {
        let builder = TestServer::builder().team(configure(team(script.clone(), &world)));
        Self {
            server: builder.store(store).start().await,
            script,
            world,
            configure,
        }
    }

    pub fn payments(&self) -> usize {
        self.world.payments.load(Ordering::SeqCst)
    }

    /// Returns the addresses that the tool `mail` was given.
    pub fn mailed(&self) -> Vec<String> {
        self.world.mailed.lock().clone()
    }

    /// Returns how many texts the guardrail that stands in for a judge has checked.
    pub fn checks(&self) -> usize {
        self.world.checks.load(Ordering::SeqCst)
    }

    pub fn open_gate(&self) {
        self.world.gate.close();
    }

    /// Makes the model's provider fail, or work again, whenever it is sent a tool's result.
    pub fn fail_after_tools(&self, fails: bool) {
        self.world.fails_after_tools.store(fails, Ordering::SeqCst);
    }

    /// Returns the users' messages that a model was last sent.
    pub fn last_seen(&self) -> Vec<String> {
        let request = self.script.requests().pop().unwrap();
        let messages = request.messages.iter();
        messages
            .filter(|message| matches!(&***message, Message::User(_)))
            .map(|message| message.text().to_owned())
            .collect()
    }

    pub async fn threads(&self, status: Option<Status>) -> usize {
        self.server.store.list(status).await.unwrap().len()
    }

    /// Sends a request that pays slowly, and drops its connection once the payment is made.
    pub async fn give_up_on(&self, request: RequestBuilder) {
        let paid_before = self.payments();
        tokio::select! {
            text = request.text() => panic!("it was answered: {text}"),
            () = wait_until(async || self.payments() > paid_before) => {}
        }
        // A client pauses before it tries again, and the server notices the lost connection.
        tokio::time::sleep(Duration::from_millis(400)).await;
    }

    /// Approves what is pending on a thread.
    pub async fn approve(&self, thread: &str) {
        let path = format!("/threads/{thread}");
        let details = self.server.get(OPERATOR, &path).expect_json(200).await;

        let decision = json!({"approve": true, "calls": [details["pending"][0]["id"]]});
        let request = self
            .server
            .post(OPERATOR, &format!("{path}/decisions"), decision);
        request.expect_json(200).await;
    }
}

fn script(world: Arc<World>) -> Script {
    Script::from_fn(move |request| {
        if request.agent == "triage" {
            return Ok(Reply::transfer("billing"));
        }
        let last_message: &Message = request.messages.last().unwrap();
        if let Message::Tool(_) = last_message {
            if world.fails_after_tools.load(Ordering::SeqCst) {
                return Err(Error::new(Code::Provider, "it is down", "wait").into());
            }
            let mut earlier = request.messages.iter().rev();
            let has_bought_again = earlier.any(|message| message.text() == "Once more.");
            if request.question() == "buy twice" && !has_bought_again {
                return Ok(Reply::say("Once more.").and_call("buy", json!({"again": true})));
            }
            return Ok(Reply::say("It is done."));
        }
        Ok(billing_reply(request.question()))
    })
}

fn billing_reply(question: &str) -> Reply {
    if question == "a person" {
        return Reply::transfer("desk");
    }
    if let Some(address) = question.strip_prefix("mail ") {
        return Reply::call("mail", json!({"address": address}));
    }
    let tools = [
        ("slowly", "pay_slowly"),
        ("lost", "pay_and_time_out"),
        ("try again", "pay_and_time_out"),
        ("refund", "refund"),
        ("any news", "refund"),
        ("pay", "pay"),
        ("buy", "buy"),
        ("splurge", "splurge"),
        ("track", "track"),
    ];
    match tools.iter().find(|(word, _)| question.contains(word)) {
        Some((_, tool)) => Reply::say("One moment.").and_call(tool, "{}"),
        None => Reply::say(format!("You said {question}")),
    }
}

#[derive(Deserialize, JsonSchema)]
struct Letter {
    address: String,
}

fn team(script: Script, world: &Arc<World>) -> TeamBuilder {
    let counter = world.clone();
    let judge = Guardrail::new("judge", move |_| {
        counter.checks.fetch_add(1, Ordering::SeqCst);
        async { Verdict::Allow }
    });
    let triage = Agent::new("triage")
        .handoff("billing")
        .input_guardrail(Guardrail::mask("cards", [Personal::Card]))
        .input_guardrail(Guardrail::deny("no_passwords", "password").unwrap())
        .input_guardrail(Guardrail::mask_and_restore("emails", [Personal::Email]))
        .input_guardrail(judge);

    let paying_tool = |name: &'static str| {
        let world = world.clone();
        Tool::new(name, move || pay(world.clone(), name))
    };
    let mailbox = world.clone();
    let mail = Tool::new("mail", move |letter: Letter| {
        mailbox.mailed.lock().push(letter.address);
        async { "sent" }
    });
    let gatekeeper = world.clone();
    let doorman = Guardrail::fallible("doorman", move |inspection: Inspection| {
        keep_the_door(gatekeeper.clone(), inspection)
    });
    let billing = Agent::new("billing")
        .tool(mail)
        .input_guardrail(doorman)
        .input_guardrail(Guardrail::deny("rules", "forbidden").unwrap())
        .tool(paying_tool("pay"))
        .tool(paying_tool("pay_slowly"))
        .tool(paying_tool("pay_and_time_out").timeout(Duration::from_millis(50)))
        .tool(paying_tool("refund").needs_approval())
        .tool(paying_tool("buy").confirm("Buy it?"))
        .tool(paying_tool("splurge").confirm("Splurge?").needs_approval())
        .tool(Tool::new("track", || async { "on its way" }).show());

    Team::builder(script).root(triage).agent(billing)
}

async fn keep_the_door(world: Arc<World>, inspection: Inspection) -> Result<Verdict, &'static str> {
    if inspection.text.contains("ponder") {
        drop(world.gate.acquire().await);
    }
    if inspection.text.contains("risky") && !world.gate.is_closed() {
        return Err("it is down");
    }
    Ok(Verdict::Allow)
}

async fn pay(world: Arc<World>, tool: &str) -> &'static str {
    world.payments.fetch_add(1, Ordering::SeqCst);
    match tool {
        // The gate opens by being closed, which ends every wait for a permit.
        "pay_slowly" => drop(world.gate.acquire().await),
        "pay_and_time_out" => pending().await,
        _ => {}
    }
    "paid"
}
