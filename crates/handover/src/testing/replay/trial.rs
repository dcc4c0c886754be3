//! Tries one stored message from the history that it had.

use std::ops::Range;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use handover_core::{Code, Error, Name};

use super::compare::{self, Change, Comparison};
use super::plan::ChosenThread;
use super::{Occurrence, Replay, Spending};
use crate::plumbing::clock::now;
use crate::run::masked::MaskedValues;
use crate::run::trace::shorten;
use crate::testing::Words;
use crate::testing::play::{
    Action, Answer, Answers, CallPattern, Rehearsal, Role, StandIn, ToolKind, ToolKinds, Turn,
};
use crate::testing::recording::{RecordedTurn, Recording, without_consequences};

/// What the trials of one thread share.
pub(super) struct Trials {
    replay: Arc<Replay>,
    thread: Name,
    recording: Recording,
    masked: MaskedValues,
    tools: ToolKinds,
}

/// What came of one trial.
pub(super) struct Tried {
    /// The number of messages, which is more than one if some joined or confirmed the first.
    pub messages: usize,
    /// The place of the trial, with no word yet of what was and what is now.
    pub place: Occurrence,
    /// The first thing that went differently.
    pub change: Option<Change>,
    /// The first answer that was worded differently, if that is no difference.
    pub rewording: Option<Change>,
    /// What was spent then and now, if both runs came to their end.
    pub spending: Option<(Spending, Spending)>,
}

impl Trials {
    /// Reads a thread, and returns its trials, none of which has begun.
    pub async fn read(
        replay: Arc<Replay>,
        chosen: ChosenThread,
    ) -> Result<Vec<BoxFuture<'static, Result<Tried, Error>>>, Error> {
        // The thread may have been removed since it was counted, or even replaced.
        let mut log = match replay.store.log(&chosen.id).await {
            Err(error) if error.code() == Code::UnknownThread => return Ok(Vec::new()),
            result => result?,
        };
        log.truncate(chosen.records);
        let recording = Recording::of(log)?;
        let mut ranges = chosen.trials;
        ranges.retain(|turns| turns.end <= recording.turns.len());

        let mut masked = MaskedValues::default();
        if !replay.team.restored_kinds().is_empty() {
            masked = MaskedValues::read(&replay.store, &chosen.id).await?;
            for record in recording.log() {
                masked.accept_placeholders_in(&record.encode());
            }
        }

        let trials = Arc::new(Self {
            tools: ToolKinds::of(&replay.team),
            replay,
            thread: chosen.id,
            recording,
            masked,
        });
        let begin = |turns| Arc::clone(&trials).run(turns).boxed();
        Ok(ranges.into_iter().map(begin).collect())
    }

    async fn run(self: Arc<Self>, range: Range<usize>) -> Result<Tried, Error> {
        let turns = &self.recording.turns[range.clone()];
        let history = self.recording.history_before(&turns[0], now());
        let team = &self.replay.team;
        let mut rehearsal =
            Rehearsal::new(team, &history, self.answers(turns), &self.masked).await?;
        drop(history);

        let imported_path = self.imported_path(range.start);
        if let Some([holder, ..]) = imported_path.as_deref()
            && *holder != team.root().spec.id
        {
            let reassignment = Turn::new(Action::Reassign(holder.clone()));
            rehearsal.take(&reassignment).await?;
        }

        let mut tried = self.begin_result(range);
        let mut spent = (Spending::default(), Spending::default());
        for recorded in turns.iter().take_while(|turn| !turn.lacks_answer()) {
            let observed = rehearsal.take(&recorded.turn).await?;
            observed.check_access()?;
            let comparison = Comparison {
                team,
                tools: &self.tools,
                masked: &rehearsal.masked_values().await?,
                imported_path: imported_path.as_deref(),
                recorded,
                now: &observed,
            };
            tried.change = comparison.first_change();
            if tried.change.is_some() || recorded.is_partial {
                return Ok(tried);
            }
            tried.rewording = tried.rewording.or_else(|| comparison.words());
            spent.0.add(recorded.observed.usage, recorded.observed.cost);
            spent.1.add(observed.usage, observed.cost);
        }

        if !turns[0].is_imported {
            tried.change = compare::price(spent.0, spent.1, self.replay.price_tolerance);
            tried.spending = Some(spent);
        }
        if self.replay.words == Words::Checked && tried.change.is_none() {
            tried.change = tried.rewording.take();
        }
        Ok(tried)
    }

    fn begin_result(&self, range: Range<usize>) -> Tried {
        let first = &self.recording.turns[range.start];
        let text = first.turn.sent().map_or("", |sent| &sent.message.text);
        Tried {
            place: Occurrence {
                thread: self.thread.clone(),
                message: 1 + self.recording.messages_in(0..range.start),
                run: first.run.clone(),
                text: shorten(text),
                was: String::new(),
                now: String::new(),
            },
            messages: self.recording.messages_in(range),
            change: None,
            rewording: None,
            spending: None,
        }
    }

    fn answers(&self, turns: &[RecordedTurn]) -> Answers {
        let mut stand_ins = Vec::new();
        for (call, answer) in turns.iter().flat_map(RecordedTurn::answered_calls) {
            // An arrival tool is told the sender's reason, which a model words afresh each time.
            let arguments = (call.role != Role::Arrival).then(|| call.arguments.clone());
            let tool = call.tool.clone();
            stand_ins.push(StandIn {
                answer: self.answer_of(&tool, answer),
                pattern: CallPattern { tool, arguments },
            });
        }
        Answers::by_whole(stand_ins)
    }

    fn answer_of(&self, tool: &str, recorded: &Answer) -> Answer {
        match self.tools.get(tool) {
            // A function that returns a `ToolOutput` may have set any key by itself.
            Some(ToolKind::Tool(tool)) if tool.may_transfer && tool.spec.sets.is_none() => {
                recorded.clone()
            }
            _ => without_consequences(recorded),
        }
    }

    /// Returns the agents of an imported turn, if its conversation used this team's transfers.
    fn imported_path(&self, index: usize) -> Option<Vec<Name>> {
        let turns = &self.recording.turns;
        let receivers = |turns: &[RecordedTurn]| -> Vec<Name> {
            let imported = turns.iter().filter(|turn| turn.is_imported);
            let calls = imported.flat_map(|turn| &turn.observed.calls);
            let receivers = calls.filter_map(|call| self.tools.receiver(&call.tool));
            receivers.cloned().collect()
        };
        if !turns[index].is_imported || receivers(turns).is_empty() {
            return None;
        }

        let holder = receivers(&turns[..index]).pop();
        let mut path = vec![holder.unwrap_or_else(|| self.replay.team.root().spec.id.clone())];
        path.extend(receivers(&turns[index..=index]));
        Some(path)
    }
}
