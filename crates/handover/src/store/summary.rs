//! What is stored beside each log, so that a list of threads need not read any.

use handover_core::{Decider, Incident, IncidentKind, Name, Status, Text, ThreadState, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The most characters in each part of a preview.
const MAX_PREVIEW_CHARS: usize = 200;

/// Where a thread stands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Summary {
    /// The status of the latest run. It is `with_human` only while a person holds the thread.
    pub status: Option<Status>,
    /// The agent that gets the next message.
    pub agent: Option<Name>,
    /// The name of the team that appended last. It is empty for a thread that was imported, and
    /// there is none if the writer did not say.
    pub team: Option<Name>,
    /// The number of things that need a person and have not been settled.
    pub incidents: usize,
    /// The user whom the thread belongs to.
    pub user: Option<Name>,
    /// Whose decision the thread waits for, if it is suspended.
    pub waits_for: Option<Decider>,
    /// Since when the thread has needed a person: for an approval, an answer or an incident.
    pub waiting_since: Option<Timestamp>,
    /// The operator who has taken charge of the thread.
    pub holder: Option<Name>,
    /// What the thread is about just now.
    pub preview: Preview,
}

/// A few lines that say what a thread needs. Each is cut to 200 characters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Preview {
    /// The user's last message, unless its run was blocked.
    pub message: Option<String>,
    /// The calls that wait for a decision, with their arguments. This is for operators only.
    pub pending: Option<String>,
    /// The oldest incident that has not been settled. This is for operators only.
    pub incident: Option<String>,
}

impl Summary {
    pub(crate) fn of(state: &ThreadState, team: Option<Name>) -> Self {
        let incidents = state.incidents();
        let preview = Preview {
            message: last_message(state).map(|text| shorten(text)),
            pending: describe_pending(state),
            incident: incidents.first().map(describe_incident),
        };
        Self {
            status: state.status(),
            agent: state.active().cloned(),
            team,
            incidents: incidents.len(),
            user: state.user().cloned(),
            waits_for: state.waits_for(),
            waiting_since: state.waiting_since(),
            holder: state.holder().cloned(),
            preview,
        }
    }

    /// Returns whether a team may take the thread for its own.
    pub(super) fn belongs_to(&self, team: &str) -> bool {
        self.team.as_ref().is_none_or(|own| own == team)
    }
}

/// Returns the text of the user's last message, or the name of its file if it has no text.
fn last_message(state: &ThreadState) -> Option<&Text> {
    if state.status() == Some(Status::Blocked) {
        return None;
    }
    let message = state.last_message()?;
    if message.text.is_blank() {
        return message.attachments.first().map(|file| &file.name);
    }
    Some(&message.text)
}

fn describe_pending(state: &ThreadState) -> Option<String> {
    state.waits_for()?;
    let mut calls = Vec::new();
    for call in state.pending() {
        calls.push(format!("{} {}", call.tool, call.arguments.as_str()));
    }
    Some(shorten(&calls.join(", ")))
}

fn describe_incident(incident: &Incident) -> String {
    let agent = &incident.agent;
    let line = match &incident.kind {
        IncidentKind::UnknownOutcome {
            tool, arguments, ..
        } => format!("outcome unknown: {tool} {}", arguments.as_str()),
        IncidentKind::Failed { error } => format!("{agent} failed: {}", error.message()),
        IncidentKind::TurnLimit => format!("{agent} used up its turns without an answer"),
        _ => format!("{agent} needs a person"),
    };
    shorten(&line)
}

fn shorten(text: &str) -> String {
    if text.chars().nth(MAX_PREVIEW_CHARS).is_none() {
        return text.to_owned();
    }
    let start = text.chars().take(MAX_PREVIEW_CHARS - 1);
    start.chain(['…']).collect()
}
