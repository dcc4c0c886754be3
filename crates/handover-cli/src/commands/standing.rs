//! Where a thread stands, and what about it needs a person.

use handover::store::{QueuedMessage, Snapshot};
use handover::{
    Context, Decider, Error, Event, EventKind, Incident, IncidentKind, Name, Output, Pending,
    Status, Store, Text,
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::output;

/// A `Standing` is a thread as it was read, with the messages that waited for their turn on it.
#[derive(Default)]
pub struct Standing {
    pub snapshot: Snapshot,
    pub queued: Vec<QueuedMessage>,
}

impl Standing {
    pub async fn read(store: &Store, id: &str) -> Result<Self, Error> {
        let snapshot = store.snapshot(id).await?;
        let queued = store.queued(id).await?;
        Ok(Self { snapshot, queued })
    }

    /// Returns the calls that wait for a decision.
    pub fn pending(&self) -> Vec<Pending> {
        match self.snapshot.outcome() {
            Some(outcome) => outcome.pending,
            None => Vec::new(),
        }
    }

    /// Returns what the user has been asked to confirm, if the thread waits for that.
    pub fn question(&self) -> Option<String> {
        let outcome = self.snapshot.outcome()?;
        (outcome.waits_for() == Some(Decider::User)).then(|| outcome.text().to_owned())
    }

    /// Returns the events that the thread has had since it stood as in `earlier`.
    pub fn events_since(&self, earlier: &Self) -> &[Event] {
        let known = earlier.snapshot.events().len();
        self.snapshot.events().get(known..).unwrap_or_default()
    }

    /// Returns the runs that have begun since the thread stood as in `earlier`.
    pub fn runs_since(&self, earlier: &Self) -> Vec<LaterRun> {
        let mut runs: Vec<LaterRun> = Vec::new();
        for event in self.events_since(earlier) {
            if let EventKind::RunStart { message, .. } = &event.kind {
                runs.push(LaterRun {
                    run: event.run.clone(),
                    message: message.clone(),
                    status: Status::Running,
                    output: None,
                });
            } else if let EventKind::RunFinish { status, output, .. } = &event.kind
                && let Some(run) = runs.last_mut()
            {
                run.status = *status;
                run.output = output.clone();
            }
        }
        runs
    }

    /// Returns where the thread `id` stands, without its messages.
    pub fn summary<'a>(&'a self, id: &'a str) -> Summary<'a> {
        Summary {
            thread: id,
            status: self.snapshot.status(),
            agent: self.snapshot.agent(),
            pending: self.pending(),
            incidents: self.snapshot.incidents(),
            queued: self.queued.iter().map(queued_json).collect(),
            context: self.snapshot.context(),
            later_runs: Vec::new(),
        }
    }

    /// Returns a line that says which agent gets the next message of the thread `id`.
    pub fn describe_holder(&self, id: &str) -> String {
        let agent = self.snapshot.agent().unwrap_or("the root");
        format!("thread {id} is with {agent}")
    }
}

/// A `Summary` is what `--json` prints of where a thread stands.
///
/// It is no `Value`, which would round a long number in a call's arguments.
#[derive(Serialize)]
pub struct Summary<'a> {
    thread: &'a str,
    status: Option<Status>,
    agent: Option<&'a str>,
    pending: Vec<Pending>,
    incidents: Vec<Incident>,
    queued: Vec<Value>,
    context: &'a Context,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub later_runs: Vec<LaterRun>,
}

/// A `LaterRun` is a run that followed a subcommand's own work, such as that of a queued message.
#[derive(Serialize)]
pub struct LaterRun {
    run: Name,
    message: Text,
    status: Status,
    output: Option<Output>,
}

/// Describes an incident with all that a person needs in order to act on it.
pub fn describe_incident(incident: &Incident) -> String {
    let Incident { id, agent, .. } = incident;
    let what = match &incident.kind {
        IncidentKind::UnknownOutcome {
            tool,
            arguments,
            key,
        } => format!("the outcome of {agent}'s call {tool} {arguments} is unknown (key {key})"),
        IncidentKind::Failed { error } => {
            format!("{agent} failed ({}): {}", error.code(), error.message())
        }
        IncidentKind::TurnLimit => format!("{agent} used up its turns without an answer"),
        _ => format!("{agent} needs a person"),
    };
    output::indent_further_lines(&format!("incident {id}: {what}"))
}

/// Describes a call that waits for a decision.
pub fn describe_pending(call: &Pending) -> String {
    let whom = match call.decider {
        Decider::Operator => "",
        Decider::User => " (for the user)",
    };
    format!(
        "pending {}{whom}: {} {}",
        call.id, call.tool, call.arguments
    )
}

/// Describes a message that waits for its turn.
pub fn describe_queued(queued: &QueuedMessage) -> String {
    let message = &queued.message;
    let file_names = message.attachments.iter().map(|file| &file.name);
    let text = output::with_file_names(&message.text, file_names);
    output::labelled("user (queued)", &text)
}

fn queued_json(queued: &QueuedMessage) -> Value {
    let files = &queued.message.attachments;
    let file_names: Vec<&Text> = files.iter().map(|file| &file.name).collect();
    json!({
        "run": queued.run,
        "text": queued.message.text,
        "attachments": file_names,
        "at": queued.at,
    })
}
