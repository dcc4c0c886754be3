//! Following a thread as it grows, in whichever process.
//!
//! Runs of this process tell their followers at once. For those of others, one task asks the backend about all followed
//! threads together. A follower reads events from the log at its own pace, so a slow one holds nothing up.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use handover_core::{Error, Event, Name, Record, Thread};
use tokio::sync::broadcast::{self, error::RecvError};

use super::{Backend, Head, Inner, Store, check_id, unknown_thread};

const POLL: Duration = Duration::from_millis(100);
/// A follower that is further behind than this loses text deltas, and nothing else.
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
pub(crate) struct Followers(broadcast::Sender<News>);

impl Followers {
    pub fn tell(&self, request: usize, delta: &Event) {
        let _ = self.0.send(News::Delta(request, Arc::new(delta.clone())));
    }
}

impl Store {
    /// A thread's events whose [`seq`](Event::seq) is above `after`, and then each new one. Text deltas come only from
    /// runs on this store or its clones; `model.response` always has the whole text.
    pub async fn follow(&self, thread: &str, after: usize) -> Result<Follower, Error> {
        check_id(thread)?;
        let id = Name::from(thread);
        let head = self.backend().heads(std::slice::from_ref(&id)).await?.pop().flatten();
        let Head { incarnation, len } = head.ok_or_else(|| unknown_thread(thread))?;

        let mut watches = self.0.watches.lock();
        let watch = || Watch { news: broadcast::Sender::new(BACKLOG), head };
        let watch = watches.threads.entry(id.clone()).or_insert_with(watch);
        // The others may have been told of more while the backend was asked.
        let told = watch.head.filter(|head| head.incarnation == incarnation).map_or(0, |head| head.len);
        let (news, known) = (watch.news.subscribe(), len.max(told));
        if !std::mem::replace(&mut watches.is_polled, true) {
            tokio::spawn(poll(Arc::downgrade(&self.0)));
        }
        let (thread, unread) = Default::default();
        Ok(Follower { store: self.clone(), id, incarnation, after, news, thread, unread, known, gap_at: 0 })
    }

    pub(crate) fn announce(&self, thread: &str, head: Head) {
        self.0.watches.lock().threads.get_mut(thread).into_iter().for_each(|watch| watch.tell(Some(head)));
    }

    pub(crate) fn followers(&self, thread: &str) -> Option<Followers> {
        self.0.watches.lock().threads.get(thread).map(|watch| Followers(watch.news.clone()))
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
            watches.threads.retain(|_, watch| watch.news.receiver_count() > 0);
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
            watches.threads.get_mut(id).into_iter().for_each(|watch| watch.tell(head));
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
    thread: Thread,
    unread: VecDeque<Record>,
    /// How many records it has been told of. It goes no further, so that text deltas keep their place.
    known: usize,
    /// The request whose text has a gap, so that no more of it is passed on.
    gap_at: usize,
}

impl Follower {
    /// The next event that is stored already, if any.
    pub async fn next_stored(&mut self) -> Result<Option<Event>, Error> {
        while self.thread.len() < self.known {
            if self.unread.is_empty() {
                self.unread = self.store.records(&self.id, self.thread.len()).await?.0.into();
            }
            let Some(record) = self.unread.pop_front() else { break };
            self.thread.apply(&record)?;
            if let Some(event) = (self.thread.len() > self.after).then(|| Event::of(&record, &self.thread)).flatten() {
                return Ok(Some(event));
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
            match self.news.recv().await {
                Ok(News::Head(Some(head))) if head.incarnation == self.incarnation => {
                    self.known = self.known.max(head.len);
                }
                Ok(News::Head(_)) | Err(RecvError::Closed) => return Ok(None),
                Ok(News::Delta(request, delta)) if request == self.thread.len() && request > self.gap_at => {
                    return Ok(Some(Arc::unwrap_or_clone(delta)));
                }
                Ok(News::Delta(..)) => {}
                Err(RecvError::Lagged(_)) => {
                    let head = self.store.0.watches.lock().threads.get(&self.id).and_then(|watch| watch.head);
                    let Some(head) = head.filter(|head| head.incarnation == self.incarnation) else { return Ok(None) };
                    self.known = self.known.max(head.len);
                    self.gap_at = self.known;
                }
            }
        }
    }
}
