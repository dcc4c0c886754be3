//! The replicas of the service, each of which does in the background what a server does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use handover::store::Listing;
use handover::{EventKind, Name, Status, Store, Team, Thread};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::database::Connection;
use super::process::Process;
use super::tally::Occurrence;
use super::team::{self, APPROVAL_TIMEOUT};
use super::world::World;

const REPLICAS: usize = 3;
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// How long a run must stay without a lease before it is recovered.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

/// The `Replicas` stand behind a load balancer. One that has crashed is soon started again.
pub struct Replicas {
    world: Arc<World>,
    slots: Mutex<Vec<Replica>>,
}

/// A `Replica` shares nothing with the others but the database.
#[derive(Clone)]
pub struct Replica {
    pub process: Arc<Process>,
    pub store: Store,
    team: Team,
}

impl Replicas {
    pub fn start(world: &Arc<World>) -> Arc<Self> {
        let slots = (0..REPLICAS).map(|_| Replica::start(world)).collect();
        let replicas = Arc::new(Self {
            world: Arc::clone(world),
            slots: Mutex::new(slots),
        });
        for slot in 0..REPLICAS {
            tokio::spawn(Arc::clone(&replicas).supervise(slot));
        }
        replicas
    }

    /// Returns one of the replicas, which may be frozen or dead.
    pub fn any(&self) -> Replica {
        self.world.pick(&self.slots.lock())
    }

    async fn supervise(self: Arc<Self>, slot: usize) {
        loop {
            let crashed = self.slots.lock()[slot].process.crashed.clone();
            crashed.cancelled().await;
            sleep(self.world.draw_millis(100..3_000)).await;
            self.slots.lock()[slot] = Replica::start(&self.world);
        }
    }
}

impl Replica {
    fn start(world: &Arc<World>) -> Self {
        let process = Process::new(world);
        let connection = Connection {
            process: Arc::clone(&process),
        };
        let replica = Self {
            store: Store::new(connection),
            team: team::build(&process),
            process,
        };
        replica.process.spawn(replica.clone().look_after_threads());
        replica
    }

    pub fn thread(&self, id: &str) -> Thread {
        self.team.thread(&self.store, id)
    }

    /// Recovers runs that have lost their process, approvals that have expired, and messages that
    /// have lost their sender.
    async fn look_after_threads(self) {
        let listing = Listing {
            unheld: true,
            ..Listing::default()
        };
        // When each thread was first seen to be idle, at the present length of its log.
        let mut first_seen: BTreeMap<(Name, usize), Instant> = BTreeMap::new();

        loop {
            let mut still_idle = BTreeMap::new();
            for thread in self.store.page(&listing).await.unwrap_or_default() {
                let patience = match thread.summary.status {
                    Some(Status::Running) => GRACE_PERIOD,
                    Some(Status::Suspended) => APPROVAL_TIMEOUT,
                    _ => continue,
                };
                let version = (thread.id, thread.records);
                let since = first_seen.remove(&version).unwrap_or_else(Instant::now);
                if since.elapsed() >= patience {
                    self.recover(&version.0);
                } else {
                    still_idle.insert(version, since);
                }
            }
            first_seen = still_idle;

            let with_messages = self.store.claim_queued_threads(self.team.name()).await;
            for thread in with_messages.unwrap_or_default() {
                self.recover(&thread);
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    fn recover(&self, thread: &str) {
        let world = Arc::clone(&self.process.world);
        let run = self.thread(thread).recover().on_event(move |event| {
            if matches!(event.kind, EventKind::RunResume) && event.child.is_none() {
                world.count(Occurrence::Recovery);
            }
        });
        self.process.serve(run.into_future());
    }
}
