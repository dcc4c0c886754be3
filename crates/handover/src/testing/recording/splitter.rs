//! Finds the records of a log at which a user or an operator acted.

use handover_core::{
    Decider, Decision, Entry, Error, JoinedMessage, Mover, Name, Record, RunStart, Status,
};

use super::{RecordedTurn, imported};
use crate::testing::play::{Action, CallPattern, Joining, LogReader, Sent, Turn};

pub(super) struct Splitter<'a> {
    log: &'a [Record],
    reader: LogReader,
    turns: Vec<RecordedTurn>,
    /// The turn that the records belong to. There is none for those that only tidy up.
    current: Option<RecordedTurn>,
}

impl<'a> Splitter<'a> {
    pub fn split(log: &'a [Record]) -> Result<Vec<RecordedTurn>, Error> {
        let mut splitter = Self {
            log,
            reader: LogReader::default(),
            turns: Vec::new(),
            current: None,
        };
        for (index, record) in log.iter().enumerate() {
            splitter.look_at(index);
            splitter.reader.read(record)?;
        }
        splitter.end_turn();
        Ok(splitter.turns)
    }

    /// Ends, begins or adds to a turn, as the record that is to be read next calls for.
    fn look_at(&mut self, index: usize) {
        let Record { entry, at, .. } = &self.log[index];
        match entry {
            Entry::Imported { messages } if !self.is_history(index) => {
                self.end_turn();
                self.turns.extend(imported::turns(messages, *at, index));
            }
            Entry::RunStarted(start) => self.begin_message(start, index),
            Entry::RunResumed { .. } => {
                if let Some(action) = self.reason_to_go_on(index) {
                    self.begin(action, index);
                }
            }
            Entry::Joined(joined) if !joined.confirms => self.join(joined),
            Entry::HumanReplied { text, .. } => self.begin(Action::Reply(text.clone()), index),
            Entry::Moved(moved) if moved.by == Mover::Operator => {
                self.begin(Action::Reassign(moved.to.clone()), index);
            }
            Entry::Rewound { run, .. } => self.take_back(run),
            Entry::ApprovalDecided { decision, .. } if self.is_left_waiting() => {
                if self.is_declined_by_a_message(decision, index) {
                    self.end_turn();
                } else {
                    self.begin(Action::Cancel, index);
                }
            }
            _ => {}
        }
    }

    fn begin(&mut self, action: Action, index: usize) {
        self.end_turn();
        let mut turn = RecordedTurn::new(Turn::new(action), self.log[index].at, index);
        turn.run = self.turns.last().and_then(|last| last.run.clone());
        self.current = Some(turn);
    }

    fn end_turn(&mut self) {
        let mut observed = self.reader.end_turn();
        let Some(mut turn) = self.current.take() else {
            return;
        };

        let has_own_run = matches!(turn.turn.action, Action::Send(_) | Action::Decide { .. });
        let was_cut_short = matches!(observed.status, Some(Status::Running | Status::Cancelled));
        turn.is_partial = has_own_run && was_cut_short;
        // Only the conversation of a test is ever shown.
        observed.events = Vec::new();
        turn.observed = observed;
        self.turns.push(turn);
    }

    /// Returns the entries after a record, but for those on what guardrails have spent.
    fn entries_after(&self, index: usize) -> impl Iterator<Item = &'a Entry> + use<'a> {
        let entries = self.log[index + 1..].iter().map(|record| &record.entry);
        entries.filter(|entry| !matches!(entry, Entry::Spent(_)))
    }

    // Messages.

    /// Returns whether imported messages came along with a new one, and so are only its history.
    fn is_history(&self, index: usize) -> bool {
        self.log.get(index + 1).is_some_and(|next| {
            matches!(next.entry, Entry::RunStarted(_)) && next.at == self.log[index].at
        })
    }

    fn begin_message(&mut self, start: &RunStart, index: usize) {
        let mut sent = Sent {
            context: start.context.clone(),
            overrides: start.overrides.clone(),
            to: start.directed.then(|| self.addressee(start, index)),
            options: start.options.clone(),
            ..Sent::new(start.message.clone())
        };

        let mut first_record = index;
        if let Some(before) = index.checked_sub(1)
            && let Entry::Imported { messages } = &self.log[before].entry
            && self.is_history(before)
        {
            sent.history.clone_from(messages);
            first_record = before;
        }

        self.begin(Action::Send(Box::new(sent)), first_record);
        if let Some(turn) = &mut self.current {
            turn.is_new_request = true;
            turn.run = Some(start.run.clone());
        }
    }

    /// Returns the agent that the caller sent a message to.
    fn addressee(&self, start: &RunStart, index: usize) -> Name {
        match self.entries_after(index).next() {
            Some(Entry::Moved(moved)) if moved.by == Mover::Caller => moved.to.clone(),
            Some(Entry::Arriving(arrival)) => arrival.agent.clone(),
            _ => start.agent.clone(),
        }
    }

    fn join(&mut self, joined: &JoinedMessage) {
        let sent = Sent {
            context: joined.context.clone(),
            overrides: joined.overrides.clone(),
            ..Sent::new(joined.message.clone())
        };
        let after = self.reader.turn().replies;
        if let Some(current) = &mut self.current {
            current.turn.joined.push(Joining { sent, after });
        }
    }

    fn take_back(&mut self, run: &Name) {
        self.end_turn();
        let is_kept = |turn: &&mut RecordedTurn| turn.run.as_ref() != Some(run);
        for turn in self.turns.iter_mut().skip_while(is_kept) {
            turn.is_taken_back = true;
        }
    }

    // Calls that wait.

    /// Returns what made a run go on, unless it was only resumed after a failure or a crash.
    fn reason_to_go_on(&self, index: usize) -> Option<Action> {
        match self.entries_after(index).next()? {
            Entry::Joined(joined) if joined.confirms => {
                Some(Action::Send(Box::new(Sent::new(joined.message.clone()))))
            }
            Entry::ApprovalDecided { decision, .. } => Some(Action::Decide {
                decision: decision.clone(),
                only: self.calls_decided_after(index),
            }),
            _ => None,
        }
    }

    /// Returns the calls that a decision was about, or none if it was about all that were pending.
    fn calls_decided_after(&self, index: usize) -> Vec<CallPattern> {
        let decided = self.entries_after(index).map_while(|entry| match entry {
            Entry::ApprovalDecided { id, .. } => Some(id),
            _ => None,
        });
        let ids: Vec<&Name> = decided.collect();

        let pending = self.reader.thread().pending();
        if pending.len() == ids.len() {
            return Vec::new();
        }
        let calls = pending.into_iter().filter(|call| ids.contains(&&call.id));
        calls
            .map(|call| CallPattern {
                tool: call.tool,
                arguments: Some(call.arguments),
            })
            .collect()
    }

    /// Returns whether the present turn has left calls waiting, and no one has resumed their run.
    fn is_left_waiting(&mut self) -> bool {
        self.reader.turn().status == Some(Status::Suspended)
    }

    /// Returns whether the user declined a question by writing something else, which was stored.
    fn is_declined_by_a_message(&self, decision: &Decision, index: usize) -> bool {
        let was_asked = self.reader.thread().waits_for() == Some(Decider::User);
        if !was_asked || decision.reason.as_deref() != Some(Decision::MOVED_ON) {
            return false;
        }
        let next_message = self.entries_after(index).find_map(|entry| match entry {
            Entry::RunStarted(start) => Some(&start.message),
            _ => None,
        });
        next_message.is_some_and(|message| !message.text.is_blank())
    }
}
