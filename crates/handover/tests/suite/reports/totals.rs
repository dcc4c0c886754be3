//! Whatever happens to random conversations, a report's totals are the sum of their outcomes.
//!
//! Two stores share one SQLite file as two processes would, and either may get the next command.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;
use handover::log::Entry;
use handover::store::{Report, ReportQuery};
use handover::{
    Agent, Code, Complete, Deltas, Error, Guardrail, Model, ModelError, Name, Outcome, Reply,
    Request, Script, Status, Store, Team, Thread, Tool, ToolCall, Usage, WhenBusy, async_trait,
};
use serde_json::json;
use tokio::sync::Notify;

use super::report_of;
use crate::random;
use crate::support::Anything;

const SEEDS: u64 = 40;
const COMMANDS_PER_SEED: usize = 30;
const THREADS: [&str; 3] = ["t0", "t1", "t2"];

/// Sums of this cost are exact in any order.
const COST_PER_TOKEN: f64 = 0.125;

#[tokio::test]
async fn the_totals_are_the_sum_of_the_last_outcome_of_each_run() {
    let mut seen = BTreeSet::new();
    for seed in 0..SEEDS {
        let folder = tempfile::tempdir().unwrap();
        let mut world = World::new(seed, &folder.path().join("db"));

        for number in 0..COMMANDS_PER_SEED {
            world.give_random_command(number).await;
        }
        world.end_open_runs().await;

        let report = report_of(&world.stores[0]).await;
        assert_eq!(Sums::of_report(&report), world.sums(), "seed {seed}");
        assert_parts_add_up(&report);
        assert_eq!(report, world.report_from_logs().await, "seed {seed}");
        seen.extend(world.kinds_of_event(&report).await);
    }

    // This proves that the seeds cover what the test is about.
    let expected = "blocked cancelled completed delegate failed joined judge recovered \
                    resumed_failure rewound turn_limit with_human";
    assert_eq!(Vec::from_iter(seen).join(" "), expected);
}

/// What both a report and a set of outcomes say.
#[derive(Debug, Default, PartialEq)]
struct Sums {
    runs: BTreeMap<Status, u64>,
    usage: Usage,
    cost: f64,
    /// The model calls, the tokens and the failures of each agent that has any.
    agents: BTreeMap<Name, (u64, Usage, u64)>,
    handoffs: BTreeMap<[Name; 2], u64>,
}

impl Sums {
    fn of_report(report: &Report) -> Self {
        let mut sums = Self {
            runs: report.runs.clone(),
            usage: report.totals.usage,
            cost: report.totals.cost.unwrap_or_default(),
            ..Self::default()
        };
        for (id, agent) in &report.agents {
            if agent.model_calls > 0 || agent.failed > 0 {
                let part = (agent.model_calls, agent.usage, agent.failed);
                sums.agents.insert(id.clone(), part);
            }
        }
        for handoff in &report.handoffs {
            let way = [handoff.from.clone(), handoff.to.clone()];
            sums.handoffs.insert(way, handoff.count);
        }
        sums
    }

    fn add(&mut self, outcome: &Outcome) {
        *self.runs.entry(outcome.status).or_default() += 1;
        self.usage = self.usage + outcome.usage;
        self.cost += outcome.cost.unwrap_or_default();
        for spend in &outcome.usage_by {
            let (calls, usage, _) = self.agents.entry(spend.agent.clone()).or_default();
            *calls += spend.calls;
            *usage = *usage + spend.usage;
        }
        if outcome.status == Status::Failed {
            let (_, _, failed) = self.agents.entry(outcome.agent.clone()).or_default();
            *failed += 1;
        }
        for way in outcome.path.array_windows() {
            *self.handoffs.entry(way.clone()).or_default() += 1;
        }
    }
}

fn assert_parts_add_up(report: &Report) {
    let of_agents = report.agents.values().map(|agent| agent.usage);
    let of_days = report.days.iter().map(|day| day.totals.usage);
    assert_eq!(of_agents.sum::<Usage>(), report.totals.usage);
    assert_eq!(of_days.sum::<Usage>(), report.totals.usage);
    assert_eq!(report.versions[0].totals, report.totals);
    assert_eq!(report.runs.values().sum::<u64>(), report.totals.runs);
}

/// A `World` gives commands to a random team, and keeps the outcomes that it gets.
struct World {
    seed: u64,
    rng: Rng,
    team: Team,
    stores: [Store; 2],
    gate: Arc<Gate>,
    /// The last outcome of each run, by the run's id.
    outcomes: BTreeMap<Name, Outcome>,
}

impl World {
    fn new(seed: u64, path: &Path) -> Self {
        let gate = Arc::default();
        Self {
            seed,
            rng: Rng::with_seed(seed),
            team: team(seed, Arc::clone(&gate)),
            stores: [Store::sqlite(path).unwrap(), Store::sqlite(path).unwrap()],
            gate,
            outcomes: BTreeMap::new(),
        }
    }

    async fn give_random_command(&mut self, number: usize) {
        let id = THREADS[self.rng.usize(..THREADS.len())];
        let thread = self.team.thread(&self.stores[self.rng.usize(..2)], id);
        let text = format!("Message {number}.");
        let status = match thread.snapshot().await {
            Ok(snapshot) => snapshot.status(),
            Err(_) => None,
        };

        let result = match (status, self.rng.u8(..8)) {
            (Some(Status::Suspended), 0..4) => thread.approve().await,
            (Some(Status::Suspended), 4..6) => thread.deny().await,
            (Some(Status::Suspended), _) | (Some(Status::Running), 0) => thread.cancel().await,
            (Some(Status::Running), _) => thread.recover().await,
            (Some(Status::Failed), 0..6) => thread.resume().await,
            (Some(Status::WithHuman), 0..6) => thread.hand_back("a0").await,
            (Some(Status::Completed), 0) => {
                let last = thread.snapshot().await.unwrap().runs().pop().unwrap();
                thread.send(text).replacing(&last.id).await
            }
            (Some(Status::Completed), 1) => thread.send("Forbidden words.").await,
            (Some(Status::Completed), 2) => return self.send_burst(&thread, &text).await,
            (Some(Status::Completed), 3) => return self.send_and_crash(&thread, &text).await,
            _ => thread.send(text).await,
        };
        self.keep(result);
    }

    /// Sends a message, and a second one that joins its run.
    async fn send_burst(&mut self, thread: &Thread, text: &str) {
        self.gate.close_after(0);
        let first = thread.send(text).spawn();
        self.gate.reached.notified().await;
        let second = thread.send("More.").when_busy(WhenBusy::Join);
        let second = second.start().await.unwrap();
        self.gate.opened.notify_one();

        self.keep(first.outcome().await);
        self.keep(second.outcome().await);
    }

    /// Sends a message, and drops its run at one of its model calls, as a process that dies does.
    async fn send_and_crash(&mut self, thread: &Thread, text: &str) {
        let gate = Arc::clone(&self.gate);
        gate.close_after(self.rng.u64(..3));
        tokio::select! {
            () = gate.reached.notified() => {}
            result = thread.send(text).into_future() => self.keep(result),
        }
        gate.remove();
        // The lease is released by the time that its store answers again.
        thread.snapshot().await.unwrap();
    }

    fn keep(&mut self, result: Result<Outcome, Error>) {
        let outcome = random::outcome_of(self.seed, result);
        self.outcomes.insert(outcome.run.clone(), outcome);
    }

    /// Cancels the runs that a crash left with no outcome, and those that wait.
    async fn end_open_runs(&mut self) {
        for id in THREADS {
            let thread = self.team.thread(&self.stores[1], id);
            let status = thread.snapshot().await.unwrap().status();
            if matches!(status, Some(Status::Running | Status::Suspended)) {
                self.keep(thread.cancel().await);
            }
        }
    }

    fn sums(&self) -> Sums {
        let mut sums = Sums::default();
        for outcome in self.outcomes.values() {
            sums.add(outcome);
        }
        sums
    }

    async fn report_from_logs(&self) -> Report {
        let query = ReportQuery {
            threads: Some(THREADS.map(Name::from).into()),
            ..ReportQuery::default()
        };
        self.stores[1].report(&query).await.unwrap()
    }

    /// Names the statuses that the runs have, and the things that happened to them.
    async fn kinds_of_event(&self, report: &Report) -> Vec<String> {
        let mut kinds: Vec<String> = report.runs.keys().map(Status::to_string).collect();
        if report.totals.counts.resumed_failures > 0 {
            kinds.push("resumed_failure".into());
        }
        for id in THREADS {
            for record in self.stores[0].log(id).await.unwrap() {
                let kind = match record.entry {
                    Entry::Delegated { .. } => "delegate",
                    Entry::Joined(_) => "joined",
                    Entry::Spent(_) => "judge",
                    Entry::RunResumed { recovery: true } => "recovered",
                    Entry::Rewound { .. } => "rewound",
                    _ => continue,
                };
                kinds.push(kind.into());
            }
        }
        kinds
    }
}

/// Creates a random team with approvals, delegates, a judge and a person.
fn team(seed: u64, gate: Arc<Gate>) -> Team {
    let model = UnreliableModel { seed, gate };
    let tools = [
        Tool::new("look", async |_: Anything| "seen").idempotent(),
        Tool::new("refund", async |_: Anything| "paid").needs_approval(),
    ];
    let judge = Script::from_fn(|request| {
        let is_forbidden = request.question().contains("Forbidden");
        let verdict = if is_forbidden { "BLOCK" } else { "ALLOW" };
        Ok(priced(Reply::say(verdict).using(3, 1)))
    });
    let judge = Guardrail::judge("judge", judge, "Nothing forbidden.");

    let team = random::team(seed, Model::custom("random", model), &tools).team;
    let builder = team.extend().agent(Agent::human("desk"));
    let builder = builder.update("a0", |root| {
        let guarded = root.input_guardrail(judge.clone()).output_guardrail(judge);
        guarded.delegate("a1").handoff("desk")
    });
    builder.build().unwrap()
}

fn priced(mut reply: Reply) -> Reply {
    reply.cost = Some(reply.usage.input as f64 * COST_PER_TOKEN);
    reply
}

/// A `Gate` numbers the model's calls, and can hold one of them up.
#[derive(Default)]
struct Gate {
    calls: AtomicU64,
    /// The number of the call to hold up. The first call has the number 1.
    closed_at: AtomicU64,
    reached: Notify,
    opened: Notify,
}

impl Gate {
    /// Lets so many calls pass, and holds the next one up.
    fn close_after(&self, calls: u64) {
        let number = self.calls.load(Ordering::Relaxed) + calls + 1;
        self.closed_at.store(number, Ordering::Relaxed);
    }

    fn remove(&self) {
        self.closed_at.store(0, Ordering::Relaxed);
    }

    /// Returns the call's number, and whether it was held up.
    async fn pass(&self) -> (u64, bool) {
        let number = self.calls.fetch_add(1, Ordering::Relaxed) + 1;
        let is_held = number == self.closed_at.load(Ordering::Relaxed);
        if is_held {
            self.reached.notify_one();
            self.opened.notified().await;
        }
        (number, is_held)
    }
}

/// An `UnreliableModel` gives random replies, of which some are forbidden, and sometimes fails.
struct UnreliableModel {
    seed: u64,
    gate: Arc<Gate>,
}

#[async_trait]
impl Complete for UnreliableModel {
    async fn complete(&self, request: &Request<'_>, _: &Deltas<'_>) -> Result<Reply, ModelError> {
        let (number, was_held) = self.gate.pass().await;
        if was_held {
            return Ok(priced(Reply::say("A draft.").using(number, 2)));
        }

        let mark = match number % 17 {
            5 => return Err(Error::new(Code::Provider, "it is down", "wait").into()),
            11 => "Forbidden".to_owned(),
            _ => format!("r{number}"),
        };
        let mut reply = random::reply(self.seed, request, &mark).using(number, 2);
        for call in &mut reply.message.calls {
            if call.name.starts_with("ask_") {
                let task = json!({"task": mark}).to_string();
                *call = ToolCall::new("", call.name.clone(), &task);
            }
        }
        Ok(priced(reply))
    }
}
