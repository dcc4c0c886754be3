//! The AG-UI protocol, for chat front ends.
//!
//! A client gives what users and assistants said, and its answers to interrupts. Its tools, state
//! and context are left out, because they come from the user's browser.

mod edits;
mod input;
mod interrupts;
mod parts;
mod snapshot;
mod writer;

use axum::response::Response;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use handover::store::Snapshot;
use handover::{Code, Error, Name, Run, Sending, WhenBusy};

use self::edits::LastMessage;
pub(crate) use self::input::RunAgentInput;
use self::interrupts::Answers;
use self::writer::{EventWriter, RunIds};
use crate::chat::runs::ThreadRuns;
use crate::chat::{Translator, answer_last_message};
use crate::error::ApiError;
use crate::extract::{ApiRequest, JsonBody, with_key};
use crate::runs::Update;
use crate::sse;

/// Acts on the client's answers to interrupts, and then answers the user's new message.
///
/// If neither asks for anything, it sends the thread's messages.
pub(crate) async fn run(
    request: ApiRequest,
    JsonBody(input): JsonBody<RunAgentInput>,
) -> Result<Response, ApiError> {
    let ids = RunIds {
        thread_id: input.thread_id.clone(),
        run_id: input.run_id.clone(),
    };
    let permit = request.admit_stream()?;

    let runs = ThreadRuns::read_named(&request, &input.thread_id).await?;
    let no_thread = Snapshot::default();
    let answers = match Answers::read(input.resume(), runs.snapshot().unwrap_or(&no_thread)) {
        Ok(answers) => answers,
        Err(error) => {
            let frames = writer::refusal_frames(&ids, &error);
            return Ok(sse::respond(permit, stream::iter(frames)));
        }
    };
    let is_resuming = !input.resume().is_empty();
    let sending = prepare_message(&request, input, &runs)?;
    drop(runs);

    let mut work = Work::new(&request, &ids.thread_id);
    work.act_on(answers, sending.is_some()).await?;
    if let Some(run) = sending {
        work.start(run).await?;
    }
    let Some(updates) = work.into_updates() else {
        if is_resuming {
            snapshot::wait_for_run(&request, &ids.thread_id).await?;
        }
        let frames = snapshot::frames(&request, &ids).await?;
        return Ok(sse::respond(permit, stream::iter(frames)));
    };

    let visibility = request.caller.visibility;
    let mut translator = Translator::new(EventWriter::new(ids, visibility), visibility);
    let frames = updates.flat_map(move |update| stream::iter(translator.translate(update)));
    Ok(sse::respond(permit, frames))
}

/// Prepares the run that answers the client's last message, if that is to be answered.
fn prepare_message(
    request: &ApiRequest,
    input: RunAgentInput,
    runs: &ThreadRuns,
) -> Result<Option<Run<Sending>>, Error> {
    let Some(key) = input.key_of_new_message() else {
        return Ok(None);
    };
    let unsent = edits::count_unsent(&input, runs);
    let replaced_run = match edits::classify(&input, &key, unsent, runs) {
        LastMessage::Old => return Ok(None),
        LastMessage::New => None,
        LastMessage::Replaces(run) => Some(run),
    };

    let conversation = input::parse_messages(input.messages, unsent)?;
    let run = answer_last_message(request, &input.thread_id, &conversation)?;
    let mut run = with_key(run, &key)?;
    if let Some(replaced) = &replaced_run {
        // A user who has pressed "stop" may regenerate while the first version is still at work.
        run = run.replacing(replaced).when_busy(WhenBusy::Queue);
    }
    Ok(Some(run))
}

/// The commands of one request, which run one after the other and make one run for the client.
struct Work<'a> {
    request: &'a ApiRequest,
    thread_id: &'a str,
    /// The events of the commands that have ended.
    earlier: Vec<Update>,
    latest: Option<BoxStream<'static, Update>>,
}

impl<'a> Work<'a> {
    fn new(request: &'a ApiRequest, thread_id: &'a str) -> Self {
        Self {
            request,
            thread_id,
            earlier: Vec::new(),
            latest: None,
        }
    }

    /// Starts the commands that a client's answers to interrupts ask for.
    async fn act_on(&mut self, mut answers: Answers, has_message: bool) -> Result<(), Error> {
        if answers.gives_up {
            let thread = self.request.thread(self.thread_id);
            return self.start(thread.cancel()).await;
        }

        // A message declines by itself, and then the user gets one answer and not two.
        if !has_message || !answers.confirmed.is_empty() {
            answers.declined.append(&mut answers.dismissed);
        }
        self.decide(&answers.declined, false).await?;
        self.decide(&answers.confirmed, true).await
    }

    async fn decide(&mut self, calls: &[Name], agrees: bool) -> Result<(), Error> {
        if calls.is_empty() {
            return Ok(());
        }
        let thread = self.request.thread(self.thread_id);
        let mut run = self.request.user_decision(&thread, agrees);
        for call in calls {
            run = run.call(call);
        }

        match self.start(run).await {
            // Another request got there first, such as that of a second click.
            Err(error) if matches!(error.code(), Code::NotPending | Code::Busy) => Ok(()),
            result => result,
        }
    }

    /// Waits for the command before to end, and starts this one.
    async fn start<Kind>(&mut self, run: Run<Kind>) -> Result<(), Error> {
        if let Some(mut updates) = self.latest.take() {
            while let Some(update @ Update::Event(_)) = updates.next().await {
                self.earlier.push(update);
            }
        }
        let updates = self.request.launch(self.thread_id, run).stream().await?;
        self.latest = Some(updates.boxed());
        Ok(())
    }

    /// Returns the events of all commands and the end of the last, or `None` if none has started.
    fn into_updates(self) -> Option<BoxStream<'static, Update>> {
        Some(stream::iter(self.earlier).chain(self.latest?).boxed())
    }
}
