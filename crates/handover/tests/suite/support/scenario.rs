//! The customer support team that most tests use, with a record of all that it does.

use std::sync::Arc;

use handover::store::Backend;
use handover::{
    Agent, Call, Event, Handoff, Outcome, Reply, Request, Run, Script, Store, Team, TeamBuilder,
    Thread, Tool,
};
use parking_lot::Mutex;
use serde_json::Value;

use super::{Anything, Disk, lines};

/// The id of a scenario's one thread.
const THREAD_ID: &str = "t";

/// A `Scenario` is a team with a scripted model, and one stored thread whose id is `t`.
///
/// The team starts with three agents:
///
/// - `triage` is the root. It has a handoff to each of the others.
/// - `billing` has two tools. `lookup_invoice` is idempotent and returns `49 USD`. `refund` needs
///   approval and returns `refunded`.
/// - `technical` has no tools and no handoffs.
///
/// Both tools hang forever if their arguments contain `hang` and the run has no context.
///
/// A test changes the team, queues the model's replies, sends messages, and then asks what
/// happened. A model call for which no reply is queued fails with `Code::Provider`.
pub struct Scenario {
    /// The model of every agent that has none of its own.
    pub script: Script,
    pub store: Store,
    pub team: Team,
    /// The storage behind `store`, which survives a [restart](Self::restart).
    pub disk: Disk,
    /// The calls of billing's two tools, in the order in which they started.
    calls: Arc<Mutex<Vec<Call>>>,
    /// The events of the runs that were [watched](Self::watch).
    events: Arc<Mutex<Vec<Event>>>,
}

/// Arranging a scenario.
impl Scenario {
    /// Creates a scenario with an empty thread and no queued replies.
    pub fn new() -> Self {
        let calls = Arc::default();
        let lookup_invoice = recording_tool("lookup_invoice", "49 USD", &calls).idempotent();
        let refund = recording_tool("refund", "refunded", &calls).needs_approval();

        let triage = Agent::new("triage")
            .instructions("Route.")
            .handoff("billing")
            .handoff("technical");
        let billing = Agent::new("billing")
            .instructions("Handle billing. Quote amounts.")
            .tool(lookup_invoice)
            .tool(refund);
        let technical = Agent::new("technical").description("Bugs");

        let script = Script::new();
        let team = Team::builder(script.clone())
            .root(triage)
            .agent(billing)
            .agent(technical)
            .build()
            .unwrap();

        let disk = Disk::default();
        Self {
            script,
            store: Store::new(disk.clone()),
            team,
            disk,
            calls,
            events: Arc::default(),
        }
    }

    /// Changes the team. After a message has been sent, this is like deploying a new version.
    pub fn team(mut self, change: impl FnOnce(TeamBuilder) -> TeamBuilder) -> Self {
        let builder = change(self.team.extend());
        self.team = builder.build().unwrap();
        self
    }

    /// Adds a new agent to the team.
    pub fn add_agent(self, agent: Agent) -> Self {
        self.team(|team| team.agent(agent))
    }

    /// Changes an agent that the team already has.
    pub fn agent(self, id: &str, change: impl FnOnce(Agent) -> Agent) -> Self {
        self.team(|team| team.update(id, change))
    }

    /// Replaces the agent that has this id. Nothing of the old agent is kept.
    pub fn replace_agent(self, id: &str, replacement: Agent) -> Self {
        self.agent(id, |_| replacement)
    }

    /// Replaces triage with an agent that has only this handoff and a plain one to technical.
    pub fn edge(self, to_billing: Handoff) -> Self {
        let triage = Agent::new("triage")
            .handoff(to_billing)
            .handoff("technical");
        self.replace_agent("triage", triage)
    }

    /// Queues replies for an agent's model, after any that are queued already.
    pub fn replies(mut self, agent: &str, replies: impl IntoIterator<Item = Reply>) -> Self {
        self.script = self.script.agent(agent, replies);
        self
    }

    /// Queues a transfer from triage to billing, and then these replies for billing.
    pub fn billing(self, replies: impl IntoIterator<Item = Reply>) -> Self {
        self.replies("triage", [Reply::transfer("billing")])
            .replies("billing", replies)
    }
}

/// Acting on a scenario.
impl Scenario {
    /// Returns the scenario's thread. Runs that are started from it are not watched.
    pub fn thread(&self) -> Thread {
        self.team.thread(&self.store, THREAD_ID)
    }

    /// Sends a message, watches its run, and returns the outcome. Panics if the run gives an error.
    pub async fn send(&self, text: &str) -> Outcome {
        let run = self.thread().send(text);
        self.watch(run).await.unwrap()
    }

    /// Makes a run record its events, so that [`Self::events`] returns them.
    pub fn watch<Kind>(&self, run: Run<Kind>) -> Run<Kind> {
        let events = Arc::clone(&self.events);
        run.on_event(move |event| events.lock().push(event.clone()))
    }

    /// Awaits a run until billing's tools have been called `calls` times in all, and then drops it.
    ///
    /// Dropping a run that is being awaited stops it at once, as a crash would.
    pub async fn crash_after<Kind>(&self, run: Run<Kind>, calls: usize) {
        tokio::select! {
            result = run.into_future() => panic!("the run ended first: {result:?}"),
            () = self.wait_for_calls(calls) => {}
        }
    }

    async fn wait_for_calls(&self, count: usize) {
        while self.calls.lock().len() < count {
            tokio::task::yield_now().await;
        }
    }

    /// Makes the engine forget all but what is stored, as a new process would.
    pub fn restart(mut self) -> Self {
        self.store = Store::new(self.disk.clone());
        self
    }
}

/// Asking what happened.
impl Scenario {
    /// Returns the tool's name for each call of billing's two tools that started, in order.
    pub fn ran(&self) -> Vec<String> {
        let calls = self.calls.lock();
        calls.iter().map(|call| call.tool.to_string()).collect()
    }

    /// Returns the idempotency key of each call that [`Self::ran`] lists.
    pub fn keys(&self) -> Vec<String> {
        let calls = self.calls.lock();
        calls.iter().map(|call| call.key.to_string()).collect()
    }

    /// Returns the acting agent of each model call, in order.
    pub fn callers(&self) -> Vec<String> {
        self.script
            .requests()
            .iter()
            .map(|request| request.agent.to_string())
            .collect()
    }

    /// Returns the latest request that an agent's model was sent.
    pub fn last_request(&self, agent: &str) -> Request<'static> {
        self.script
            .requests()
            .into_iter()
            .rfind(|request| request.agent == agent)
            .unwrap_or_else(|| panic!("the model of `{agent}` was never called"))
    }

    /// Returns the messages of an agent's latest request, in the form that [`lines`] describes.
    pub fn sent_to(&self, agent: &str) -> Vec<String> {
        lines(&self.last_request(agent))
    }

    /// Returns the events of all watched runs, as JSON.
    pub fn events(&self) -> Vec<Value> {
        self.events
            .lock()
            .iter()
            .map(|event| serde_json::to_value(event).unwrap())
            .collect()
    }

    /// Returns the events of one type, such as `handoff.start`.
    pub fn events_of(&self, kind: &str) -> Vec<Value> {
        self.events()
            .into_iter()
            .filter(|event| event["type"] == kind)
            .collect()
    }

    /// Returns all the text that watched runs streamed to the user.
    pub fn streamed(&self) -> String {
        self.events_of("text.delta")
            .iter()
            .map(|event| event["text"].as_str().unwrap())
            .collect()
    }

    /// Returns the thread's log as it is stored, with one record on each line.
    pub async fn log(&self) -> String {
        let records = self.disk.read(THREAD_ID, 0).await.unwrap();
        records.join("\n")
    }
}

/// Creates a tool that adds each of its calls to `calls`, and then returns `result` or hangs.
fn recording_tool(name: &str, result: &'static str, calls: &Arc<Mutex<Vec<Call>>>) -> Tool {
    let calls = Arc::clone(calls);
    Tool::new(name, move |_: Anything, call: Call| {
        let asks_to_hang = call.arguments.as_str().contains("hang");
        let has_context = call.context.as_str() != "{}";
        calls.lock().push(call);

        async move {
            if asks_to_hang && !has_context {
                std::future::pending::<()>().await;
            }
            result
        }
    })
}
