//! Reads the body of a response, whole or in chunks, up to a limit.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::Version;
use hyper::body::{Frame, Incoming, SizeHint};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::cause::{BoxError, Cause};
use super::pool::Seat;

/// The size from which [`read_ahead`] joins no more chunks.
const PIECE_BYTES: usize = 8 * 1024;

/// The body of a response.
pub(crate) struct Body {
    incoming: Incoming,
    version: Version,
    /// A request takes up room on its connection until its body is dropped.
    _seat: Option<Seat>,
}

impl Body {
    pub(super) fn new(incoming: Incoming, version: Version, seat: Option<Seat>) -> Self {
        Self {
            incoming,
            version,
            _seat: seat,
        }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
        Pin::new(&mut self.incoming).poll_frame(cx)
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.size_hint()
    }
}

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
pub(crate) async fn read_body(body: Body, limit: usize) -> Result<Vec<u8>, BodyError> {
    read_body_watched(body, limit, || {}).await
}

/// Reads a whole body like [`read_body`], and calls a function whenever a part of it arrives.
pub(crate) async fn read_body_watched(
    body: Body,
    limit: usize,
    on_chunk: impl Fn(),
) -> Result<Vec<u8>, BodyError> {
    let mut body = Limited::new(body, limit);
    let mut bytes = Vec::new();
    while let Some(chunk) = next_chunk(&mut body).await {
        on_chunk();
        bytes.extend_from_slice(&chunk?);
    }
    Ok(bytes)
}

/// Returns a body of at most `limit` bytes in pieces, as they arrive.
pub(crate) fn read_pieces(
    body: Body,
    limit: usize,
) -> impl Stream<Item = Result<Bytes, BodyError>> {
    let version = body.version;
    let body = Limited::new(body, limit);
    if version == Version::HTTP_2 {
        // Such a connection reads ahead by itself.
        body.into_data_stream().map_err(body_error).left_stream()
    } else {
        read_ahead(body).right_stream()
    }
}

/// Has a separate task read a body.
///
/// An HTTP/1 connection hands over one chunk at a time and waits until that chunk is taken. If a run
/// took the chunks itself, each would cost a wake-up of the whole run and often a system call. The
/// task joins the chunks that have already arrived, so the run is woken once for them all.
fn read_ahead(mut body: Limited<Body>) -> ReadAhead {
    let (sender, receiver) = mpsc::channel(1);
    let task = tokio::spawn(async move {
        loop {
            let (piece, end) = read_piece(&mut body).await;
            // The reader may have left, and then this task is about to be aborted.
            let _ = sender.send(Ok(piece)).await;

            match end {
                None => {}
                Some(Ok(())) => return,
                Some(Err(error)) => {
                    let _ = sender.send(Err(error)).await;
                    return;
                }
            }
        }
    });

    ReadAhead {
        receiver,
        _task: AbortOnDropHandle::new(task),
    }
}

/// Waits for a chunk, and joins it with those that have arrived behind it.
///
/// Also returns how the body ended, if it did.
async fn read_piece(body: &mut Limited<Body>) -> (Bytes, Option<Result<(), BodyError>>) {
    let mut piece = Vec::new();
    let mut next = next_chunk(body).await;
    loop {
        match next {
            Some(Ok(chunk)) => piece.extend_from_slice(&chunk),
            Some(Err(error)) => return (piece.into(), Some(Err(error))),
            None => return (piece.into(), Some(Ok(()))),
        }
        if piece.len() >= PIECE_BYTES {
            return (piece.into(), None);
        }

        // The connection is a task too, and hands over its next chunk when it gets a turn.
        let_ready_tasks_run().await;
        next = match next_chunk(body).now_or_never() {
            Some(at_hand) => at_hand,
            None => return (piece.into(), None),
        };
    }
}

/// Goes to the back of the runtime's queue. Tokio's `yield_now` would also make a system call.
async fn let_ready_tasks_run() {
    let mut has_yielded = false;
    let yielding = poll_fn(|cx| {
        if has_yielded {
            return Poll::Ready(());
        }
        has_yielded = true;
        cx.waker().wake_by_ref();
        Poll::Pending
    });
    yielding.await;
}

/// A stream of pieces that stops the task which reads them when it is dropped.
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
async fn next_chunk(body: &mut Limited<Body>) -> Option<Result<Bytes, BodyError>> {
    let frame = body.frame().await?.map_err(body_error);
    Some(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

fn body_error(error: BoxError) -> BodyError {
    if error.is::<LengthLimitError>() {
        return BodyError::TooLarge;
    }
    BodyError::Broken(Cause::new(error))
}
