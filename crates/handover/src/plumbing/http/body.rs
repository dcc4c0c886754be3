//! Reads the body of a response, whole or in chunks, up to a limit.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::Stream;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::cause::Cause;

/// The number of chunks that [`read_ahead`] reads before any of them is taken.
const CHUNKS_AHEAD: usize = 32;

/// The reason why a body could not be read to its end.
#[derive(Debug, thiserror::Error)]
pub(crate) enum BodyError {
    /// The body is longer than the limit.
    #[error("it is too large")]
    TooLarge,
    /// The connection failed in the middle of the body.
    #[error("{0}")]
    Broken(Cause),
}

/// Reads a whole body of at most `limit` bytes.
pub(crate) async fn read_body(body: Incoming, limit: usize) -> Result<Vec<u8>, BodyError> {
    let mut body = Limited::new(body, limit);
    let mut bytes = Vec::new();
    while let Some(chunk) = next_chunk(&mut body).await {
        bytes.extend_from_slice(&chunk?);
    }
    Ok(bytes)
}

/// Returns the chunks of a body of at most `limit` bytes, which a separate task reads ahead.
///
/// A connection hands over one chunk at a time and waits until that chunk is taken. If a run took
/// the chunks itself, each would cost a wake-up of the whole run and often a system call. With a
/// task in between, the run is woken once for all the chunks that have arrived.
pub(crate) fn read_ahead(
    body: Incoming,
    limit: usize,
) -> impl Stream<Item = Result<Bytes, BodyError>> {
    let (sender, receiver) = mpsc::channel(CHUNKS_AHEAD);
    let task = tokio::spawn(async move {
        let mut body = Limited::new(body, limit);
        while let Some(chunk) = next_chunk(&mut body).await {
            if sender.send(chunk).await.is_err() {
                break;
            }
        }
    });

    ReadAhead {
        receiver,
        _task: AbortOnDropHandle::new(task),
    }
}

/// A stream of chunks that stops the task which reads them when it is dropped.
struct ReadAhead {
    receiver: mpsc::Receiver<Result<Bytes, BodyError>>,
    _task: AbortOnDropHandle<()>,
}

impl Stream for ReadAhead {
    type Item = Result<Bytes, BodyError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.receiver.poll_recv(cx)
    }
}

/// Returns the next chunk, or `None` at the end of the body. Trailers come as an empty chunk.
async fn next_chunk(body: &mut Limited<Incoming>) -> Option<Result<Bytes, BodyError>> {
    let chunk = match body.frame().await? {
        Ok(frame) => Ok(frame.into_data().unwrap_or_default()),
        Err(error) if error.is::<LengthLimitError>() => Err(BodyError::TooLarge),
        Err(error) => Err(BodyError::Broken(Cause::new(error))),
    };
    Some(chunk)
}
