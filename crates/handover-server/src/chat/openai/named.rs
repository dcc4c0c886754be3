//! Decides what a request means for the thread that it names.
//!
//! It is a new message, unless it repeats a request whose answer reached no client, or its history
//! proves that the client has gone back to regenerate or edit an earlier message.

use std::time::Duration;

use handover::store::{Memo, MemoQuery, Snapshot};
use handover::{Code, Error, Name, Store, Timestamp, WhenBusy};
use serde::{Deserialize, Serialize};

use super::digests::{Digest, Digests};
use super::{Chat, Placement, Receipt, is_recent};
use crate::chat::runs::ThreadRuns;
use crate::chat::unanswered;
use crate::clock::unix_millis;
use crate::extract::{ApiRequest, with_key};

/// How many of a thread's latest requests can be repeated or edited.
const REMEMBERED_REQUESTS: usize = 100;

/// What is remembered of one request to a named thread.
#[derive(Clone, Serialize, Deserialize)]
struct Sent {
    /// The idempotency key of its run.
    key: Name,
    sender: Digest,
    history: Digest,
    request: Digest,
    /// Its last message by itself.
    #[serde(default)]
    message: Digest,
    /// The user's messages in it, without the answers.
    #[serde(default)]
    questions: Digest,
    /// The conversation up to each message that was merged into its last.
    #[serde(default)]
    parts: Vec<Digest>,
    /// Whether its history held an earlier request whole. A client that always puts the same
    /// examples first, or sends only its last few messages, has not gone back.
    builds_on_earlier: bool,
    is_delivered: bool,
    at: Timestamp,
}

/// A request to a named thread whose answer is not delivered yet.
pub(super) struct Ticket {
    store: Store,
    thread: Name,
    sent: Sent,
    /// Whether this is the first request with its key.
    is_first_try: bool,
}

/// Decides under which key, and in place of which runs, a chat's new message is answered.
pub(super) async fn place(
    request: &ApiRequest,
    mut chat: Chat,
    thread: Name,
) -> Result<Placement, Error> {
    let store = &request.state.store;
    check_owner(request, &thread).await?;
    let earlier = earlier_requests(store, &thread).await?;
    let parts = merge_new_messages(&mut chat, &earlier);
    let digests = &chat.digests;
    let mut sent = Sent::new(&chat, digests, &earlier);
    sent.parts = parts;

    // The thread is read only if the request is like an earlier one.
    let is_like = |other: &Sent| other.history == sent.history;
    let mut runs = ThreadRuns::default();
    if earlier.iter().any(is_like) {
        runs = ThreadRuns::read(store, &thread).await?;
    }

    // A client may retry a refused message after a later request has brought it along.
    if sent.was_brought_along(&earlier, &runs) {
        return latest_outcome(&runs, thread);
    }

    let joined_version = sent.joined_version(&earlier, &runs);
    if let Some(key) = request.idempotency_key()? {
        sent.key = key.into();
    } else if let Some(joined) = joined_version.filter(|joined| joined.is_equal(&sent)) {
        // Such a message has no answer of its own to regenerate, and a "yes" must count only once.
        sent.key = joined.key.clone();
    } else if let Some(repeated) = sent.repeated(&earlier, &runs) {
        sent.key = repeated.key.clone();
    }

    let mut run = with_key(chat.send_to(request, &thread)?, &sent.key)?;
    if let Some(joined) = joined_version {
        if joined.key != sent.key {
            // An edit cannot take such a message back. Nor does it answer any later question.
            if runs.asks_user() && runs.with_key(&sent.key).is_none() {
                request.thread(&thread).cancel().await?;
            }
            run = run.after_effects(runs.effects_since(&joined.key));
        }
    } else if let Some(replaced) = sent.replaced_run(&earlier, &runs) {
        run = run.replacing(&replaced).when_busy(WhenBusy::Queue);
    } else if let Some(first) = sent.possible_first_version(&earlier, digests) {
        run = run.after_effects(runs.effects_since(&first.key));
    }

    let ticket = Ticket {
        store: store.clone(),
        thread: thread.clone(),
        is_first_try: earlier.iter().all(|other| other.key != sent.key),
        sent,
    };
    ticket.save().await?;
    Ok(Placement::Run {
        thread,
        run: Box::new(run),
        receipt: Receipt::Named(Box::new(ticket)),
    })
}

/// Makes one message of those at a chat's end that no earlier request has brought.
///
/// Returns the digests of the requests that would have brought them one by one, but for the last.
fn merge_new_messages(chat: &mut Chat, earlier: &[Sent]) -> Vec<Digest> {
    let unanswered = unanswered::count(&chat.conversation);
    if unanswered < 2 || chat.is_anchored {
        return Vec::new();
    }

    // These are the requests that the client may have made, the newest first.
    let mut steps = Vec::new();
    Digests::for_each(&Digest::default(), &chat.conversation, |step| {
        steps.push(step);
    });
    steps.reverse();

    let was_sent = |step: &Digests| {
        let is_step =
            |sent: &Sent| sent.request == step.request || sent.questions == step.questions;
        earlier.iter().any(is_step)
    };
    // A client that sends only its last few messages repeats no whole request.
    let latest = earlier
        .iter()
        .find(|sent| sent.request != chat.digests.request);
    let is_latest = |step: &Digests| latest.is_some_and(|sent| sent.message == step.message);

    let before = &steps[1..];
    let known = before.iter().position(was_sent);
    let known = known.or_else(|| before.iter().position(is_latest));
    let count = known.map_or(unanswered, |position| unanswered.min(position + 1));
    unanswered::merge_last(&mut chat.conversation, count);

    // The merged message stands where its first part does.
    let first = &steps[count - 1];
    chat.digests.previous = first.previous.clone();
    chat.digests.history = first.history.clone();

    let parts = steps[1..count].iter().take(REMEMBERED_REQUESTS);
    parts.map(|step| step.request.clone()).collect()
}

/// Answers a request with the thread's latest outcome, and runs nothing.
fn latest_outcome(runs: &ThreadRuns, thread: Name) -> Result<Placement, Error> {
    let outcome = runs.snapshot().and_then(Snapshot::outcome);
    let Some(mut outcome) = outcome.filter(|_| !runs.is_running()) else {
        let message = "the thread has this message, and is still at work";
        return Err(Error::new(Code::Busy, message, "try again in a moment"));
    };
    outcome.thread = Some(thread);
    Ok(Placement::Known(Box::new(outcome)))
}

/// Refuses a customer's request for another's thread, before it leaves any note beside that thread.
async fn check_owner(request: &ApiRequest, thread: &str) -> Result<(), Error> {
    let Some(customer) = request.caller.identity.customer_id() else {
        return Ok(());
    };
    match request.state.store.snapshot(thread).await {
        Ok(snapshot) if snapshot.user() == Some(customer) => Ok(()),
        // The customer's own reading gives the error that they are to get.
        Ok(_) => request.snapshot(thread).await.map(drop),
        Err(error) if error.code() == Code::UnknownThread => Ok(()),
        Err(error) => Err(error),
    }
}

/// Returns a thread's latest requests, the newest first.
async fn earlier_requests(store: &Store, thread: &Name) -> Result<Vec<Sent>, Error> {
    let query = MemoQuery {
        key: memo_key(thread),
        newest_first: true,
        limit: Some(REMEMBERED_REQUESTS),
        ..MemoQuery::default()
    };
    let memos = store.memos(&query).await?;
    let bodies = memos.iter().map(|stored| &stored.memo.body);
    Ok(bodies
        .filter_map(|body| serde_json::from_str(body).ok())
        .collect())
}

fn memo_key(thread: &str) -> String {
    format!("chat/sent/{thread}")
}

impl Sent {
    fn new(chat: &Chat, digests: &Digests, earlier: &[Self]) -> Self {
        // Equal requests that come at the same moment get the same key, and so are one run.
        let latest_key = earlier.first().map_or("", |latest| &latest.key);
        let key = digests.request.then(&[chat.sender.as_str(), latest_key]);

        let is_previous = |other: &Self| digests.previous.as_ref() == Some(&other.request);
        Self {
            key: format!("named-chat:{}", key.as_str()).into(),
            sender: chat.sender.clone(),
            history: digests.history.clone(),
            request: digests.request.clone(),
            message: digests.message.clone(),
            questions: digests.questions.clone(),
            parts: Vec::new(),
            builds_on_earlier: earlier.iter().any(is_previous),
            is_delivered: false,
            at: unix_millis(),
        }
    }

    fn is_equal(&self, other: &Self) -> bool {
        self.request == other.request && self.sender == other.sender
    }

    /// Returns whether the thread has this request's message as a part of a later one.
    fn was_brought_along(&self, earlier: &[Self], runs: &ThreadRuns) -> bool {
        let mut versions = self.versions(earlier, runs).into_iter();
        versions.any(|other| other.parts.contains(&self.request))
    }

    /// Returns the earlier request whose run is to answer this one.
    fn repeated<'a>(&self, earlier: &'a [Self], runs: &ThreadRuns) -> Option<&'a Self> {
        for other in earlier {
            let is_unanswered =
                !other.is_delivered && !runs.has_message_after(&other.key) && is_recent(other.at);
            // To run such a request again would only ask for the same approval again.
            let awaits_approval = || runs.approval_awaited_by(&other.key).is_some();
            // But a second "yes" answers the question that the first one led to.
            let answers_question = || runs.has_joined(&other.key) && runs.asks_user();

            if self.is_equal(other) && (is_unanswered || (awaits_approval() && !answers_question()))
            {
                return Some(other);
            }
            if other.is_delivered {
                break;
            }
        }
        None
    }

    /// Returns the earlier versions of this request's message that the thread has, the newest first.
    ///
    /// There are none unless the history proves that the client has gone back.
    fn versions<'a>(&self, earlier: &'a [Self], runs: &ThreadRuns) -> Vec<&'a Self> {
        let sends_history = earlier.first().is_some_and(|last| last.builds_on_earlier);
        if !self.builds_on_earlier || !sends_history {
            return Vec::new();
        }
        let is_version =
            |other: &&Self| other.history == self.history && runs.with_key(&other.key).is_some();
        earlier.iter().filter(is_version).collect()
    }

    /// Returns the newest of those versions, if it joined a run or confirmed its calls.
    fn joined_version<'a>(&self, earlier: &'a [Self], runs: &ThreadRuns) -> Option<&'a Self> {
        let newest = self.versions(earlier, runs).into_iter().next()?;
        runs.has_joined(&newest.key).then_some(newest)
    }

    /// Returns the id of the run whose message this request regenerates or edits.
    fn replaced_run(&self, earlier: &[Self], runs: &ThreadRuns) -> Option<Name> {
        let mut versions = self.versions(earlier, runs).into_iter();
        let other = versions.find(|other| other.key != self.key)?;
        Some(runs.with_key(&other.key)?.id.clone())
    }

    /// Returns the request of which this one may be a new version, although nothing proves that.
    ///
    /// Such a request is answered as a new message, but does not repeat that one's calls.
    fn possible_first_version<'a>(
        &self,
        earlier: &'a [Self],
        digests: &Digests,
    ) -> Option<&'a Self> {
        if self.builds_on_earlier {
            return None;
        }

        let is_equal = |other: &Self| other.request == self.request;
        if !digests.is_first_message() {
            // The message came with the thread's history.
            return earlier.iter().take_while(|other| is_equal(other)).last();
        }

        // A client that has sent two different messages with no history never sends any.
        let sends_history = earlier.iter().any(|other| other.builds_on_earlier);
        if !sends_history && !earlier.iter().all(is_equal) {
            return None;
        }
        let is_version = |other: &&Self| other.history == self.history && is_recent(other.at);
        earlier.iter().rfind(is_version)
    }
}

impl Ticket {
    /// Notes that the client is told the answer, after which an equal request is a new one.
    pub async fn deliver(mut self) -> Result<(), Error> {
        self.sent.is_delivered = true;
        self.save().await
    }

    /// Forgets the request, because the thread refused its message.
    pub async fn refuse(self) -> Result<(), Error> {
        if self.is_first_try {
            self.store.remove_memo(&self.memo_id()).await?;
        }
        Ok(())
    }

    async fn save(&self) -> Result<(), Error> {
        let memo = Memo {
            id: self.memo_id(),
            key: memo_key(&self.thread),
            thread: self.thread.clone(),
            body: serde_json::to_string(&self.sent).unwrap_or_default(),
        };
        self.store.put_memo(&memo, Duration::ZERO).await
    }

    fn memo_id(&self) -> Name {
        let digest = Digest::default().then(&[&self.thread, &self.sent.key]);
        format!("chat/sent/{}", digest.as_str()).into()
    }
}
