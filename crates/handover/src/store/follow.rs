//! Following a thread as it grows, in whichever process.
//!
//! Runs of this process tell their followers at once. For those of others, one task asks the backend about all followed
//! threads together. A follower reads events from the log at its own pace, so a slow one holds nothing up.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use handover_core::{Entry, Error, Event, EventKind, Name, ThreadState};
use tokio::sync::Mutex;
use tokio::sync::broadcast::{self, error::RecvError};

use super::{Backend, Head, Inner, Store, check_id, unknown_thread};

const POLL: Duration = Duration::from_millis(100);
/// A follower that is further behind than this gets the rest of a reply's text in one piece.
const BACKLOG: usize = 128;

#[derive(Default)]
pub(super) struct Watches {
    threads: HashMap<Name, Watch>,
    is_polled: bool,
}

struct Watch {
    news: broadcast::Sender<News>,
    /// What its followers were told last.
    head: Option<Head>,
    /// Of the incarnation with this number.
    past: (i64, Weak<Mutex<Past>>),
}

/// A thread as far as any of its followers has read it. They share it, since it is as large as the thread.
#[derive(Default)]
struct Past {
    thread: ThreadState,
    /// Each with whether it is a request whose text is for the user.
    events: Vec<(Event, bool)>,
}

#[derive(Clone)]
enum News {
    /// The thread has come this far, or is gone.
    Head(Option<Head>),
    /// Text in answer to the request with this `seq`.
    Delta(usize, Arc<Event>),
}

impl Watch {
    fn tell(&mut self, head: Option<Head>) {
        if std::mem::replace(&mut self.head, head) != head {
            let _ = self.news.send(News::Head(head));
        }
    }
}

/// Those who follow one thread in this process.
pub(crate) struct DeltaPublisher(broadcast::Sender<News>);

impl DeltaPublisher {
    pub fn tell(&self, request_seq: usize, delta: &Event) {
        self.publish(request_seq, delta);
    }

    pub fn publish(&self, request_seq: usize, delta: &Event) {
        let _ = self
            .0
            .send(News::Delta(request_seq, Arc::new(delta.clone())));
    }
}

impl Store {
    /// A thread's events whose [`seq`](Event::seq) is above `after`, and then each new one. A new reply's text comes
    /// as deltas too: word by word from a run on this store or its clones, and otherwise in one piece.
    pub async fn follow(&self, thread: &str, after: usize) -> Result<Follower, Error> {
        check_id(thread)?;
        let id = Name::from(thread);
        let head = self
            .backend()
            .heads(std::slice::from_ref(&id))
            .await?
            .pop()
            .flatten();
        let Head { incarnation, len } = head.ok_or_else(|| unknown_thread(thread))?;

        let mut watches = self.0.watches.lock();
        let watch = || Watch {
            news: broadcast::Sender::new(BACKLOG),
            head,
            past: (incarnation, Weak::new()),
        };
        let watch = watches.threads.entry(id.clone()).or_insert_with(watch);
        // The others may have been told of more while the backend was asked.
        let told = watch
            .head
            .filter(|head| head.incarnation == incarnation)
            .map_or(0, |head| head.len);
        let (news, known) = (watch.news.subscribe(), len.max(told));
        let past = watch
            .past
            .1
            .upgrade()
            .filter(|_| watch.past.0 == incarnation)
            .unwrap_or_default();
        watch.past = (incarnation, Arc::downgrade(&past));
        if !std::mem::replace(&mut watches.is_polled, true) {
            tokio::spawn(poll(Arc::downgrade(&self.0)));
        }
        let (store, live_from) = (self.clone(), known);
        Ok(Follower {
            store,
            id,
            incarnation,
            after,
            news,
            past,
            read: 0,
            known,
            live_from,
            gaps_until: known,
            reply: None,
        })
    }

    pub(crate) fn publish_head(&self, thread: &str, head: Head) {
        self.0
            .watches
            .lock()
            .threads
            .get_mut(thread)
            .into_iter()
            .for_each(|watch| watch.tell(Some(head)));
    }

    pub(crate) fn delta_publisher(&self, thread: &str) -> Option<DeltaPublisher> {
        self.0
            .watches
            .lock()
            .threads
            .get(thread)
            .map(|watch| DeltaPublisher(watch.news.clone()))
    }
}

/// Runs for as long as anyone follows.
async fn poll(store: Weak<Inner<dyn Backend>>) {
    let mut pause = POLL;
    loop {
        tokio::time::sleep(pause).await;
        let Some(store) = store.upgrade() else { return };
        let ids: Vec<_> = {
            let mut watches = store.watches.lock();
            watches
                .threads
                .retain(|_, watch| watch.news.receiver_count() > 0);
            watches.is_polled = !watches.threads.is_empty();
            watches.threads.keys().cloned().collect()
        };
        if ids.is_empty() {
            return;
        }
        let start = Instant::now();
        // If the backend is down, the next round makes up for it.
        let heads = store.backend.heads(&ids).await.unwrap_or_default();
        // However many follow, runs keep most of the backend's time.
        pause = (start.elapsed() * 10).clamp(POLL, POLL * 20);
        let mut watches = store.watches.lock();
        for (id, head) in ids.iter().zip(heads) {
            watches
                .threads
                .get_mut(id)
                .into_iter()
                .for_each(|watch| watch.tell(head));
        }
    }
}

/// The events of one thread, past and future. See [`Store::follow`].
pub struct Follower {
    store: Store,
    id: Name,
    incarnation: i64,
    after: usize,
    news: broadcast::Receiver<News>,
    past: Arc<Mutex<Past>>,
    /// How many of its events are behind this follower.
    read: usize,
    /// How many records it has been told of. It goes no further, so that text deltas keep their place.
    known: usize,
    /// How many there were when it began.
    live_from: usize,
    /// It has missed deltas of the requests up to this one, so the rest of their text waits for the whole.
    gaps_until: usize,
    reply: Option<Reply>,
}

/// A reply under way whose text is for the user.
struct Reply {
    request: usize,
    shown: String,
}

impl Follower {
    /// The next event that is stored already, if any.
    pub async fn next_stored(&mut self) -> Result<Option<Event>, Error> {
        let mut past = self.past.lock().await;
        if past.thread.len() < self.known {
            let (records, _) = self.store.records(&self.id, past.thread.len()).await?;
            for record in records {
                past.thread.apply(&record)?;
                let speaks = matches!(record.entry, Entry::ModelRequested { silent: false, .. });
                let event = Event::of(&record, &past.thread);
                past.events.extend(event.map(|event| (event, speaks)));
            }
        }
        while let Some((event, speaks)) = past
            .events
            .get(self.read)
            .filter(|(it, _)| it.seq <= Some(self.known))
        {
            let seq = event.seq.unwrap_or_default();
            let ended = self
                .reply
                .take()
                .filter(|reply| seq > self.live_from && reply.request > self.after);
            if let Some(rest) = ended.and_then(|reply| event.rest_of_text(&reply.shown)) {
                return Ok(Some(rest));
            }
            self.reply = speaks.then(|| Reply {
                request: seq,
                shown: String::new(),
            });
            self.read += 1;
            if seq > self.after {
                return Ok(Some(event.clone()));
            }
        }
        Ok(None)
    }

    /// The next event, however long that takes; none once the thread is deleted. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Event>, Error> {
        loop {
            if let Some(event) = self.next_stored().await? {
                return Ok(Some(event));
            }
            let head = match self.news.recv().await {
                Ok(News::Head(head)) => head,
                Ok(News::Delta(request, delta)) => {
                    let reply = self
                        .reply
                        .as_mut()
                        .filter(|reply| reply.request == request && request > self.gaps_until);
                    let (Some(reply), EventKind::TextDelta { text }) = (reply, &delta.kind) else {
                        continue;
                    };
                    reply.shown.push_str(text);
                    return Ok(Some(Arc::unwrap_or_clone(delta)));
                }
                Err(RecvError::Lagged(_)) => {
                    // What is left in the channel is of no use with a hole before it.
                    self.news = self.news.resubscribe();
                    let head = self
                        .store
                        .0
                        .watches
                        .lock()
                        .threads
                        .get(&self.id)
                        .and_then(|watch| watch.head);
                    self.gaps_until = self.known.max(head.map_or(0, |head| head.len));
                    head
                }
                Err(RecvError::Closed) => None,
            };
            let Some(head) = head.filter(|head| head.incarnation == self.incarnation) else {
                return Ok(None);
            };
            self.known = self.known.max(head.len);
        }
    }
}
