//! A request's claim on a thread, from when it is made until the client has its answer.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use handover::store::Memo;
use handover::{Error, Name, Outcome, Status, Store};
use tokio::runtime::Handle;

use super::marks::{Kind, Mark};
use super::presence::{HOLD_TIME, Presence};
use crate::chat::openai::digests::{Digest, Digests};
use crate::state::ServerState;

/// A `Seat` keeps other requests off a thread while one client waits for its answer there.
///
/// If it is dropped before the answer is delivered, the next equal request may take it over.
pub(in crate::chat::openai) struct Seat {
    state: Arc<ServerState>,
    digests: Digests,
    pub(super) mark: Mark,
    /// The mark of the message that this request has claimed to go on from.
    pub(super) follows: Option<Mark>,
    on_drop: OnDrop,
    /// What was changed to take the seat, if this request was the first to have it.
    changes: Option<Changes>,
    _presence: Presence,
}

#[derive(Clone, Copy)]
enum OnDrop {
    /// No run has been started, so the marks are put back as they were.
    Undo,
    /// The run goes on with no client.
    Release,
    /// The marks are up to date.
    Nothing,
}

#[derive(Default)]
struct Changes {
    added: Vec<Name>,
    /// The mark of the thread's former end.
    claimed: Option<Memo>,
    /// The id of the turn that was claimed.
    turn: Option<Name>,
}

/// The end of a thread, which a request has claimed in order to go on there.
pub(super) struct ClaimedEnd {
    pub mark: Mark,
    /// The conversation that the mark was found by, unless only its turn was claimed.
    pub digest: Option<Digest>,
}

impl Seat {
    /// Takes the seat of an earlier request.
    pub(super) async fn take_over(
        state: &Arc<ServerState>,
        digests: &Digests,
        mark: Mark,
    ) -> Result<Self, Error> {
        let seat = Self::new(state, digests, mark);
        seat.put_request_mark().await?;
        Ok(seat)
    }

    /// Takes a seat for a new run, at the end of a thread or on a new one.
    pub(super) async fn take(
        state: &Arc<ServerState>,
        digests: &Digests,
        mark: Mark,
        end: Option<ClaimedEnd>,
    ) -> Result<Self, Error> {
        let mut seat = Self::new(state, digests, mark);
        let mut changes = Changes::default();
        changes.added.push(seat.mark.id.clone());
        if seat.mark.has_turn() {
            changes.added.push(seat.mark.version.turn_id());
        }
        if let Some(ClaimedEnd { mark, digest }) = &end {
            if let Some(digest) = digest {
                changes.claimed = Some(mark.memo(mark.id.clone(), Kind::End, digest));
            }
            changes.turn = mark.has_turn().then(|| mark.version.turn_id());
        }
        seat.changes = Some(changes);

        seat.put_request_mark().await?;
        if seat.mark.has_turn() {
            let id = seat.mark.version.turn_id();
            let turn = seat.mark.memo(id, Kind::Turn, &digests.questions);
            state.store.put_memo(&turn, Duration::ZERO).await?;
        }
        if let Some(ClaimedEnd { mark, digest }) = end {
            if let Some(digest) = &digest {
                seat.retire(&mark, digest).await?;
            }
            seat.follows = Some(mark);
        }
        Ok(seat)
    }

    fn new(state: &Arc<ServerState>, digests: &Digests, mut mark: Mark) -> Self {
        mark.id = mark.version.mark_id("request");
        Self {
            state: state.clone(),
            digests: digests.clone(),
            _presence: Presence::begin(state, mark.id.clone()),
            mark,
            follows: None,
            on_drop: OnDrop::Undo,
            changes: None,
        }
    }

    /// Returns whether an earlier request had this seat, so that its run may have begun.
    pub(super) fn is_taken_over(&self) -> bool {
        self.changes.is_none()
    }

    pub(super) async fn put_request_mark(&self) -> Result<(), Error> {
        let id = self.mark.id.clone();
        let memo = self.mark.memo(id, Kind::End, &self.digests.request);
        self.state.store.put_memo(&memo, HOLD_TIME).await
    }

    /// Notes that the thread no longer ends where it did.
    async fn retire(&self, mark: &Mark, digest: &Digest) -> Result<(), Error> {
        let store = &self.state.store;
        let was_answered = mark.status.is_some();
        if was_answered {
            store.remove_memo(&mark.id).await?;
            return Ok(());
        }
        let memo = mark.memo(mark.id.clone(), Kind::Asked, digest);
        store.put_memo(&memo, Duration::ZERO).await
    }

    /// Lets later requests find this run by one more digest.
    pub(super) async fn add_mark(&mut self, kind: Kind, digest: &Digest) -> Result<(), Error> {
        let id = self.mark.version.mark_id(digest.as_str());
        if let Some(changes) = &mut self.changes {
            changes.added.push(id.clone());
        }
        let memo = self.mark.memo(id, kind, digest);
        self.state.store.put_memo(&memo, Duration::ZERO).await
    }

    /// Notes that the run is about to start, so that the seat outlasts its client.
    pub fn start(&mut self) {
        self.on_drop = OnDrop::Release;
    }

    /// Gives the seat up, because the thread refused the message.
    pub async fn refuse(mut self) -> Result<(), Error> {
        self.on_drop = OnDrop::Nothing;
        leave(
            self.state.store.clone(),
            self.mark.id.clone(),
            self.changes.take(),
        )
        .await
    }

    /// Leaves the seat to the next equal request, because the run has given no answer.
    pub async fn release(mut self) -> Result<(), Error> {
        self.on_drop = OnDrop::Nothing;
        leave(self.state.store.clone(), self.mark.id.clone(), None).await
    }

    /// Notes that the client is told this text, so that its next request finds the thread.
    pub async fn deliver(mut self, outcome: &Outcome, text: &str) -> Result<(), Error> {
        let request = &self.digests.request;
        let mark = &mut self.mark;
        mark.status = Some(outcome.status);
        mark.is_only_talk = outcome.status != Status::Suspended
            && outcome.steps.iter().all(|step| step.tool_calls.is_empty());

        if outcome.status == Status::Suspended {
            mark.answered_briefly = Some(request.then_answer(outcome.text_for_user()));
        }

        // An empty answer is marked too, since the thread goes on after it like after any other.
        let answered = request.then_answer(text);
        mark.answered = Some(answered.clone());
        let memos = [
            mark.memo(mark.version.mark_id("answer"), Kind::End, &answered),
            mark.memo(mark.id.clone(), Kind::Asked, request),
        ];

        let put = |memo| self.state.store.put_memo(memo, Duration::ZERO);
        try_join_all(memos.iter().map(put)).await?;

        self.on_drop = OnDrop::Nothing;
        Ok(())
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let changes = match self.on_drop {
            OnDrop::Undo => self.changes.take(),
            OnDrop::Release => None,
            OnDrop::Nothing => return,
        };
        // If this fails, the hold runs out by itself.
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(leave(
                self.state.store.clone(),
                self.mark.id.clone(),
                changes,
            ));
        }
    }
}

/// Undoes the changes that were made to take a seat, or else only ends the hold on its mark.
async fn leave(store: Store, mark_id: Name, changes: Option<Changes>) -> Result<(), Error> {
    let Some(changes) = changes else {
        return store.hold_memo(&mark_id, Duration::ZERO).await;
    };
    for id in &changes.added {
        store.remove_memo(id).await?;
    }
    if let Some(turn) = &changes.turn {
        store.hold_memo(turn, Duration::ZERO).await?;
    }
    match &changes.claimed {
        Some(end) => store.put_memo(end, Duration::ZERO).await,
        None => Ok(()),
    }
}
