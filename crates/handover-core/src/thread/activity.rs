//! What a report wants to know of each run, beyond its outcome. No decision depends on any of it.

use crate::log::{CallEnding, Entry, Move, Mover, RunStart, Timestamp};
use crate::machine::Rule;
use crate::outcome::Status;
use crate::reply::Reply;
use crate::report::{Counts, DelegationCount};
use crate::text::Name;
use crate::thread::calls::{CallState, CallStatus};
use crate::thread::run::{Aftermath, Phase, RunState};

/// An `Activity` is what one run and its delegates did.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Activity {
    /// The index of the record that started the run.
    pub first_record: usize,
    pub started_at: Timestamp,
    pub team_version: Option<Name>,
    /// The status that the run last stopped with. Unlike the run's own status, it stays `failed`
    /// when an operator moves the thread on.
    pub status: Status,
    pub first_word: FirstWord,
    /// Whether a transfer led back to an agent that had been on the run's path.
    pub has_revisited: bool,
    /// Whether an operator gave the thread to a person after the run.
    pub was_taken_over: bool,
    /// The counts of each agent that has any, and of each delegate.
    pub counts: Vec<(Name, Counts)>,
    pub delegations: Vec<DelegationCount>,
}

/// Whether the user has read anything of a run.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum FirstWord {
    /// The user has been waiting since this time.
    Awaited(Timestamp),
    /// The `agent` spoke first, after this many milliseconds.
    Spoken { agent: Name, wait_ms: u64 },
    /// The run stopped before it spoke. Any later wait was for a person, and not for the team.
    Missed,
}

impl Activity {
    pub(super) fn new(start: &RunStart, at: Timestamp, first_record: usize) -> Self {
        Self {
            first_record,
            started_at: at,
            team_version: start.team_version.clone(),
            status: Status::Running,
            first_word: FirstWord::Awaited(at.saturating_sub(start.waited_ms)),
            has_revisited: false,
            was_taken_over: false,
            counts: Vec::new(),
            delegations: Vec::new(),
        }
    }

    /// Takes note of an entry that is about to be applied to the thread whose latest run is `run`.
    pub(super) fn note(&mut self, entry: &Entry, at: Timestamp, run: &RunState) {
        match entry {
            Entry::ModelReplied(reply) => {
                if let Some(shown_at) = first_shown_at(reply, at) {
                    self.note_words(run.agent(), shown_at);
                }
            }
            Entry::ConfirmationRequired { .. } => self.note_words(run.agent(), at),
            Entry::Moved(moved) => self.note_move(moved, run),
            Entry::RunResumed { .. } | Entry::HandedBack {} => {
                if self.status == Status::Failed {
                    self.counts_of(run.agent()).resumed_failures += 1;
                }
                self.status = Status::Running;
            }
            Entry::RunFinished { status, .. } => {
                self.status = *status;
                if let FirstWord::Awaited(_) = self.first_word {
                    self.first_word = FirstWord::Missed;
                }
            }
            _ => {}
        }
        self.count(entry, run);
    }

    fn note_words(&mut self, agent: &Name, shown_at: Timestamp) {
        if let FirstWord::Awaited(since) = self.first_word {
            self.first_word = FirstWord::Spoken {
                agent: agent.clone(),
                wait_ms: shown_at.saturating_sub(since),
            };
        }
    }

    fn note_move(&mut self, moved: &Move, run: &RunState) {
        match moved.by {
            Mover::Operator => {
                // A person who gives the thread back without a word has not dealt with it.
                let has_replied = self.was_taken_over && run.aftermath == Aftermath::StaffReplied;
                self.was_taken_over = moved.human || has_replied;
            }
            Mover::Model | Mover::Tool | Mover::Router | Mover::Fallback => {
                self.has_revisited |= run.route.path_of_message().contains(&moved.to);
            }
            Mover::Caller | Mover::Return => {}
        }
    }

    /// Counts an entry of `run`, which is this activity's run or that of one of its delegates.
    fn count(&mut self, entry: &Entry, run: &RunState) {
        match entry {
            Entry::Delegated { call, entry } => {
                if let Entry::RunStarted(start) = &**entry {
                    self.delegation(run.agent(), &start.agent).count += 1;
                    self.counts_of(&start.agent);
                } else if let Some(child) = run.calls.get(*call).and_then(CallState::child_run) {
                    self.count(entry, child);
                }
            }
            Entry::ApprovalRequired { .. } => self.counts_of(caller(run)).approvals.asked += 1,
            Entry::ConfirmationRequired { .. } => {
                self.counts_of(caller(run)).confirmations.asked += 1;
            }
            Entry::ApprovalDecided { id, decision } => {
                self.count_decision(id, decision.approve, run);
            }
            Entry::ToolEnded { call, ending, .. } => self.count_ending(*call, *ending, run),
            Entry::HandoffRefused { call, rule, .. } => {
                // A transfer call that is still open is counted when it ends.
                let has_ended = run.calls.get(*call).and_then(CallState::ending).is_some();
                let is_last_word = has_ended || run.phase == Phase::Arriving;
                if is_last_word && rule != Rule::AlreadyTransferring.code() {
                    self.counts_of(run.agent()).refused_transfers += 1;
                }
            }
            Entry::Moved(moved) if moved.by == Mover::Router => {
                self.counts_of(&moved.from).model_calls_saved += 1;
            }
            _ => {}
        }
    }

    fn count_decision(&mut self, id: &str, is_approved: bool, run: &RunState) {
        let Some((asking_run, state)) = run.find_awaiting(id) else {
            return;
        };
        let request = state.approval_request();
        let is_for_user = request.is_some_and(|request| request.question.is_some());

        let counts = self.counts_of(caller(asking_run));
        let decisions = if is_for_user {
            &mut counts.confirmations
        } else {
            &mut counts.approvals
        };
        if is_approved {
            decisions.approved += 1;
        } else {
            decisions.denied += 1;
        }
    }

    fn count_ending(&mut self, call: usize, ending: CallEnding, run: &RunState) {
        let Some(state) = run.calls.get(call) else {
            return;
        };

        if let Some(child) = state.child_run() {
            if !matches!(child.status, Status::Completed | Status::Cancelled) {
                self.delegation(run.agent(), child.starting_agent()).failed += 1;
            }
        } else if ending == CallEnding::Refused {
            // If another transfer of the same reply won, the conversation did go on.
            if !run.calls.losing_transfers.contains_key(&call) {
                self.counts_of(run.agent()).refused_transfers += 1;
            }
        } else if ending.has_run() && matches!(state.status, CallStatus::Started(_)) {
            let counts = self.counts_of(caller(run));
            counts.tool_calls += 1;
            if matches!(ending, CallEnding::Failed | CallEnding::Unknown) {
                counts.tool_errors += 1;
            }
        }
    }

    /// Returns an agent's counts, and lists the agent if it is not listed yet.
    fn counts_of(&mut self, agent: &Name) -> &mut Counts {
        let is_own = |(id, _): &(Name, Counts)| id == agent;
        let (_, counts) = find_or_push(&mut self.counts, is_own, || {
            (agent.clone(), Counts::default())
        });
        counts
    }

    fn delegation(&mut self, from: &Name, to: &Name) -> &mut DelegationCount {
        let is_same = |other: &DelegationCount| other.from == *from && other.to == *to;
        find_or_push(&mut self.delegations, is_same, || {
            DelegationCount::new(from, to)
        })
    }
}

/// Returns when the user saw the first text of a reply that was logged at this time.
fn first_shown_at(reply: &Reply, logged_at: Timestamp) -> Option<Timestamp> {
    let is_shown_whole = reply.finish.is_ok() && !reply.message.text.is_blank();
    reply.first_shown_at.or(is_shown_whole.then_some(logged_at))
}

/// Returns the agent that a run's open calls belong to. An arrival tool is its receiver's.
fn caller(run: &RunState) -> &Name {
    match run.arriving() {
        Some(arrival) => &arrival.agent,
        None => run.agent(),
    }
}

/// Returns the first item that matches, after adding a new one if none does.
pub(crate) fn find_or_push<T>(
    items: &mut Vec<T>,
    matches: impl Fn(&T) -> bool,
    create: impl FnOnce() -> T,
) -> &mut T {
    match items.iter().position(matches) {
        Some(index) => &mut items[index],
        None => {
            // Most lists have one item, and each run of a cached thread keeps its own.
            items.reserve_exact(1);
            items.push_mut(create())
        }
    }
}
