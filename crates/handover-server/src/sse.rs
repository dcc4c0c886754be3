//! Responses that stream server-sent events.
//!
//! This crate calls a server-sent event a frame, to tell it from the event of a run.

use std::convert::Infallible;

pub(crate) use axum::response::sse::Event as Frame;
use axum::response::sse::{KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt};
use handover::{Error, Event};
use serde::Serialize;
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use crate::auth::StreamSlot;

/// The room for one open stream, within the server's limit and its customer's.
pub(crate) struct StreamPermit {
    pub _of_server: OwnedSemaphorePermit,
    pub _of_customer: Option<StreamSlot>,
}

/// Returns a response that streams the frames, and holds the permit for as long as it is open.
pub(crate) fn respond(
    permit: StreamPermit,
    frames: impl Stream<Item = Frame> + Send + 'static,
) -> Response {
    let frames = frames.map(move |frame| {
        // This makes the closure own the permit, so that it is released with the stream.
        let _permit = &permit;
        Ok::<_, Infallible>(frame)
    });
    let body = Sse::new(frames).keep_alive(KeepAlive::new());

    // Without this header, nginx holds frames back.
    let headers = [("x-accel-buffering", "no")];
    (headers, body).into_response()
}

/// Creates a frame whose data is a value as JSON.
pub(crate) fn json_frame(value: &impl Serialize) -> Frame {
    let json = serde_json::to_string(value).unwrap_or_default();
    Frame::default().data(json)
}

/// Creates a frame that has a name, and a value as JSON for its data.
pub(crate) fn named_frame(name: &str, value: &impl Serialize) -> Frame {
    let json = serde_json::to_string(value).unwrap_or_default();
    Frame::default().event(name).data(json)
}

/// Creates the frame for a run's event. If the event is stored, a client can resume from its id.
pub(crate) fn event_frame(event: &Event) -> Frame {
    let frame = json_frame(event);
    match event.seq {
        Some(seq) => frame.id(seq.to_string()),
        None => frame,
    }
}

/// Creates the last frame of a stream of events that cannot go on.
pub(crate) fn error_frame(error: &Error) -> Frame {
    json_frame(&json!({"type": "error", "error": error}))
}
