//! The way of one run's events to its client.
//!
//! The run never waits for the client. What the client has not read is kept, with its text deltas joined, so that is
//! never more than the run's own records; and it is dropped if the client stops reading.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use handover::{Code, Error, Event, EventKind, Outcome};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// How long a client may leave everything unread.
const PATIENCE: Duration = Duration::from_secs(30);
/// How many items may be unread before deltas are joined.
const BACKLOG: usize = 32;

pub(crate) enum Item {
    Event(Event),
    /// The last item. A run that began and failed is an outcome too.
    End(Result<Outcome, Error>),
}

struct Shared {
    state: Mutex<State>,
    news: Notify,
}

struct State {
    unread: VecDeque<Item>,
    /// When the client last read, or had nothing to read.
    active_at: Instant,
    has_ended: bool,
}

/// The client's end.
pub(crate) struct Feed(Arc<Shared>);

/// The run's end. It keeps nothing once the client has left.
#[derive(Clone)]
pub(crate) struct Feeder(Weak<Shared>);

impl Feed {
    pub fn new() -> (Self, Feeder) {
        let state = Mutex::new(State {
            unread: VecDeque::new(),
            active_at: Instant::now(),
            has_ended: false,
        });
        let shared = Arc::new(Shared {
            state,
            news: Notify::new(),
        });
        let feeder = Feeder(Arc::downgrade(&shared));
        (Self(shared), feeder)
    }

    pub async fn next(&self) -> Option<Item> {
        loop {
            {
                let mut state = self.0.state.lock();
                state.active_at = Instant::now();
                if let item @ Some(_) = state.unread.pop_front() {
                    return item;
                } else if state.has_ended {
                    return None;
                }
                state.unread.shrink_to(4);
            }
            self.0.news.notified().await;
        }
    }
}

impl Feeder {
    pub fn push(&self, item: Item) {
        let Some(shared) = self.0.upgrade() else {
            return;
        };
        let mut state = shared.state.lock();
        state.give_up_if_stalled();
        if state.has_ended {
            return;
        }
        state.has_ended = matches!(item, Item::End(_));
        let is_behind = state.unread.len() >= BACKLOG;
        match (state.unread.back_mut().filter(|_| is_behind), &item) {
            (
                Some(Item::Event(Event {
                    kind: EventKind::TextDelta { text },
                    ..
                })),
                Item::Event(Event {
                    kind: EventKind::TextDelta { text: more },
                    ..
                }),
            ) => text.push_str(more),
            _ => state.unread.push_back(item),
        }
        shared.news.notify_one();
    }

    /// Sends the last item, and sees to it that the rest does not stay for good.
    pub fn end(self, result: Result<Outcome, Error>) {
        self.push(Item::End(result));
        tokio::spawn(async move {
            while self
                .0
                .upgrade()
                .is_some_and(|shared| shared.state.lock().give_up_if_stalled())
            {
                tokio::time::sleep(PATIENCE / 6).await;
            }
        });
    }
}

impl State {
    /// Returns whether anything is still kept for the client.
    fn give_up_if_stalled(&mut self) -> bool {
        if self.unread.is_empty() {
            self.active_at = Instant::now();
        } else if self.active_at.elapsed() > PATIENCE {
            let message = format!(
                "the client read nothing for {PATIENCE:?}, so its stream was ended; the run went on"
            );
            let error = Error::new(
                Code::Overloaded,
                message,
                "read the thread's events from the last one that you got",
            );
            (self.unread, self.has_ended) = ([Item::End(Err(error))].into(), true);
            return false;
        }
        !self.unread.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delta(text: &str) -> Item {
        Item::Event(Event::delta("run".into(), "agent".into(), 0, text.into()))
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_client_gets_all_text_in_fewer_pieces_and_a_stalled_one_an_error() {
        let (feed, feeder) = Feed::new();
        tokio::time::sleep(PATIENCE * 2).await;
        (0..BACKLOG + 2).for_each(|_| feeder.push(delta("a")));
        for text in vec!["a"; BACKLOG - 1].into_iter().chain(["aaa"]) {
            let Some(Item::Event(event)) = feed.next().await else {
                panic!("no event")
            };
            assert_eq!(event.kind, EventKind::TextDelta { text: text.into() });
        }

        feeder.push(delta("c"));
        tokio::time::sleep(PATIENCE * 2).await;
        ["d", "e"]
            .into_iter()
            .for_each(|text| feeder.push(delta(text)));
        assert!(
            matches!(feed.next().await, Some(Item::End(Err(error))) if error.code() == Code::Overloaded)
        );
        assert!(feed.next().await.is_none());
    }
}
