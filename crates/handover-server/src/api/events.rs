//! The route that streams a thread's events, past and future.

use axum::response::Response;
use futures_util::{Stream, stream};
use handover::store::Follower;
use handover::{CancellationToken, Error, Event, Timestamp};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::auth::{Visibility, expiry};
use crate::error::{ApiError, for_client, invalid_input};
use crate::extract::{ApiRequest, Path, Query, ThreadPath};
use crate::sse::{self, Frame};

/// The query of a request to follow a thread.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct FollowQuery {
    /// Begins after the event with this `seq`. `Last-Event-ID` wins over it.
    after: Option<usize>,
    /// With `false`, the stream ends after the events that are stored.
    follow: Option<bool>,
}

/// Streams the events of a thread.
pub(crate) async fn follow(
    request: ApiRequest,
    Path(ThreadPath { id }): Path<ThreadPath>,
    Query(query): Query<FollowQuery>,
) -> Result<Response, ApiError> {
    let state = &request.state;
    let after = last_event_id(&request)?.or(query.after).unwrap_or(0);
    let end = match query.follow {
        Some(false) => End::AfterStoredEvents,
        Some(true) | None => End::AfterDrain(state.runs.drained().child_token()),
    };

    let permit = request.admit_stream()?;
    if request.caller.identity.customer_id().is_some() {
        request.snapshot(&id).await?;
    }
    let subscription = Subscription {
        follower: state.store.follow(&id, after).await?,
        visibility: request.caller.visibility,
        end,
        expires_at: request.caller.identity.expires_at,
        has_failed: false,
    };
    Ok(sse::respond(permit, subscription.into_frames()))
}

/// Returns the `seq` of the last event that a client which reconnects has seen.
fn last_event_id(request: &ApiRequest) -> Result<Option<usize>, Error> {
    let Some(value) = request.header("last-event-id")? else {
        return Ok(None);
    };
    match value.parse() {
        Ok(seq) => Ok(Some(seq)),
        Err(_) => Err(invalid_input(
            "`Last-Event-ID` is not a number",
            "send the `id` of an event",
        )),
    }
}

/// When a subscription ends, if its thread is not deleted first.
enum End {
    /// It ends after the events that are already stored.
    AfterStoredEvents,
    /// It waits for new events until the server has drained, which cancels this token.
    AfterDrain(CancellationToken),
}

/// One client's subscription to the events of a thread.
struct Subscription {
    follower: Follower,
    visibility: Visibility,
    end: End,
    /// When the client's token expires, which ends the stream with an error.
    expires_at: Option<Timestamp>,
    /// Whether the client was sent an error, after which the stream ends.
    has_failed: bool,
}

impl Subscription {
    fn into_frames(self) -> impl Stream<Item = Frame> {
        stream::unfold(self, async |mut subscription| {
            let frame = subscription.next_frame().await?;
            Some((frame, subscription))
        })
    }

    async fn next_frame(&mut self) -> Option<Frame> {
        if self.has_failed {
            return None;
        }
        let next = tokio::select! {
            biased;
            error = expiry(self.expires_at) => Err(error),
            next = self.next_event() => next,
        };
        match next {
            Ok(Some(event)) => Some(sse::event_frame(&self.visibility.event(event))),
            Ok(None) => None,
            Err(error) => {
                self.has_failed = true;
                let error = self.visibility.error(for_client(error));
                Some(sse::error_frame(&error))
            }
        }
    }

    async fn next_event(&mut self) -> Result<Option<Event>, Error> {
        if let End::AfterDrain(drained) = &self.end {
            tokio::select! {
                biased;
                event = self.follower.next() => return event,
                // The client still gets the events that the last runs have stored.
                () = drained.cancelled() => {}
            }
        }
        self.follower.next_stored().await
    }
}
