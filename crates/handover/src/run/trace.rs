//! Events as lines for people.

use crate::plumbing::terminal::printable;
use std::io::{IsTerminal, Write};

use handover_core::{Event, EventKind, Mover, Name, Pending, Stage, Status};
use parking_lot::Mutex;

/// Longer arguments and results are cut.
const LONGEST_DETAIL: usize = 200;

/// Writes a readable trace: calls, results, handoffs, and a last line with turns, tokens, time and path.
pub struct Tracer {
    out: Mutex<Box<dyn Write + Send>>,
    colour: bool,
}

#[derive(Clone, Copy)]
enum Tone {
    Quiet = 2,
    Bad = 31,
    Good = 32,
    Waiting = 33,
    Handoff = 36,
}

impl Tone {
    fn of(status: Status) -> Self {
        match status {
            Status::Completed => Self::Good,
            Status::Suspended | Status::WithHuman => Self::Waiting,
            _ => Self::Bad,
        }
    }
}

impl Tracer {
    /// Writes to standard error, in colour if that is a terminal and `NO_COLOR` is not set.
    pub fn stderr() -> Self {
        let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        Self {
            colour,
            ..Self::new(std::io::stderr())
        }
    }

    /// Writes plain text to anything.
    pub fn new(out: impl Write + Send + 'static) -> Self {
        Self {
            out: Mutex::new(Box::new(out)),
            colour: false,
        }
    }

    /// Writes an event's line, if it has one.
    pub fn show(&self, event: &Event) {
        let Some((tone, line)) = describe(event) else {
            return;
        };
        let indent = "  │ ".repeat(event.child.as_ref().map_or(0, |child| child.depth));
        let line = indent + &printable(&line).replace('\n', " ");
        let line = if self.colour {
            format!("\x1b[{}m{line}\x1b[0m\n", tone as u8)
        } else {
            line + "\n"
        };
        // A closed pipe is no reason to stop a run.
        let _ = self.out.lock().write_all(line.as_bytes());
    }
}

fn describe(Event { kind, agent, .. }: &Event) -> Option<(Tone, String)> {
    let because = |reason: &str| {
        if reason.is_empty() {
            String::new()
        } else {
            format!(": {}", brief(reason))
        }
    };
    let by = |who: &Option<Name>| {
        who.as_ref()
            .map(|who| format!(" by {who}"))
            .unwrap_or_default()
    };
    Some(match kind {
        EventKind::RunResume => (Tone::Quiet, format!("{agent} goes on")),
        EventKind::ModelResponse {
            model,
            usage,
            scripted,
            ..
        } => {
            let source = if *scripted {
                "scripted reply, no real model".into()
            } else {
                format!("{model}, {} in, {} out", usage.input, usage.output)
            };
            (Tone::Quiet, format!("{agent} · {source}"))
        }
        EventKind::ToolStart {
            tool, arguments, ..
        } => (
            Tone::Quiet,
            format!("{agent} → {tool} {}", brief(arguments.as_str())),
        ),
        EventKind::ToolEnd {
            tool,
            output,
            error,
            ..
        } => (
            if *error { Tone::Bad } else { Tone::Quiet },
            format!("{agent} ← {tool} {}", brief(&output.to_text())),
        ),
        EventKind::HandoffStart {
            from,
            to,
            by,
            reason,
            messages,
            confidence,
        } => {
            let routed = format!(
                ", by the router, {:.1}% sure",
                confidence.unwrap_or_default() * 100.0
            );
            let chooser = match by {
                Mover::Router => &routed,
                Mover::Tool => ", by a tool",
                Mover::Caller => ", by the caller",
                Mover::Fallback => ", as the fallback",
                _ => "",
            };
            (
                Tone::Handoff,
                format!(
                    "handoff {from} ⇒ {to} ({}{chooser}){}",
                    count(*messages, "message"),
                    because(reason)
                ),
            )
        }
        EventKind::HandoffRefused { from, to, code, .. } => {
            (Tone::Bad, format!("handoff {from} ⇒ {to} refused: {code}"))
        }
        EventKind::DelegateStart { task } => (
            Tone::Handoff,
            format!("{agent} has a task{}", because(task)),
        ),
        EventKind::DelegateFinish {
            status,
            path,
            turns,
            ..
        } => (
            Tone::of(*status),
            format!(
                "{status} · {} · {}",
                count(*turns, "turn"),
                path.join(" → ")
            ),
        ),
        EventKind::ContextTrimmed { messages } => (
            Tone::Waiting,
            format!(
                "{agent}: the context was too long; trying again with the last {}",
                count(*messages, "message")
            ),
        ),
        EventKind::ApprovalRequired(Pending {
            id,
            tool,
            arguments,
            reason,
            ..
        }) => (
            Tone::Waiting,
            format!(
                "{agent} waits for approval: {tool} {} ({reason}; call {id})",
                brief(arguments.as_str())
            ),
        ),
        EventKind::ApprovalDecided {
            id,
            approve,
            by: who,
            reason,
        } => {
            let (tone, word) = if *approve {
                (Tone::Good, "approved")
            } else {
                (Tone::Bad, "denied")
            };
            (
                tone,
                format!(
                    "call {id} {word}{}{}",
                    by(who),
                    because(reason.as_deref().unwrap_or_default())
                ),
            )
        }
        EventKind::GuardrailBlocked(block) => {
            let what = match block.stage {
                Stage::Input => "the message",
                Stage::Output => "the reply",
                Stage::Tool => "a call",
            };
            (
                Tone::Bad,
                format!(
                    "{agent}: the guardrail {} blocked {what}{}",
                    block.guardrail,
                    because(&block.reason)
                ),
            )
        }
        EventKind::ThreadReassigned { from, to } => {
            (Tone::Handoff, format!("reassigned {from} ⇒ {to}"))
        }
        EventKind::RunFinish {
            status,
            path,
            turns,
            usage,
            elapsed_ms,
            cost,
            ..
        } => {
            let tokens = format!(
                "{} tokens ({} in, {} out)",
                usage.input.saturating_add(usage.output),
                usage.input,
                usage.output
            );
            let cost = cost
                .map(|cost| format!(" · cost {cost:.6}"))
                .unwrap_or_default();
            let time = if *elapsed_ms < 1000 {
                format!("{elapsed_ms} ms")
            } else {
                format!("{:.1} s", *elapsed_ms as f64 / 1e3)
            };
            (
                Tone::of(*status),
                format!(
                    "{status} · {} · {tokens}{cost} · {time} · {}",
                    count(*turns, "turn"),
                    path.join(" → ")
                ),
            )
        }
        _ => return None,
    })
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn brief(text: &str) -> String {
    match text.char_indices().nth(LONGEST_DETAIL) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}
