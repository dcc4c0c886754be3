//! An impatient customer, whose client times out, resends, and sometimes gives up.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::join_all;
use handover::store::Backend;
use handover::{Event, EventKind, Name, WhenBusy};
use tokio::time::{sleep, timeout};

use super::replicas::Replicas;
use super::tally::Occurrence;
use super::team::{INSULT, ORDER};
use super::world::World;

const MESSAGES: usize = 8;

/// How often a client sends one message before it gives up.
const TRIES: usize = 3;

const POLICIES: [WhenBusy; 5] = [
    WhenBusy::Reject,
    WhenBusy::Queue,
    WhenBusy::Interrupt,
    WhenBusy::Join,
    WhenBusy::Join,
];

/// The message with which the customer confirms a call.
pub const YES: &str = "Yes!";

/// A `Customer` writes to one thread.
pub struct Customer {
    thread: &'static str,
    world: Arc<World>,
    replicas: Arc<Replicas>,
}

/// A `Submission` is one message, which is the same each time that it is sent.
struct Submission {
    key: String,
    /// The text begins with the key, unless it is only a confirming word.
    text: String,
    when_busy: WhenBusy,
    replaces: Option<Name>,
}

impl Customer {
    pub fn new(thread: &'static str, world: &Arc<World>, replicas: &Arc<Replicas>) -> Self {
        Self {
            thread,
            world: Arc::clone(world),
            replicas: Arc::clone(replicas),
        }
    }

    /// Sends all messages, each at its own time, whether or not the one before has been answered.
    pub async fn converse(self) {
        let mut delay = self.world.draw_millis(0..1_000);
        let mut messages = Vec::new();
        for number in 0..MESSAGES {
            let customer = &self;
            messages.push(async move {
                sleep(delay).await;
                let submission = customer.write(number).await;
                customer.submit(&submission).await;
                if submission.text.contains(ORDER) {
                    customer.respond_to_question(&submission).await;
                }
            });

            let longest_pause = self.world.pick(&[600, 4_000, 12_000]);
            delay += self.world.draw_millis(1..longest_pause);
        }
        join_all(messages).await;
    }

    async fn write(&self, number: usize) -> Submission {
        let world = &self.world;
        let id = format!("{}/m{number}", self.thread);
        let when_busy = world.pick(&POLICIES);

        let mut request = self.draw_request(number);
        let mut replaces = None;
        if world.one_in(6)
            && let Some((run, earlier_request)) = self.recent_request().await
        {
            request = earlier_request;
            replaces = Some(run);
        }
        Submission {
            text: format!("{id} {request}"),
            key: id,
            when_busy,
            replaces,
        }
    }

    /// Agrees to an order by a word or a button, declines it, or ignores it.
    ///
    /// The customer does not look whether the question has come, so a word may be too early.
    async fn respond_to_question(&self, order: &Submission) {
        let world = &self.world;
        let replica = self.replicas.any();
        let thread = replica.thread(self.thread);
        let button = match world.draw(0..8) {
            0 => return,
            1 => thread.decline(),
            2..4 => thread.confirm(),
            _ => {
                let word = Submission {
                    key: format!("{}/yes", order.key),
                    text: YES.into(),
                    when_busy: world.pick(&POLICIES),
                    replaces: None,
                };
                return self.submit(&word).await;
            }
        };
        replica.process.serve(button.into_future());
    }

    /// Draws what a message asks for. No other message has its charges, unless it regenerates this.
    fn draw_request(&self, number: usize) -> String {
        let charge = format!("{}/c{number}", self.thread);
        match self.world.draw(0..20) {
            0 => INSULT.into(),
            1 => format!("pay {charge} now!"),
            2..5 => format!("refund {charge}"),
            5..8 => format!("pay {charge}a {charge}b"),
            8..12 => format!("pay {charge}"),
            12..16 => format!("{ORDER} {charge}"),
            _ => "hello".into(),
        }
    }

    /// Returns one of the last two runs that the customer sees, and what its message asked for.
    async fn recent_request(&self) -> Option<(Name, String)> {
        let store = self.world.reliable_store();
        let runs = store.snapshot(self.thread).await.ok()?.runs();
        let run = runs.iter().nth_back(self.world.pick(&[0, 0, 1]))?;
        let (_, request) = run.message.text.split_once(' ')?;
        Some((run.id.clone(), request.to_owned()))
    }

    async fn submit(&self, submission: &Submission) {
        for tries in 0..TRIES {
            if tries > 0 {
                self.world.count(Occurrence::Resend);
            }
            if self.send(submission).await {
                return;
            }
            sleep(self.world.draw_millis(0..2_000)).await;
        }
    }

    /// Sends a message once, and returns whether an outcome came back in time.
    async fn send(&self, submission: &Submission) -> bool {
        let Submission { key, text, .. } = submission;
        let replica = self.replicas.any();

        let world = Arc::clone(&self.world);
        let own_text = text.clone();
        let mut run = replica
            .thread(self.thread)
            .send(text)
            .key(key)
            .when_busy(submission.when_busy)
            .without_deltas()
            .on_event(move |event| note_acceptance(&world, &own_text, event));
        if let Some(replaced) = &submission.replaces {
            run = run.replacing(replaced);
        }

        // As on a server, the run goes on when its client has left.
        let response = replica.process.serve(run.into_future());
        let patience = self.world.draw_millis(50..5_000);
        let Ok(result) = timeout(patience, response).await else {
            self.world.count(Occurrence::ClientTimeout);
            return false;
        };
        matches!(result.unwrap(), Some(Ok(_)))
    }
}

/// Notes that a message was accepted, if an event tells its sender so.
fn note_acceptance(world: &World, text: &str, event: &Event) {
    if text == YES {
        return note_queued_word(world, event);
    }
    match &event.kind {
        EventKind::MessageQueued => world.count(Occurrence::QueuedMessage),
        EventKind::RunStart { message, .. } if message.as_str() == text => {}
        EventKind::GuardrailBlocked(_) => return world.count(Occurrence::MessageBlocked),
        _ => return,
    }
    world.facts().accepted.insert(text.to_owned());
}

/// Notes how far the thread had come when a confirming word had to wait.
fn note_queued_word(world: &World, event: &Event) {
    if event.kind == EventKind::MessageQueued {
        let reading = world.memory.read(event.thread.as_ref().unwrap(), 0);
        let records = reading.now_or_never().unwrap().unwrap().len();
        let words = &mut world.facts().queued_words;
        words.entry(event.run.clone()).or_insert(records);
    }
}
