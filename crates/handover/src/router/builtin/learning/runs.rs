//! Reads from a log how each message was routed.

use handover_core::{Entry, Mover, Name, Record, RunStart, Status, Text, Timestamp, ToolChoice};

/// The embedding model cannot read a longer message, so there is no use in keeping it.
const MAX_MESSAGE_BYTES: usize = 2048;

/// A finished run whose message a router could have been asked about.
pub(super) struct PastRun {
    pub message: Text,
    pub at: Timestamp,
    /// The agent that held the thread, and then each that the message went to.
    pub path: Vec<Name>,
    /// Whether a router made any of those moves.
    pub is_by_router: bool,
    /// What each router that learns wrote down when it left the message to the models.
    pub notes: Vec<RouterNote>,
}

/// The contents of [`Entry::LeftToModel`].
pub(super) struct RouterNote {
    pub router: Name,
    pub agents: Vec<Name>,
    /// The agent that the router would have chosen, if this was an audit.
    pub audited: Option<Name>,
}

/// Returns the runs in which only models or routers decided where the message went, and in which
/// nothing stood in their way. The log may lack its beginning.
pub(super) fn in_log(log: &[Record]) -> Vec<PastRun> {
    let mut finished = Vec::new();
    let mut open = None;

    for record in log {
        match &record.entry {
            Entry::RunStarted(start) => open = PastRun::begin(start, record.at),
            Entry::RunFinished { status, .. } => match status {
                Status::Completed | Status::WithHuman => finished.extend(open.take()),
                // These runs may go on.
                Status::Suspended | Status::Failed => {}
                _ => open = None,
            },
            entry if spoils_run(entry) => open = None,
            entry => {
                if let Some(run) = &mut open {
                    run.note(entry);
                }
            }
        }
    }
    finished
}

/// Returns whether, after this entry, the run's path no longer shows where its message belongs.
fn spoils_run(entry: &Entry) -> bool {
    match entry {
        Entry::Moved(moved) => !matches!(moved.by, Mover::Model | Mover::Router),
        Entry::ApprovalDecided { decision, .. } => !decision.approve,
        Entry::Joined(joined) => !joined.confirms,
        Entry::HandoffRefused { .. } | Entry::Blocked(_) => true,
        _ => false,
    }
}

impl PastRun {
    fn begin(start: &RunStart, at: Timestamp) -> Option<Self> {
        let options = &start.options;
        let is_forced = start.directed || options.alone || options.tool_choice != ToolChoice::Auto;
        let message = &start.message;
        let is_readable = message.attachments.is_empty() && message.text.len() <= MAX_MESSAGE_BYTES;
        if is_forced || !is_readable {
            return None;
        }

        Some(Self {
            message: message.text.clone(),
            at,
            path: vec![start.agent.clone()],
            is_by_router: false,
            notes: Vec::new(),
        })
    }

    fn note(&mut self, entry: &Entry) {
        match entry {
            Entry::Moved(moved) => {
                self.path.push(moved.to.clone());
                self.is_by_router |= moved.by == Mover::Router;
            }
            Entry::LeftToModel {
                router,
                agents,
                audit,
            } => self.notes.push(RouterNote {
                router: router.clone(),
                agents: agents.clone(),
                audited: audit.as_ref().map(|audit| audit.to.clone()),
            }),
            _ => {}
        }
    }
}
