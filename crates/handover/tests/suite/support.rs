//! The support team that most scenarios use, and ways to look at what happened.

use std::sync::Arc;

use handover::store::{
    Acquired, Backend, Batch, Head, Lease, Listing, Memory, Notice, Signal, ThreadInfo,
};
use handover::{
    Agent, Call, Error, Event, Message, Outcome, Reply, Request, Run, Script, Store, Team,
    TeamBuilder, Thread, Tool, async_trait,
};
use parking_lot::Mutex;
use serde_json::Value;

pub const QUESTION: &str = "I was charged twice.";

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Anything {}

/// Triage can transfer to billing and technical. Billing has `lookup_invoice`, and `refund`, which needs approval.
pub struct Scenario {
    pub script: Script,
    pub store: Store,
    pub team: Team,
    pub disk: Disk,
    /// Each tool call that ran, as its tool and key.
    ran: Arc<Mutex<Vec<(String, String)>>>,
    events: Arc<Mutex<Vec<Event>>>,
}

impl Scenario {
    pub fn new() -> Self {
        let (script, disk, ran) = (
            Script::new(),
            Disk::default(),
            Arc::<Mutex<Vec<_>>>::default(),
        );
        let tool = |name, result: &'static str| {
            let ran = ran.clone();
            Tool::new(name, move |_: Anything, call: Call| {
                ran.lock()
                    .push((call.tool.to_string(), call.key.to_string()));
                async move {
                    if call.arguments.as_str().contains("hang") && call.context.as_str() == "{}" {
                        std::future::pending().await
                    }
                    result
                }
            })
        };
        let billing = Agent::new("billing").instructions("Handle billing. Quote amounts.");
        let team = Team::builder(script.clone())
            .root(
                Agent::new("triage")
                    .instructions("Route.")
                    .handoff("billing")
                    .handoff("technical"),
            )
            .agent(
                billing
                    .tool(tool("lookup_invoice", "49 USD").idempotent())
                    .tool(tool("refund", "refunded").needs_approval()),
            )
            .agent(Agent::new("technical").description("Bugs"))
            .build()
            .unwrap();
        Self {
            script,
            store: Store::new(disk.clone()),
            team,
            disk,
            ran,
            events: Arc::default(),
        }
    }

    pub fn team(self, change: impl FnOnce(TeamBuilder) -> TeamBuilder) -> Self {
        Self {
            team: change(self.team.extend()).build().unwrap(),
            ..self
        }
    }

    /// Adds a new agent to the team.
    pub fn add_agent(self, agent: Agent) -> Self {
        self.team(|team| team.agent(agent))
    }

    /// Changes an agent that the team already has.
    pub fn agent(self, id: &str, change: impl FnOnce(Agent) -> Agent) -> Self {
        self.team(|team| team.update(id, change))
    }

    /// Replaces triage by one that has only this handoff and one to technical.
    pub fn edge(self, to_billing: handover::Handoff) -> Self {
        self.agent("triage", |_| {
            Agent::new("triage")
                .handoff(to_billing)
                .handoff("technical")
        })
    }

    pub fn replies(self, agent: &str, replies: impl IntoIterator<Item = Reply>) -> Self {
        Self {
            script: self.script.agent(agent, replies),
            ..self
        }
    }

    /// Triage transfers to billing, which gives these replies.
    pub fn billing(self, replies: impl IntoIterator<Item = Reply>) -> Self {
        self.replies("triage", [Reply::transfer("billing")])
            .replies("billing", replies)
    }

    /// Forgets all but what is stored, as a new process would.
    pub fn restart(self) -> Self {
        Self {
            store: Store::new(self.disk.clone()),
            ..self
        }
    }

    pub fn thread(&self) -> Thread {
        self.team.thread(&self.store, "t")
    }

    pub async fn send(&self, text: &str) -> Outcome {
        self.watch(self.thread().send(text)).await.unwrap()
    }

    pub fn watch<Kind>(&self, run: Run<Kind>) -> Run<Kind> {
        let events = self.events.clone();
        run.on_event(move |event| events.lock().push(event.clone()))
    }

    /// Drops a run, as a crash would, once so many tool calls have started.
    pub async fn crash_after<Kind>(&self, run: Run<Kind>, calls: usize) {
        let started = async {
            while self.ran.lock().len() < calls {
                tokio::task::yield_now().await;
            }
        };
        tokio::select! {
            result = run.into_future() => panic!("the run ended first: {result:?}"),
            () = started => {}
        }
    }

    pub fn ran(&self) -> Vec<String> {
        self.ran
            .lock()
            .iter()
            .map(|(tool, _)| tool.clone())
            .collect()
    }

    pub fn keys(&self) -> Vec<String> {
        self.ran.lock().iter().map(|(_, key)| key.clone()).collect()
    }

    /// The agents whose models were called, in order.
    pub fn callers(&self) -> Vec<String> {
        self.script
            .requests()
            .iter()
            .map(|request| request.agent.to_string())
            .collect()
    }

    pub fn last_request(&self, agent: &str) -> Request<'static> {
        self.script
            .requests()
            .into_iter()
            .rfind(|request| request.agent == agent)
            .unwrap()
    }

    /// The messages of an agent's latest request.
    pub fn sent_to(&self, agent: &str) -> Vec<String> {
        lines(&self.last_request(agent))
    }

    pub fn events(&self) -> Vec<Value> {
        self.events
            .lock()
            .iter()
            .map(|event| serde_json::to_value(event).unwrap())
            .collect()
    }

    pub fn events_of(&self, kind: &str) -> Vec<Value> {
        self.events()
            .into_iter()
            .filter(|event| event["type"] == kind)
            .collect()
    }

    pub fn streamed(&self) -> String {
        self.events_of("text.delta")
            .iter()
            .map(|event| event["text"].as_str().unwrap())
            .collect()
    }

    pub async fn log(&self) -> String {
        self.disk.read("t", 0).await.unwrap().join("\n")
    }
}

/// One line for each text, call and result. A failed result is given by its code.
pub fn lines(request: &Request<'_>) -> Vec<String> {
    let mut lines = Vec::new();
    for message in &request.messages {
        match &**message {
            Message::User(user) => lines.push(format!(
                "user: {}{}",
                user.text,
                " +file".repeat(user.attachments.len())
            )),
            Message::Note(text) => lines.push(text.to_string()),
            Message::Assistant(reply) => {
                lines.extend((!reply.text.is_empty()).then(|| format!("said: {}", reply.text)));
                lines.extend(
                    reply
                        .calls
                        .iter()
                        .map(|call| format!("call: {}", call.name)),
                );
            }
            Message::Tool(result) => lines.push(format!("result: {}", gist(result))),
        }
    }
    lines
}

fn gist(result: &handover::ToolResult) -> String {
    match result.output.read::<Value>().unwrap()["code"].as_str() {
        Some(code) if result.error => code.into(),
        _ => result.output.to_text().into(),
    }
}

/// The results of one step, a failed one by its code.
pub fn results(outcome: &Outcome, step: usize) -> Vec<String> {
    outcome.steps[step].tool_results.iter().map(gist).collect()
}

pub fn say(text: &str) -> Reply {
    Reply::say(text)
}

pub fn call(tool: &str) -> Reply {
    Reply::call(tool, "{}")
}

pub fn transfer(to: &str) -> Reply {
    Reply::transfer(to)
}

/// A file in the folder of outside data, which only the ignored tests read.
pub fn shared(path: &str) -> std::path::PathBuf {
    std::path::Path::new(&std::env::var("HANDOVER_TEST_DATA").expect("HANDOVER_TEST_DATA is set"))
        .join(path)
}

type Hook =
    dyn Fn(&Batch) -> futures_util::future::BoxFuture<'static, Result<(), Error>> + Send + Sync;

/// Storage that outlives a [`Store`], with hooks before and after each append.
#[derive(Clone, Default)]
pub struct Disk {
    pub memory: Arc<Memory>,
    pub before: Option<Arc<Hook>>,
    pub after: Option<Arc<Hook>>,
}

#[async_trait]
impl Backend for Disk {
    fn lease_time(&self) -> std::time::Duration {
        self.memory.lease_time()
    }

    async fn acquire(&self, thread: &str) -> Result<Acquired, Error> {
        self.memory.acquire(thread).await
    }

    async fn renew(&self, lease: &Lease) -> Result<Signal, Error> {
        self.memory.renew(lease).await
    }

    async fn append(&self, lease: &Lease, batch: Batch) -> Result<Signal, Error> {
        if let Some(hook) = &self.before {
            hook(&batch).await?;
        }
        let signal = self.memory.append(lease, batch.clone()).await?;
        if let Some(hook) = &self.after {
            hook(&batch).await?;
        }
        Ok(signal)
    }

    fn release(&self, lease: &Lease) -> futures_util::future::BoxFuture<'static, ()> {
        self.memory.release(lease)
    }

    async fn read(&self, thread: &str, from: usize) -> Result<Vec<String>, Error> {
        self.memory.read(thread, from).await
    }

    async fn request_cancel(&self, thread: &str) -> Result<(), Error> {
        self.memory.request_cancel(thread).await
    }

    async fn list(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, Error> {
        self.memory.list(listing).await
    }

    async fn heads(&self, threads: &[handover::Name]) -> Result<Vec<Option<Head>>, Error> {
        self.memory.heads(threads).await
    }

    async fn queue(&self, thread: &str, ticket: i64, is_urgent: bool) -> Result<usize, Error> {
        self.memory.queue(thread, ticket, is_urgent).await
    }

    fn leave_queue(&self, ticket: i64) -> futures_util::future::BoxFuture<'static, ()> {
        self.memory.leave_queue(ticket)
    }

    async fn claim_notices(
        &self,
        limit: usize,
        claim: std::time::Duration,
    ) -> Result<Vec<Notice>, Error> {
        self.memory.claim_notices(limit, claim).await
    }

    async fn settle_notice(
        &self,
        id: i64,
        retry_in: Option<std::time::Duration>,
    ) -> Result<(), Error> {
        self.memory.settle_notice(id, retry_in).await
    }

    async fn delete(&self, lease: &Lease) -> Result<(), Error> {
        self.memory.delete(lease).await
    }
}
