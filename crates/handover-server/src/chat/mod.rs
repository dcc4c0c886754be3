//! The endpoints for chat clients, which know of messages but not of runs.
//!
//! This module holds what the OpenAI and AG-UI endpoints share. Each of them adds its wire format,
//! as an implementation of [`Protocol`].

pub(crate) mod ag_ui;
pub(crate) mod openai;
mod replies;
mod runs;
mod unanswered;

use handover::{Error, Event, Message, Outcome, Run, Sending, Status, Text};

use self::replies::{Failure, ReplyTracker, TextPiece, drop_blocked_messages};
use crate::auth::Visibility;
use crate::error::invalid_input;
use crate::extract::ApiRequest;
use crate::runs::Update;
use crate::sse::Frame;

/// Prepares the run that answers the last message of the conversation that a client sent.
fn answer_last_message(
    request: &ApiRequest,
    thread_id: &str,
    conversation: &[Message],
) -> Result<Run<Sending>, Error> {
    let Some((Message::User(message), history)) = conversation.split_last() else {
        return Err(no_new_message());
    };

    let mut run = request.thread(thread_id).send(message.clone());
    if !history.is_empty() {
        run = run.client_history(drop_blocked_messages(history, &refusals(request)?));
    }
    request.configure(run)
}

/// Returns all that the request's user may have been told of a message that was blocked.
fn refusals(request: &ApiRequest) -> Result<Vec<Text>, Error> {
    let mut phrases = request.state.team().phrases(&request.whole_context()?);
    phrases.retain(|(status, _)| *status == Status::Blocked);
    Ok(phrases.into_iter().map(|(_, text)| text).collect())
}

fn no_new_message() -> Error {
    invalid_input(
        "the last message is not the user's",
        "end with one; the team runs its tools itself",
    )
}

/// A `Protocol` writes a run as the frames of one streaming chat protocol.
///
/// It is given only what the caller may see. The calls are one `start`, any number of `text` and
/// `event`, and then either `finish` or `fail`.
trait Protocol: Send + 'static {
    /// Writes what opens the stream.
    fn start(&mut self);

    /// Writes a piece of text for the user.
    fn text(&mut self, piece: TextPiece<'_>);

    /// Writes an event that is not a piece of text, if the protocol has a form for it.
    fn event(&mut self, event: &Event);

    /// Writes the end of a run that did not fail.
    fn finish(&mut self, outcome: &Outcome);

    /// Writes the end of a run that failed, or of a stream that cannot go on.
    fn fail(&mut self, failure: &Failure<'_>);

    /// Returns the frames that were written since the last call.
    fn take_frames(&mut self) -> Vec<Frame>;
}

/// A `Translator` decides what a chat client is told of a run, and has a [`Protocol`] write it.
struct Translator<P> {
    protocol: P,
    visibility: Visibility,
    replies: ReplyTracker,
}

impl<P: Protocol> Translator<P> {
    fn new(mut protocol: P, visibility: Visibility) -> Self {
        protocol.start();
        Self {
            protocol,
            visibility,
            replies: ReplyTracker::default(),
        }
    }

    fn translate(&mut self, update: Update) -> Vec<Frame> {
        match update {
            Update::Event(event) => self.on_event(&self.visibility.event(event)),
            Update::End(Ok(outcome)) => self.on_outcome(&self.visibility.outcome(outcome)),
            Update::End(Err(error)) => {
                let error = self.visibility.error(error);
                self.protocol.fail(&Failure::of_stream(&error));
            }
        }
        self.protocol.take_frames()
    }

    fn on_event(&mut self, event: &Event) {
        match self.replies.track(event) {
            Some(piece) => self.protocol.text(piece),
            None => self.protocol.event(event),
        }
    }

    fn on_outcome(&mut self, outcome: &Outcome) {
        if let Some(failure) = Failure::of_run(outcome) {
            self.protocol.fail(&failure);
            return;
        }
        if let Some(piece) = self.replies.last_piece(outcome) {
            self.protocol.text(piece);
        }
        self.protocol.finish(outcome);
    }
}
