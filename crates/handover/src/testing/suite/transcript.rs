//! A test's conversation, as lines for a person or a judge to read.

use handover_core::{Event, EventKind, Finish};

use crate::run::trace::describe;
use crate::testing::play::{Action, Observed, Turn};

#[derive(Default)]
pub(super) struct Transcript {
    lines: Vec<Line>,
}

struct Line {
    text: String,
    /// The line with all of a tool's result, if `text` may have only its start.
    in_full: Option<String>,
}

impl Transcript {
    pub fn add(&mut self, turn: &Turn, observed: &Observed) {
        match &turn.action {
            Action::Send(sent) => {
                let mut line = format!("user> {}", sent.message.text);
                for file in &sent.message.attachments {
                    line.push_str(&format!(" [{}]", file.name));
                }
                self.push(line);
            }
            Action::Decide { decision, .. } if decision.approve => self.push("(approved)".into()),
            Action::Decide { .. } => self.push("(denied)".into()),
            Action::Cancel => self.push("(cancelled)".into()),
            // These have events of their own.
            Action::Reply(_) | Action::Reassign(_) => {}
        }

        let mut last_spoken = "";
        for event in &observed.events {
            if let Some(words) = spoken_in(event)
                && words != last_spoken
            {
                self.push(format!("{}> {words}", event.agent));
                last_spoken = words;
            }
            self.add_step(event, turn);
        }
    }

    /// Adds a line for what the user does not see, unless it would only be noise.
    fn add_step(&mut self, event: &Event, turn: &Turn) {
        let description = match &event.kind {
            EventKind::ModelResponse { .. }
            | EventKind::RunResume
            | EventKind::ApprovalDecided { .. } => None,
            EventKind::MessageJoined { .. } if turn.joined.is_empty() => None,
            // These leave out ids and times, which are new in each run.
            EventKind::RunFinish { status, .. } => Some(status.to_string()),
            EventKind::ApprovalRequired(call) => Some(format!(
                "{} {} waits for the {}",
                call.tool, call.arguments, call.decider
            )),
            _ => describe(event),
        };
        let Some(description) = description else {
            return;
        };

        let depth = event.child.as_ref().map_or(0, |child| child.depth);
        let text = format!("  {}{}", "│ ".repeat(depth), description.replace('\n', " "));
        let in_full = match &event.kind {
            EventKind::ToolEnd { tool, output, .. } => {
                Some(format!("  {} ← {tool} {}", event.agent, output.to_text()))
            }
            _ => None,
        };
        self.lines.push(Line { text, in_full });
    }

    fn push(&mut self, text: String) {
        self.lines.push(Line {
            text,
            in_full: None,
        });
    }

    /// Returns the lines with whole results, which a judge needs in order to check an answer's facts.
    pub fn in_full(&self) -> Vec<&String> {
        let lines = self.lines.iter();
        lines
            .map(|line| line.in_full.as_ref().unwrap_or(&line.text))
            .collect()
    }

    pub fn into_lines(self) -> Vec<String> {
        self.lines.into_iter().map(|line| line.text).collect()
    }
}

/// Returns what an event tells the user, if anything.
fn spoken_in(event: &Event) -> Option<&str> {
    let words = match &event.kind {
        EventKind::ModelResponse { text, finish, .. } if *finish != Finish::Cancelled => text,
        EventKind::HumanReply { text, .. } => text,
        EventKind::RunFinish { phrase, output, .. } => match phrase {
            Some(phrase) => phrase.as_str(),
            None => output.as_ref()?.as_str(),
        },
        _ => return None,
    };
    (!words.trim().is_empty()).then_some(words)
}
