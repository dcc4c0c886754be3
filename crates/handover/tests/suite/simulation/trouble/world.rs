//! All that lies outside the replicas: the dice, the database, and a record of what really happened.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use fastrand::Rng;
use handover::store::Memory;
use handover::{Name, Store};
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::process::Process;
use super::tally::{Occurrence, Tally};
use crate::support::Disk;

/// This is shorter than usual, because most of the simulation's work is polling for a dead holder.
pub const LEASE_TIME: Duration = Duration::from_secs(5);

/// The `World` is shared by everything in the simulation of one seed.
pub struct World {
    seed: u64,
    rng: Mutex<Rng>,
    is_calm: AtomicBool,
    /// What the database holds.
    pub memory: Arc<Memory>,
    reliable_store: Store,
    outage_ends: Mutex<Instant>,
    /// The number of commands that replicas are working on.
    open_requests: AtomicUsize,
    facts: Mutex<Facts>,
    tally: Mutex<Tally>,
}

/// The `Facts` are noted by the bank, the model, the people and the database, never by the engine.
#[derive(Default)]
pub struct Facts {
    pub payments: Vec<Payment>,
    /// For each charge or thread's case, the approvals that were given after a warning that it might be a repeat.
    pub warned_approvals: BTreeMap<String, BTreeSet<Name>>,
    /// The messages that a replica has said are stored.
    pub accepted: BTreeSet<String>,
    /// For each "yes" that had to wait, by its id, the length of the log once it was stored.
    pub queued_words: BTreeMap<Name, usize>,
    /// Each answer of the model, with the messages that it had been sent.
    pub answers: BTreeMap<String, Vec<String>>,
    /// The receipts that a guardrail gave no verdict on, which the engine must then withhold.
    pub unchecked_receipts: BTreeSet<String>,
    pub notices: Vec<StoredNotice>,
    /// Every lease that was granted, in order.
    pub tenures: Vec<Tenure>,
}

/// A `Payment` is money that the bank paid out.
pub struct Payment {
    pub charge: String,
    pub key: Name,
    /// What the tool returned, if it got that far.
    pub receipt: Option<String>,
    /// The index of the [`Tenure`] under which the tool started.
    pub tenure: usize,
}

pub struct StoredNotice {
    pub thread: Name,
    pub body: String,
    /// The length of the thread's log, with the records that the notice came with.
    pub records: usize,
}

/// A `Tenure` is one lease of one process.
pub struct Tenure {
    pub thread: Name,
    pub epoch: i64,
    pub process: Weak<Process>,
    pub state: TenureState,
}

#[derive(Clone, Copy, PartialEq)]
pub enum TenureState {
    Held,
    /// The process let go, whether or not the database heard of that.
    GivenUp,
    /// The process crashed or froze, and another was granted the lease.
    Forfeited,
    /// Another was granted the lease although the process was at work, because of an outage.
    Snatched,
}

impl Facts {
    /// Returns the index of a thread's latest tenure.
    pub fn latest_tenure(&self, thread: &str) -> Option<usize> {
        let mut tenures = self.tenures.iter();
        tenures.rposition(|tenure| tenure.thread == thread)
    }

    /// Returns the payment for which a tool returned this receipt.
    pub fn payment_with(&self, receipt: &str) -> Option<&Payment> {
        let mut payments = self.payments.iter();
        payments.find(|payment| payment.receipt.as_deref() == Some(receipt))
    }

    pub fn times_paid(&self, charge: &str) -> usize {
        let payments = self.payments.iter();
        payments.filter(|payment| payment.charge == charge).count()
    }
}

impl World {
    pub fn new(seed: u64) -> Arc<Self> {
        let disk = Disk {
            memory: Arc::new(Memory::default().with_lease_time(LEASE_TIME)),
            ..Disk::default()
        };
        Arc::new(Self {
            seed,
            rng: Mutex::new(Rng::with_seed(seed)),
            is_calm: AtomicBool::new(false),
            memory: Arc::clone(&disk.memory),
            reliable_store: Store::new(disk),
            outage_ends: Mutex::new(Instant::now()),
            open_requests: AtomicUsize::new(0),
            facts: Mutex::default(),
            tally: Mutex::default(),
        })
    }

    /// Returns a store that never fails and belongs to no replica.
    pub fn reliable_store(&self) -> &Store {
        &self.reliable_store
    }

    pub fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock()
    }

    // The dice.

    pub fn draw(&self, range: Range<u64>) -> u64 {
        self.rng.lock().u64(range)
    }

    pub fn one_in(&self, n: u64) -> bool {
        self.draw(0..n) == 0
    }

    /// Draws one of the choices. A choice that is listed twice is twice as likely.
    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.rng.lock().usize(..choices.len())].clone()
    }

    pub fn draw_millis(&self, range: Range<u64>) -> Duration {
        Duration::from_millis(self.draw(range))
    }

    // Trouble.

    /// Draws whether some trouble happens, once in `n` draws until the world is calm, and counts it.
    pub fn strikes(&self, trouble: Occurrence, n: u64) -> bool {
        let strikes = !self.is_calm.load(Ordering::Relaxed) && self.one_in(n);
        if strikes {
            self.count(trouble);
        }
        strikes
    }

    /// Lets no new trouble begin. An outage or a freeze that has begun takes its course.
    pub fn end_trouble(&self) {
        self.is_calm.store(true, Ordering::Relaxed);
    }

    /// Takes the database away for a moment, or for up to a minute.
    pub fn begin_outage(&self) {
        let longest = self.pick(&[100, 100, 3_000, 3_000, 15_000, 60_000]);
        *self.outage_ends.lock() = Instant::now() + self.draw_millis(1..longest);
    }

    pub fn has_outage(&self) -> bool {
        Instant::now() < *self.outage_ends.lock()
    }

    // Bookkeeping.

    pub fn open_requests(&self) -> usize {
        self.open_requests.load(Ordering::Relaxed)
    }

    /// Counts a request as open while `work` is.
    pub async fn during_request<T>(&self, work: impl Future<Output = T>) -> T {
        self.open_requests.fetch_add(1, Ordering::Relaxed);
        let result = work.await;
        self.open_requests.fetch_sub(1, Ordering::Relaxed);
        result
    }

    pub fn count(&self, occurrence: Occurrence) {
        self.tally.lock().count(occurrence);
    }

    /// Notes that a promise was broken. The test fails at its end, so that it can show all cases.
    pub fn report(&self, violation: &'static str, details: &str) {
        let case = format!("seed {}: {details}", self.seed);
        self.tally.lock().add_violation(violation, case);
    }

    pub fn take_tally(&self) -> Tally {
        std::mem::take(&mut self.tally.lock())
    }
}
