//! A run's events as lines for people to read.

use std::io::{IsTerminal, Write};

use handover_core::{Block, Decider, Event, EventKind, Mover, Name, Pending, Stage, Status, Usage};
use parking_lot::Mutex;

use crate::plumbing::terminal::printable;

/// The most characters that are shown of arguments, a result or a reason.
const MAX_DETAIL_CHARS: usize = 200;

/// A `Tracer` writes a readable trace of runs.
///
/// It shows calls, results and handoffs, and ends with a line of turns, tokens, time and path.
pub struct Tracer {
    out: Mutex<Box<dyn Write + Send>>,
    uses_colour: bool,
}

impl Tracer {
    /// Creates a tracer that writes to standard error.
    ///
    /// It uses colour if that is a terminal and `NO_COLOR` is not set.
    pub fn stderr() -> Self {
        let stderr = std::io::stderr();
        Self {
            uses_colour: stderr.is_terminal() && std::env::var_os("NO_COLOR").is_none(),
            ..Self::new(stderr)
        }
    }

    /// Creates a tracer that writes plain text to `out`.
    pub fn new(out: impl Write + Send + 'static) -> Self {
        Self {
            out: Mutex::new(Box::new(out)),
            uses_colour: false,
        }
    }

    /// Writes an event's line, if it has one.
    pub fn show(&self, event: &Event) {
        let Some(text) = describe(event) else {
            return;
        };
        let depth = event.child.as_ref().map_or(0, |child| child.depth);
        let indent = "  │ ".repeat(depth);
        let text = printable(&text).replace('\n', " ");

        let line = if self.uses_colour {
            let style = Tone::of(&event.kind).ansi_code();
            format!("\x1b[{style}m{indent}{text}\x1b[0m\n")
        } else {
            format!("{indent}{text}\n")
        };
        // A closed pipe is no reason to stop a run.
        let _ = self.out.lock().write_all(line.as_bytes());
    }
}

/// How a line is coloured.
#[derive(Clone, Copy)]
enum Tone {
    Quiet,
    Good,
    Bad,
    Waiting,
    Handoff,
}

impl Tone {
    fn of(kind: &EventKind) -> Self {
        match kind {
            EventKind::HandoffStart { .. }
            | EventKind::DelegateStart { .. }
            | EventKind::ThreadReassigned { .. }
            | EventKind::ThreadRewound { .. } => Self::Handoff,
            EventKind::ContextTrimmed { .. }
            | EventKind::ModelFallback { .. }
            | EventKind::ModelRequest { looping: true, .. }
            | EventKind::ApprovalRequired(_)
            | EventKind::MessageQueued
            | EventKind::StoreWaiting { .. } => Self::Waiting,
            EventKind::ApprovalDecided { approve: true, .. }
            | EventKind::IncidentSettled { .. } => Self::Good,
            EventKind::ApprovalDecided { approve: false, .. }
            | EventKind::ToolEnd { error: true, .. }
            | EventKind::HandoffRefused { .. }
            | EventKind::GuardrailBlocked(_) => Self::Bad,
            EventKind::DelegateFinish { status, .. } | EventKind::RunFinish { status, .. } => {
                match status {
                    Status::Completed => Self::Good,
                    Status::Suspended | Status::WithHuman => Self::Waiting,
                    _ => Self::Bad,
                }
            }
            _ => Self::Quiet,
        }
    }

    fn ansi_code(self) -> u8 {
        match self {
            Self::Quiet => 2,
            Self::Bad => 31,
            Self::Good => 32,
            Self::Waiting => 33,
            Self::Handoff => 36,
        }
    }
}

/// Returns the line for an event, if it has one.
pub(crate) fn describe(event: &Event) -> Option<String> {
    describe_work(event)
        .or_else(|| describe_trouble(event))
        .or_else(|| describe_course(event))
        .or_else(|| describe_intervention(&event.kind))
}

/// Describes what an agent's model, tools and guardrails do.
fn describe_work(event: &Event) -> Option<String> {
    let agent = &event.agent;
    let line = match &event.kind {
        EventKind::ModelResponse { scripted: true, .. } => {
            format!("{agent} · scripted reply, no real model")
        }
        EventKind::ModelResponse {
            model,
            usage,
            finish,
            ..
        } => {
            let ending = if finish.is_cut() { ", cut off" } else { "" };
            format!(
                "{agent} · {model}, {} in, {} out{ending}",
                usage.input, usage.output
            )
        }
        EventKind::MessageQueued => "the message is stored, and waits for its turn".into(),
        EventKind::MessageJoined { message, .. } => {
            format!("the user adds{}", after_colon(message))
        }
        EventKind::StoreWaiting { error } => {
            let cause = error.message();
            let remedy = error.hint();
            format!("a tool's result waits for the store: {cause} ({remedy})")
        }
        EventKind::ToolStart {
            tool,
            arguments,
            repaired,
            ..
        } => {
            let remark = if *repaired { " (repaired)" } else { "" };
            format!("{agent} → {tool} {}{remark}", shorten(arguments.as_str()))
        }
        EventKind::ToolEnd { tool, output, .. } => {
            format!("{agent} ← {tool} {}", shorten(&output.to_text()))
        }
        EventKind::ApprovalRequired(pending) => describe_pending(agent, pending),
        EventKind::GuardrailBlocked(block) => describe_block(agent, block),
        _ => return None,
    };
    Some(line)
}

/// Describes what is done about a model that fails or loops.
fn describe_trouble(event: &Event) -> Option<String> {
    let agent = &event.agent;
    let line = match &event.kind {
        EventKind::ContextTrimmed { messages } => {
            let kept = count(*messages, "message");
            format!("{agent}: the model rejected the request; trying again with less ({kept})")
        }
        EventKind::ModelFallback { from, to, status } => {
            let status = status.map(|status| format!(" with {status}"));
            let status = status.unwrap_or_default();
            format!("{agent}: {from} failed{status}; its fallback is {to}")
        }
        EventKind::ModelRequest { looping: true, .. } => {
            format!("{agent}: the model repeats its calls; asking it without its tools")
        }
        _ => return None,
    };
    Some(line)
}

/// Describes where a run goes, and how it ends.
fn describe_course(event: &Event) -> Option<String> {
    let agent = &event.agent;
    let line = match &event.kind {
        EventKind::RunResume => format!("{agent} goes on"),
        EventKind::HandoffStart {
            from,
            to,
            by,
            reason,
            messages,
            confidence,
        } => {
            let messages = count(*messages, "message");
            let chooser = describe_chooser(*by, *confidence);
            format!(
                "handoff {from} ⇒ {to} ({messages}{chooser}){}",
                after_colon(reason)
            )
        }
        EventKind::RouterAudit { to, .. } => format!("audit: the router would choose {to}"),
        EventKind::HandoffRefused { from, to, code, .. } => {
            format!("handoff {from} ⇒ {to} refused: {code}")
        }
        EventKind::DelegateStart { task } => format!("{agent} has a task{}", after_colon(task)),
        EventKind::DelegateFinish {
            status,
            path,
            turns,
            ..
        } => {
            format!(
                "{status} · {} · {}",
                count(*turns, "turn"),
                path.join(" → ")
            )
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
            let turns = count(*turns, "turn");
            let spent = describe_spending(*usage, *cost);
            let time = describe_time(*elapsed_ms);
            format!(
                "{status} · {turns} · {spent} · {time} · {}",
                path.join(" → ")
            )
        }
        _ => return None,
    };
    Some(line)
}

/// Describes what people do to a thread.
fn describe_intervention(kind: &EventKind) -> Option<String> {
    let line = match kind {
        EventKind::ApprovalDecided {
            id,
            approve,
            by,
            reason,
            arguments,
        } => {
            let decision = match arguments {
                Some(arguments) => format!("approved as {}", shorten(arguments.as_str())),
                None if *approve => "approved".into(),
                None => "denied".into(),
            };
            let signature = describe_signature(by.as_deref(), reason.as_deref());
            format!("call {id} {decision}{signature}")
        }
        EventKind::IncidentSettled { id, by, note } => {
            let signature = describe_signature(by.as_deref(), note.as_deref());
            format!("incident {id} settled{signature}")
        }
        EventKind::ThreadReassigned { from, to } => format!("reassigned {from} ⇒ {to}"),
        EventKind::ThreadHeld { by } => {
            format!("taken over{}", describe_signature(by.as_deref(), None))
        }
        EventKind::ThreadRewound { from_run } => {
            format!("the user took back run {from_run} and all later ones")
        }
        _ => return None,
    };
    Some(line)
}

/// Says who did something and why, as far as that is known.
fn describe_signature(by: Option<&str>, why: Option<&str>) -> String {
    let why = after_colon(why.unwrap_or_default());
    match by {
        Some(by) => format!(" by {by}{why}"),
        None => why,
    }
}

fn describe_pending(agent: &Name, pending: &Pending) -> String {
    let Pending {
        id, tool, reason, ..
    } = pending;
    let arguments = shorten(pending.arguments.as_str());
    if pending.decider == Decider::User {
        return format!("{agent} asks the user to confirm: {tool} {arguments} (call {id})");
    }
    format!("{agent} waits for approval: {tool} {arguments} ({reason}; call {id})")
}

/// Says what a guardrail checks at a stage.
pub(crate) fn subject_of(stage: Stage) -> &'static str {
    match stage {
        Stage::Input => "the message",
        Stage::Output => "the reply",
        Stage::Result => "a result",
        _ => "a call",
    }
}

fn describe_block(agent: &Name, block: &Block) -> String {
    let what = subject_of(block.stage);
    let reason = after_colon(&block.reason);
    format!(
        "{agent}: the guardrail {} blocked {what}{reason}",
        block.guardrail
    )
}

/// Says who chose a transfer, unless it was the model.
fn describe_chooser(by: Mover, confidence: Option<f64>) -> String {
    match (by, confidence) {
        (Mover::Router, Some(confidence)) => {
            format!(", by the router, {:.1}% sure", confidence * 100.0)
        }
        (Mover::Router, None) => ", by the router".into(),
        (Mover::Tool, _) => ", by a tool".into(),
        (Mover::Caller, _) => ", by the caller".into(),
        (Mover::Fallback, _) => ", as the fallback".into(),
        _ => String::new(),
    }
}

/// Says how many tokens were used, and what they cost if that is known.
pub(crate) fn describe_spending(usage: Usage, cost: Option<f64>) -> String {
    let total = usage.input.saturating_add(usage.output);
    let tokens = format!("{total} tokens ({} in, {} out)", usage.input, usage.output);
    match cost {
        Some(cost) => format!("{tokens} · cost {cost:.6}"),
        None => tokens,
    }
}

fn describe_time(milliseconds: u64) -> String {
    if milliseconds < 1000 {
        return format!("{milliseconds} ms");
    }
    format!("{:.1} s", milliseconds as f64 / 1000.0)
}

/// Returns a detail with a colon in front of it, or nothing if it is empty.
fn after_colon(detail: &str) -> String {
    if detail.is_empty() {
        return String::new();
    }
    format!(": {}", shorten(detail))
}

/// Returns a number with its noun, such as `2 turns`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    let ending = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// Cuts a detail down to a length that is easy to read.
pub(crate) fn shorten(text: &str) -> String {
    match text.char_indices().nth(MAX_DETAIL_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}
