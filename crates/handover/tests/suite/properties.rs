//! What holds for all teams, replies and filters.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use handover::{EventKind, Message, Record, Request, Script, Status, Store, Tool};
use handover_core::ThreadState;
use parking_lot::Mutex;

use crate::random::{self, Narrowing, RandomTeam};
use crate::support::Disk;

const TEAMS: u64 = 400;

/// Each text is a unique mark: `#u…` from the user, `#a…` from an assistant, `#r…` in a result.
type Marks = BTreeSet<String>;

fn marks(text: &str) -> Marks {
    text.split(|c: char| !c.is_alphanumeric() && c != '#')
        .filter(|word| word.starts_with('#'))
        .map(String::from)
        .collect()
}

fn assert_valid(request: &Request<'_>, question: &str) {
    let mut unanswered = Vec::new();
    for message in &request.messages {
        if let Message::Tool(result) = &**message {
            assert_eq!(
                unanswered.pop(),
                Some(&result.id),
                "a result follows its call"
            );
            continue;
        }
        assert!(unanswered.is_empty(), "each call is answered at once");
        assert!(
            !message.text().is_empty() || !message.calls().is_empty(),
            "no message is empty"
        );
        unanswered = message.calls().iter().rev().map(|call| &call.id).collect();
        assert_eq!(
            BTreeSet::from_iter(&unanswered).len(),
            unanswered.len(),
            "a reply's ids are distinct"
        );
    }
    assert!(
        unanswered.is_empty()
            && !matches!(**request.messages.last().unwrap(), Message::Assistant(_))
    );
    assert_eq!(request.question(), question, "the question is never lost");
    let all: Vec<_> = request
        .messages
        .iter()
        .flat_map(|message| marks(message.text()))
        .collect();
    assert_eq!(
        BTreeSet::from_iter(&all).len(),
        all.len(),
        "nothing appears twice"
    );
}

/// The most that each agent may know, worked out without the product's own views.
#[derive(Default)]
struct Oracle {
    known: HashMap<String, Marks>,
    question: String,
    /// The most messages that may have been carried to the agent that acts next.
    carried: Option<usize>,
}

impl Oracle {
    fn hand_over(&mut self, team: &RandomTeam, from: &str, to: &str) {
        let edge = team
            .edges
            .iter()
            .find(|edge| edge.from == from && edge.to == to);
        let narrowing = edge.map_or(Narrowing::All, |edge| edge.narrowing);
        let mut offered = self.known.remove(to).unwrap_or_default();
        offered.extend(self.known[from].clone());
        offered.retain(|mark| match narrowing {
            Narrowing::All | Narrowing::Last(_) => true,
            Narrowing::LastUser => *mark == self.question,
            Narrowing::NoTools => !mark.starts_with("#r"),
            Narrowing::NoAssistants => mark.starts_with("#u"),
        });
        self.known.insert(to.into(), offered);
        self.carried = if let Narrowing::Last(count) = narrowing {
            Some(count + 1)
        } else {
            None
        };
    }
}

#[tokio::test]
async fn views_are_valid_filters_hold_runs_end_and_the_log_is_the_state() {
    let (mut handoffs, mut statuses) = (0, BTreeSet::new());
    for seed in 0..TEAMS {
        let (counter, oracle) = (
            Arc::new(AtomicUsize::new(0)),
            Arc::<Mutex<Oracle>>::default(),
        );
        let (count, seer) = (counter.clone(), oracle.clone());
        let model = Script::from_fn(move |request| {
            let mut oracle = seer.lock();
            assert_valid(request, &oracle.question);
            let sent: Marks = request
                .messages
                .iter()
                .flat_map(|message| marks(message.text()))
                .collect();
            assert!(
                sent.is_subset(&oracle.known[request.agent.as_str()]),
                "seed {seed}: a filter leaked"
            );
            // What it was not sent, it cannot hand on.
            oracle.known.insert(request.agent.to_string(), sent);
            Ok(random::reply(
                seed,
                request,
                &format!("#a{}", count.fetch_add(1, Relaxed)),
            ))
        });
        let tool = Tool::new("look", move || {
            std::future::ready(format!("#r{}", counter.fetch_add(1, Relaxed)))
        });
        let team = Arc::new(random::team(seed, model, &[tool]));
        let disk = Disk::default();
        let store = Store::new(disk.clone());
        let thread = team.team.thread(&store, "t");

        let mut earlier_log = Vec::new();
        for number in 0..5 {
            let observer = || {
                let (oracle, team) = (oracle.clone(), team.clone());
                move |event: &handover::Event| {
                    let (mut oracle, agent) = (oracle.lock(), event.agent.as_str());
                    let learned = match &event.kind {
                        EventKind::RunStart { message, .. } => message.to_string(),
                        EventKind::ModelResponse { text, .. } => text.to_string(),
                        EventKind::ToolEnd { output, .. } => output.to_string(),
                        EventKind::HandoffStart {
                            from, to, messages, ..
                        } => {
                            oracle.hand_over(&team, from, to);
                            return assert!(oracle.carried.is_none_or(|most| *messages <= most));
                        }
                        EventKind::RunFinish {
                            status: Status::Completed,
                            ..
                        } if team.returning.iter().any(|id| id == agent) => {
                            return oracle.hand_over(&team, agent, "a0");
                        }
                        _ => return,
                    };
                    oracle
                        .known
                        .entry(agent.into())
                        .or_default()
                        .extend(marks(&learned));
                }
            };
            let question = format!("#u{number}");
            oracle.lock().question = question.clone();
            let mut result = thread.send(&question).on_event(observer()).await;
            while result
                .as_ref()
                .is_ok_and(|outcome| outcome.status == Status::Suspended)
            {
                result = if (seed + number) % 3 == 0 {
                    thread.deny()
                } else {
                    thread.approve()
                }
                .on_event(observer())
                .await;
            }
            let outcome = result.unwrap_or_else(|error| {
                error
                    .outcome()
                    .unwrap_or_else(|| panic!("seed {seed}: {error}"))
                    .clone()
            });
            assert!(
                outcome.steps.len() < 9 && outcome.path.len() <= 5,
                "seed {seed}: it kept to its budgets"
            );
            handoffs += outcome.path.len() - 1;
            statuses.insert(outcome.status.to_string());

            let log = thread.log().await.unwrap();
            assert!(
                log.starts_with(&earlier_log),
                "seed {seed}: the log only grows"
            );
            let stored = marks(&log.iter().map(Record::encode).collect::<String>());
            assert!(
                oracle
                    .lock()
                    .known
                    .values()
                    .all(|known| known.is_subset(&stored)),
                "seed {seed}: no filter touched it"
            );
            let mut folded = ThreadState::fold(&log).unwrap().outcome().unwrap();
            folded.thread = outcome.thread.clone();
            assert_eq!(
                folded, outcome,
                "seed {seed}: folding gives the live outcome"
            );
            earlier_log = log;
        }

        // The live state, which the store has kept warm, and a fold of the log must lead to the same next request.
        let next_request = async |thread: &dyn Fn(&handover::Team) -> handover::Thread| {
            let probe = Script::new();
            let team = random::team(seed, probe.clone(), &[]).team;
            thread(&team).send("#u9").await.unwrap_err();
            probe.requests().remove(0).messages
        };
        let from_the_log = next_request(&|team| team.carry(&earlier_log).unwrap()).await;
        assert_eq!(
            next_request(&|team| team.thread(&store, "t")).await,
            from_the_log,
            "seed {seed}"
        );
    }
    assert!(
        handoffs > TEAMS as usize && statuses.len() >= 3,
        "the runs were varied: {handoffs} handoffs, {statuses:?}"
    );
}

#[tokio::test]
async fn a_mangled_log_is_refused_or_goes_on_but_never_panics() {
    let mut refused = 0;
    for seed in 0..TEAMS * 3 {
        let model = Script::from_fn(move |request| Ok(random::reply(seed, request, "text")));
        let team = random::team(seed, model, &[Tool::new("look", async || "found")]).team;
        let mut log = team
            .run("Hi.")
            .await
            .unwrap_or_else(|error| error.outcome().unwrap().clone())
            .log;
        let mut rng = fastrand::Rng::with_seed(seed);
        let (a, b) = (rng.usize(..log.len()), rng.usize(..log.len()));
        match seed % 4 {
            0 => drop(log.remove(a)),
            1 => log.swap(a, b),
            2 => log.insert(a, log[b].clone()),
            _ => log.truncate(a + 1),
        }
        let Ok(thread) = team.carry(&log) else {
            refused += 1;
            continue;
        };
        let _ = (
            thread.resume().on_event(|_| ()).await,
            thread.approve().await,
            thread.send("More.").await,
        );
    }
    assert!(refused > 0);
}
