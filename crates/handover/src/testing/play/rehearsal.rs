//! One conversation on a thread in memory, with a team whose tools have stand-ins.

use std::sync::Arc;

use async_trait::async_trait;
use handover_core::{Code, Decision, Error, Event, EventKind, Name, Outcome, Record};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::joining::Joiner;
use super::{Action, Answer, Answers, CallPattern, LogReader, Observed, Sent, Turn};
use crate::plumbing::id::new_id;
use crate::run::masked::MaskedValues;
use crate::run::stand_ins::{StandIns, with_stand_ins};
use crate::run::{Deciding, Run, Sending, Thread};
use crate::store::Store;
use crate::team::Team;
use crate::tool::{Call, ToolError, ToolOutput};

/// A `Rehearsal` takes turns through the ordinary run loop.
///
/// Its store is dropped with it, along with any notices that the runs have left there.
pub(crate) struct Rehearsal {
    team: Team,
    stage: Arc<Stage>,
    reader: LogReader,
}

/// What a rehearsal shares with its team's tools.
struct Stage {
    store: Store,
    thread: Name,
    answers: Mutex<Answers>,
    /// The first call of the present turn that had no answer.
    unanswered: Mutex<Option<Call>>,
}

impl Rehearsal {
    /// Begins a conversation that goes on from `history`, which may be empty.
    pub async fn new(
        team: &Team,
        history: &[Record],
        answers: Answers,
        masked: &MaskedValues,
    ) -> Result<Self, Error> {
        let thread = new_id();
        let store = match history {
            [] => Store::memory(),
            _ => Store::memory_with(&thread, history)?,
        };
        masked.write(&store, &thread).await?;

        let mut reader = LogReader::default();
        for record in history {
            reader.read(record)?;
        }
        reader.end_turn();

        let stage = Arc::new(Stage {
            store,
            thread,
            answers: Mutex::new(answers),
            unanswered: Mutex::default(),
        });
        Ok(Self {
            team: with_stand_ins(team, stage.clone()).build()?,
            stage,
            reader,
        })
    }

    /// Returns what the thread's placeholders stand for.
    pub async fn masked_values(&self) -> Result<MaskedValues, Error> {
        self.stage.masked_values().await
    }

    /// Takes a turn. A run that fails or is refused is no error here, but part of what is observed.
    pub async fn take(&mut self, turn: &Turn) -> Result<Observed, Error> {
        let joiner = Joiner::new(self.stage.thread_of(&self.team), &turn.joined);
        let mut team = self.team.clone();
        if !turn.joined.is_empty() {
            let mut builder = team.extend();
            builder.middleware.insert(0, Arc::new(joiner.clone()));
            team = builder.build()?;
        }
        let thread = self.stage.thread_of(&team);
        let watcher = Arc::new(Watcher {
            stage: Arc::clone(&self.stage),
            joiner,
            awaited_calls: Mutex::new(turn.stop_after.clone()),
            stop: CancellationToken::new(),
        });

        let mut result = self.act(&thread, &turn.action, &watcher).await;
        for sent in watcher.joiner.finish().await {
            if result.is_ok() && !watcher.stop.is_cancelled() {
                result = watcher.perform(send(&thread, &sent)).await;
            }
        }
        self.observe(result).await
    }

    /// Performs an action, and returns the outcome of its run if it has one.
    async fn act(
        &self,
        thread: &Thread,
        action: &Action,
        watcher: &Arc<Watcher>,
    ) -> Result<Option<Outcome>, Error> {
        match action {
            Action::Send(sent) => watcher.perform(send(thread, sent)).await,
            Action::Decide { decision, only } => {
                let mut run = decide(thread, decision);
                for id in self.pending_calls(only).await? {
                    run = run.call(&id);
                }
                watcher.perform(run).await
            }
            Action::Cancel => watcher.perform(thread.cancel()).await,
            Action::Reassign(agent) if self.reader.thread().awaits_staff_reply() => {
                watcher.perform(thread.hand_back(agent)).await
            }
            Action::Reassign(agent) => thread.reassign(agent).await.map(|()| None),
            Action::Reply(text) => thread.reply(text.clone(), None).await.map(|()| None),
        }
    }

    /// Returns the id of one pending call for each pattern.
    async fn pending_calls(&self, patterns: &[CallPattern]) -> Result<Vec<Name>, Error> {
        let masked = self.masked_values().await?;
        let mut pending = self.reader.thread().pending();

        let mut ids = Vec::new();
        for pattern in patterns {
            let mut calls = pending.iter();
            let found = calls.position(|call| pattern.fits(&call.tool, &call.arguments, &masked));
            let Some(index) = found else {
                let message = format!("no call to {pattern} is pending");
                return Err(Error::new(Code::NotPending, message, "name one that is"));
            };
            ids.push(pending.remove(index).id);
        }
        Ok(ids)
    }

    /// Reads what a turn has added to the log.
    async fn observe(&mut self, result: Result<Option<Outcome>, Error>) -> Result<Observed, Error> {
        let Stage { store, thread, .. } = &*self.stage;
        let tail = store.read_log(thread, self.reader.thread().len()).await?;
        for record in &tail.records {
            self.reader.read(record)?;
        }

        let observed = self.reader.turn();
        match result {
            // A message that waits, or is blocked while a call waits, leaves nothing in the log.
            Ok(Some(outcome)) if observed.status.is_none() => {
                observed.end(&outcome);
                observed.blocks.extend(outcome.blocked);
            }
            Ok(_) => {}
            Err(refusal) => {
                observed.error = Some(refusal);
                observed.was_refused = true;
            }
        }
        observed.unanswered = self.stage.unanswered.lock().take();
        Ok(self.reader.end_turn())
    }
}

/// Prepares the run of a message.
pub(super) fn send(thread: &Thread, sent: &Sent) -> Run<Sending> {
    let mut run = thread
        .send(sent.message.clone())
        .history(sent.history.clone())
        .options(sent.options.clone());
    if let Some(context) = &sent.context {
        run = run.context(context);
    }
    if let Some(overrides) = &sent.overrides {
        run = run.context_overrides(overrides);
    }
    if let Some(agent) = &sent.to {
        run = run.to(agent);
    }
    run
}

fn decide(thread: &Thread, decision: &Decision) -> Run<Deciding> {
    let mut run = if decision.approve {
        thread.approve()
    } else {
        thread.deny()
    };
    if let Some(arguments) = &decision.arguments {
        run = run.arguments(arguments);
    }
    if let Some(reason) = &decision.reason {
        run = run.reason(reason.clone());
    }
    run
}

impl Stage {
    fn thread_of(&self, team: &Team) -> Thread {
        team.thread(&self.store, &self.thread)
    }

    async fn masked_values(&self) -> Result<MaskedValues, Error> {
        MaskedValues::read(&self.store, &self.thread).await
    }
}

#[async_trait]
impl StandIns for Stage {
    async fn answer(&self, call: &Call) -> Option<Result<ToolOutput, ToolError>> {
        let masked = self.masked_values().await.unwrap_or_default();
        let answer = self.answers.lock().take(call, &masked);
        match answer {
            Some(Answer::Output(output)) => Some(Ok(*output)),
            Some(Answer::Error(why)) => Some(Err(ToolError::Failed(why))),
            Some(Answer::Unknown(why)) => Some(Err(ToolError::Unknown(why))),
            Some(Answer::Real) => None,
            None => {
                let mut unanswered = call.clone();
                unanswered.arguments = masked.conceal(&call.arguments);
                self.unanswered.lock().get_or_insert(unanswered);

                let message = format!("this call to `{}` has no stand-in", call.tool);
                let error = Error::new(Code::Tool, message, "give it one");
                Some(Err(ToolError::Fatal(error)))
            }
        }
    }

    fn replace_delegate(&self, tool: &str) -> bool {
        self.answers.lock().has_tool(tool)
    }
}

/// Follows the runs of one turn, and stops them where the turn is to end.
struct Watcher {
    stage: Arc<Stage>,
    joiner: Joiner,
    /// The tools that have yet to be called before the turn is stopped.
    awaited_calls: Mutex<Vec<Name>>,
    stop: CancellationToken,
}

impl Watcher {
    /// Awaits a run. Only a refusal is an error.
    async fn perform<Kind>(self: &Arc<Self>, run: Run<Kind>) -> Result<Option<Outcome>, Error> {
        let watcher = Arc::clone(self);
        let running = run
            .without_deltas()
            .on_event(move |event| watcher.note(event))
            .cancel_on(self.stop.clone())
            .into_future();

        match running.await {
            Ok(outcome) => Ok(Some(outcome)),
            Err(error) => match error.outcome() {
                Some(failed) => Ok(Some(failed.clone())),
                None => Err(error),
            },
        }
    }

    fn note(&self, event: &Event) {
        self.joiner.note(event);

        // A call with no answer fails its own run, but that may be only a delegate's.
        if let EventKind::ToolEnd { tool, .. } = &event.kind
            && (self.is_last_awaited(tool) || self.stage.unanswered.lock().is_some())
        {
            self.stop.cancel();
        }
    }

    fn is_last_awaited(&self, tool: &Name) -> bool {
        let mut awaited = self.awaited_calls.lock();
        let Some(index) = awaited.iter().position(|name| name == tool) else {
            return false;
        };
        awaited.remove(index);
        awaited.is_empty()
    }
}
