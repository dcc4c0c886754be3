//! Shows a run while it works: the answer on standard output, and a trace on standard error.

use std::sync::Mutex;

use handover::{CancellationToken, Error, Event, EventKind, Outcome, Output, Run, Tracer};

use crate::options::Options;
use crate::output;
use crate::signals::Signals;

/// Whether each answer is printed after the name of its agent.
#[derive(Clone, Copy, PartialEq)]
pub enum AgentNames {
    /// An answer begins with a label such as `billing> `.
    Shown,
    /// Only the text is printed, so that it can be piped to another program.
    Hidden,
}

/// Performs a run, and shows it in the form that the options ask for.
///
/// Ctrl-C, or a request to terminate, cancels the run. This function still waits for the run's end,
/// so that its tools are stopped and its thread stays valid.
pub async fn watch<Kind>(
    mut run: Run<Kind>,
    options: &Options,
    screen: Screen,
) -> Result<Outcome, Error> {
    let mut signals = Signals::listen();

    if options.events {
        run = run.on_event(output::json);
    } else if options.is_for_people() {
        let screen = Mutex::new(screen);
        run = run.on_event(move |event| {
            if let Ok(mut screen) = screen.lock() {
                screen.show(event);
            }
        });
    }

    let cancellation = CancellationToken::new();
    let mut run = run.cancel_on(cancellation.clone()).into_future();
    loop {
        tokio::select! {
            result = &mut run => return result,
            () = signals.next() => cancellation.cancel(),
        }
    }
}

/// Prints a run's events for a person, and keeps the trace from breaking into a line of the answer.
pub struct Screen {
    tracer: Tracer,
    names: AgentNames,
    /// Whether a run that starts is that of a queued message, and not of one that was just typed.
    expects_queued_messages: bool,
    /// Whether an answer has begun whose line has not been ended.
    is_in_answer: bool,
    /// The text of the latest answer, as far as it has been printed.
    answer: String,
}

impl Screen {
    pub fn new(names: AgentNames) -> Self {
        Self {
            tracer: Tracer::stderr(),
            names,
            expects_queued_messages: false,
            is_in_answer: false,
            answer: String::new(),
        }
    }

    /// Has each message printed as its run starts, so that it is clear what an answer is to.
    pub fn with_queued_messages(mut self) -> Self {
        self.expects_queued_messages = true;
        self
    }

    pub fn show(&mut self, event: &Event) {
        if let EventKind::TextDelta { text } = &event.kind {
            self.extend_answer(&event.agent, text);
            return;
        }
        self.end_answer();

        if let EventKind::RunStart {
            message,
            attachments,
        } = &event.kind
        {
            self.begin_run(&output::with_file_names(message, attachments));
        }

        if let EventKind::RunFinish { output, phrase, .. } = &event.kind {
            // These come with no deltas: a phrase, a question, output under a schema, and the
            // output of a run that had finished before.
            if let Some(text) = phrase.as_deref().or(output.as_ref().map(Output::as_str))
                && text != self.answer
            {
                self.extend_answer(&event.agent, text);
                self.end_answer();
            }
        }
        self.tracer.show(event);
    }

    fn begin_run(&mut self, message: &str) {
        self.answer.clear();
        if self.expects_queued_messages {
            output::note(&output::labelled("answering a queued message", message));
        }
    }

    fn extend_answer(&mut self, agent: &str, text: &str) {
        if !self.is_in_answer {
            self.begin_answer(agent);
        }
        self.answer.push_str(text);
        output::text(text);
    }

    fn begin_answer(&mut self, agent: &str) {
        self.is_in_answer = true;
        self.answer.clear();
        if self.names == AgentNames::Shown {
            output::text(&format!("{agent}> "));
        }
    }

    fn end_answer(&mut self) {
        if self.is_in_answer && !self.answer.ends_with('\n') {
            output::text("\n");
        }
        self.is_in_answer = false;
    }
}
