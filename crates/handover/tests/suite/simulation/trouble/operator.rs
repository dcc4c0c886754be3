//! The person on duty, who acts on a page that may be out of date by the time of the click.

use std::collections::BTreeMap;
use std::sync::Arc;

use handover::store::Snapshot;
use handover::{Decider, IncidentKind, Pending, Status};
use serde_json::json;
use tokio::task::AbortHandle;
use tokio::time::sleep;

use super::THREADS;
use super::replicas::{Replica, Replicas};
use super::tally::Occurrence;
use super::team::{Arguments, STAFF, case_of};
use super::world::World;

/// Looks at one thread after another, without end.
pub async fn work(world: &Arc<World>, replicas: &Replicas) {
    // A second click on "hand back" could arrive late, and end a run that began after the first.
    let mut hand_backs: BTreeMap<&str, AbortHandle> = BTreeMap::new();

    loop {
        sleep(world.draw_millis(0..1_000)).await;
        let id = world.pick(&THREADS);
        let Ok(page) = world.reliable_store().snapshot(id).await else {
            continue;
        };

        let desk = Desk {
            world,
            replica: replicas.any(),
            id,
        };
        if page.status() != Some(Status::WithHuman) {
            desk.attend_to(&page);
        } else if hand_backs.get(id).is_none_or(AbortHandle::is_finished) {
            hand_backs.insert(id, desk.hand_back());
        }
    }
}

/// A `Desk` sends the operator's commands on one thread, and does not wait for their answers.
struct Desk<'a> {
    world: &'a World,
    replica: Replica,
    id: &'a str,
}

impl Desk<'_> {
    fn attend_to(&self, page: &Snapshot) {
        match page.status() {
            _ if self.world.one_in(50) => self.take_over(),
            Some(Status::Suspended) => {
                for call in page.outcome().unwrap().pending {
                    if call.decider == Decider::Operator {
                        self.decide(&call);
                    }
                }
            }
            _ if self.world.one_in(10) => self.settle_an_unknown_outcome(page),
            _ => {}
        }
    }

    fn decide(&self, call: &Pending) {
        let thread = self.replica.thread(self.id);
        if self.world.one_in(3) {
            self.send(thread.deny().call(&call.id));
            return;
        }

        let charge = match call.arguments.read() {
            Ok(Arguments { charge }) => charge,
            Err(_) => case_of(self.id),
        };
        // Only someone who was warned has agreed to a second payment.
        if call.reason.contains("already") {
            let approvals = &mut self.world.facts().warned_approvals;
            let of_charge = approvals.entry(charge.clone()).or_default();
            of_charge.insert(call.id.clone());
        }

        let mut approval = thread.approve().call(&call.id);
        if call.tool == "refund" && self.world.one_in(5) {
            approval = approval.arguments(&json!({"charge": charge, "cents": 100}));
        }
        self.send(approval);
        if self.world.one_in(4) {
            // This is a double click.
            self.send(thread.approve().call(&call.id));
        }
    }

    fn take_over(&self) {
        let thread = self.replica.thread(self.id);
        self.send(async move { thread.reassign(STAFF).await });
    }

    fn hand_back(&self) -> AbortHandle {
        let thread = self.replica.thread(self.id);
        if self.world.one_in(2) {
            self.send(async move { thread.reassign("billing").await })
        } else {
            self.send(async move { thread.reply_then("Done.", None, Some("triage")).await })
        }
    }

    /// Other incidents are left open, so that they are still there to be checked at the end.
    fn settle_an_unknown_outcome(&self, page: &Snapshot) {
        let mut incidents = page.incidents().into_iter();
        let unknown =
            incidents.find(|open| matches!(open.kind, IncidentKind::UnknownOutcome { .. }));
        if let Some(incident) = unknown {
            self.world.count(Occurrence::Settlement);
            let thread = self.replica.thread(self.id);
            self.send(async move { thread.settle(&[&incident.id], None, None).await });
        }
    }

    fn send<Command>(&self, command: Command) -> AbortHandle
    where
        Command: IntoFuture<IntoFuture: Send + 'static, Output: Send + 'static>,
    {
        let task = self.replica.process.serve(command.into_future());
        task.abort_handle()
    }
}
