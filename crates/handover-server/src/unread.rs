//! Bounds the memory that large responses take while they wait for their clients to read them.
//!
//! The answer to a GET can be as large as a thread, and costs its client one line to ask for.

use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::extract::{Request, State};
use axum::http::Method;
use axum::http::header::CONTENT_LENGTH;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use handover::{Code, Error};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep};

use crate::error::ApiError;

/// The most bytes in all large responses together. A larger response is sent alone.
const BUDGET_BYTES: u32 = 64 * 1024 * 1024;

/// A response up to this size is not counted, and a larger one is sent in pieces of this size.
const PIECE_BYTES: usize = 128 * 1024;

/// How long a client may take nothing of its response while others wait for room.
const STALL_TIMEOUT: Duration = Duration::from_secs(1);

/// How long a request waits for room before it is refused.
const ROOM_TIMEOUT: Duration = Duration::from_secs(20);

/// A `Budget` is the room for large responses, and knows those that take it up.
pub(crate) struct Budget {
    room: Arc<Semaphore>,
    responses: Mutex<Vec<Weak<Slot>>>,
}

/// The place of a response's bytes. It is emptied if the response must make room.
type Slot = Mutex<Option<Unsent>>;

/// What is left to send of a response.
struct Unsent {
    bytes: Bytes,
    last_taken_at: Instant,
    _room: OwnedSemaphorePermit,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            room: Arc::new(Semaphore::new(BUDGET_BYTES as usize)),
            responses: Mutex::default(),
        }
    }
}

/// Holds a large answer to a GET back until there is room for it.
pub(crate) async fn limit(
    State(budget): State<Arc<Budget>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if request.method() != Method::GET {
        return Ok(next.run(request).await);
    }
    let (parts, _body) = request.into_parts();
    let ask = || {
        let request = Request::from_parts(parts.clone(), Body::empty());
        next.clone().run(request)
    };

    let response = ask().await;
    let Some(size) = counted_size(&response) else {
        return Ok(response);
    };
    if let Ok(room) = budget.room.clone().try_acquire_many_owned(size) {
        return Ok(budget.send(response, room).await?);
    }

    // A response that waited would take up the very memory that it waits for, so it is made anew.
    drop(response);
    let room = budget.wait_for_room(size).await?;
    Ok(budget.send(ask().await, room).await?)
}

/// Returns how much of the budget a response needs, unless it is small or is a stream.
fn counted_size(response: &Response) -> Option<u32> {
    let size = response.body().size_hint().exact()?;
    if size <= PIECE_BYTES as u64 {
        return None;
    }
    Some(u32::try_from(size).unwrap_or(u32::MAX).min(BUDGET_BYTES))
}

impl Budget {
    async fn wait_for_room(&self, size: u32) -> Result<OwnedSemaphorePermit, Error> {
        tokio::select! {
            Ok(room) = self.room.clone().acquire_many_owned(size) => Ok(room),
            () = self.drop_stalled_responses_for(ROOM_TIMEOUT) => Err(Error::new(
                Code::Overloaded,
                "the server has no room for another large response",
                "try again shortly, or ask for less with `last`",
            )),
        }
    }

    async fn drop_stalled_responses_for(&self, time: Duration) {
        let end = Instant::now() + time;
        while Instant::now() < end {
            for slot in self.responses.lock().iter().filter_map(Weak::upgrade) {
                let mut unsent = slot.lock();
                unsent.take_if(|unsent| unsent.last_taken_at.elapsed() >= STALL_TIMEOUT);
            }
            sleep(STALL_TIMEOUT / 4).await;
        }
    }

    /// Returns the response with a body that keeps its room until it is sent or dropped.
    async fn send(
        &self,
        response: Response,
        room: OwnedSemaphorePermit,
    ) -> Result<Response, Error> {
        let (mut parts, body) = response.into_parts();
        let bytes = to_bytes(body, usize::MAX).await.map_err(|error| {
            let message = format!("the response could not be made: {error}");
            Error::new(Code::Internal, message, "report this as a bug")
        })?;
        parts.headers.insert(CONTENT_LENGTH, bytes.len().into());

        let slot = Arc::new(Mutex::new(Some(Unsent {
            bytes,
            last_taken_at: Instant::now(),
            _room: room,
        })));
        let mut responses = self.responses.lock();
        responses.retain(|response| response.strong_count() > 0);
        responses.push(Arc::downgrade(&slot));

        let pieces = stream::iter(std::iter::from_fn(move || next_piece(&slot)));
        Ok((parts, Body::from_stream(pieces)).into_response())
    }
}

/// Takes the next piece of a response. An error ends the response's connection.
fn next_piece(slot: &Slot) -> Option<Result<Bytes, &'static str>> {
    let mut slot = slot.lock();
    let Some(unsent) = slot.as_mut() else {
        return Some(Err("the response was not read, and had to make room"));
    };
    if unsent.bytes.is_empty() {
        return None;
    }

    unsent.last_taken_at = Instant::now();
    let piece = unsent.bytes.split_to(PIECE_BYTES.min(unsent.bytes.len()));
    // A slice in the connection's buffer would keep the whole response in memory.
    Some(Ok(Bytes::copy_from_slice(&piece)))
}
