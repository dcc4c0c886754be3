//! Gets a stored thread for a command: at once, after a wait, or by interrupting its holder.

use std::time::Duration;

use handover_core::{Command, Contention, Error, FinishedRun, ThreadState, Timestamp, WhenBusy};
use tokio_util::sync::CancellationToken;

use crate::run::driver::ThreadLease;
use crate::run::job::Job;
use crate::run::queue::Queueing;
use crate::run::thread::Location;
use crate::run::ticket::{Ticket, give_up};
use crate::store::{Acquired, Lease, unknown_thread};

/// How often a command that waits for another process looks again.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// What comes of asking for a thread.
pub(super) enum Claim {
    /// The command has the thread, whose state this is.
    Granted(Box<ThreadLease>, Box<ThreadState>),
    /// The command needs no lease, because this run answers it.
    Answered(Box<FinishedRun>),
}

impl Job {
    /// Gets the thread, waiting for it or interrupting as the command asks.
    ///
    /// The store cancels `cancel` if another process later asks this one to stop.
    pub(super) async fn claim(
        &mut self,
        location: &Location,
        cancel: &CancellationToken,
    ) -> Result<Claim, Error> {
        let mut ticket = self.join_queue(location).await?;
        let claim = self.claim_in_turn(location, &mut ticket, cancel).await;
        give_up(&mut ticket).await;
        claim
    }

    async fn claim_in_turn(
        &mut self,
        location: &Location,
        ticket: &mut Option<Ticket>,
        cancel: &CancellationToken,
    ) -> Result<Claim, Error> {
        if let Some(ticket) = ticket {
            let taking_turn = Box::pin(self.take_turn(location, ticket));
            if let Some(refused) = unless_cancelled(cancel, taking_turn).await?? {
                return Ok(Claim::Answered(refused));
            }
        }

        let mut waiter = Waiter::default();
        loop {
            let holder = match location.store.acquire(&location.id).await? {
                Acquired::Granted(lease) => {
                    Box::pin(self.check_lease(location, &lease)).await?;
                    return self.load(location, lease, ticket, cancel).await;
                }
                Acquired::Held { expires, len } => Holder {
                    expires,
                    records: len,
                },
            };

            if self.incarnation.is_none() {
                Box::pin(self.pin_thread(location)).await?;
            }

            // A message is checked and stored before it waits for a run or interrupts one.
            let storing = Box::pin(self.store_message(location));
            if let Some(refused) = unless_cancelled(cancel, storing).await?? {
                return Ok(Claim::Answered(refused));
            }
            // The check may have outlasted the ticket, and another copy may now be starting the run.
            if let Some(ticket) = ticket
                && ticket.is_urgent()
                && !ticket.is_still_first().await?
            {
                unless_cancelled(cancel, ticket.wait_for_turn()).await??;
                continue;
            }
            if let Some(finished) = waiter.contend(location, self, holder).await? {
                return Ok(Claim::Answered(finished));
            }

            if self.queueing == Queueing::None || waiter.has_own_run() {
                // A message that only waits for its own run must not hold up those behind it.
                give_up(ticket).await;
            }

            unless_cancelled(cancel, tokio::time::sleep(POLL_INTERVAL)).await?;
            if let Some(ticket) = ticket {
                ticket.renew().await?;
                unless_cancelled(cancel, ticket.wait_for_turn()).await??;
            }
        }
    }

    /// Gives a message a place in its thread's queue, if it is one that waits.
    async fn join_queue(&mut self, location: &Location) -> Result<Option<Ticket>, Error> {
        let Command::Send(new) = &self.command else {
            return Ok(None);
        };
        // A message that will be refused must not wait, or interrupt anything.
        new.validate()?;
        if self.was_sent_to_interrupt {
            return Ticket::join(location, WhenBusy::Interrupt).await.map(Some);
        }
        if new.when_busy == WhenBusy::Reject || self.queueing == Queueing::Adopted {
            return Ok(None);
        }

        let ticket = Ticket::join(location, new.when_busy).await?;
        self.queueing = Queueing::Unstored;
        Ok(Some(ticket))
    }

    /// Reads the thread's state, or gives the lease up if that fails.
    async fn load(
        &self,
        location: &Location,
        lease: Lease,
        ticket: &mut Option<Ticket>,
        cancel: &CancellationToken,
    ) -> Result<Claim, Error> {
        // Only a message makes a new thread.
        let is_unknown = lease.len == 0 && !matches!(self.command, Command::Send(_));
        let team = self.team.name().clone();
        let lease = ThreadLease::new(location.clone(), lease, team, cancel.clone());

        // Until the log has this message, another copy of it would interrupt its very own run.
        let may_have_copies = self.was_sent_to_interrupt
            || matches!(&self.command, Command::Send(new) if new.key.is_some());
        if may_have_copies && let Some(urgent) = ticket.take_if(|ticket| ticket.is_urgent()) {
            lease.keep_until_first_append(urgent);
        }
        give_up(ticket).await;

        let loaded = if is_unknown {
            Err(unknown_thread(&location.id))
        } else {
            let announced = self.announce_user(location, lease.granted()).await;
            match announced {
                Ok(()) => lease.load().await,
                Err(error) => Err(error),
            }
        };
        match loaded {
            Ok(state) => Ok(Claim::Granted(Box::new(lease), Box::new(state))),
            Err(error) => {
                lease.release(None).await;
                Err(error)
            }
        }
    }
}

/// Waits for something, unless the run is cancelled first. Then the thread counts as busy.
async fn unless_cancelled<T>(
    cancel: &CancellationToken,
    wait: impl Future<Output = T>,
) -> Result<T, Error> {
    let finished = cancel.run_until_cancelled(wait).await;
    finished.ok_or_else(Command::busy)
}

/// What the store says of the process that holds a thread.
struct Holder {
    /// When its lease runs out, unless it is renewed.
    expires: Timestamp,
    records: usize,
}

/// What a command remembers while it waits for another process.
#[derive(Default)]
struct Waiter {
    /// What the command last decided, and how long the log was. It holds until the log grows.
    decided: Option<(usize, Contention)>,
    /// The first expiry that was seen. A later one shows that the holder is alive.
    first_expiry: Option<Timestamp>,
}

impl Waiter {
    /// Returns whether the command is a message that a run has taken in.
    fn has_own_run(&self) -> bool {
        matches!(self.decided, Some((_, Contention::WaitForOwnRun)))
    }

    /// Does what the command does about a holder. Returns the run that has done its work, if any.
    async fn contend(
        &mut self,
        location: &Location,
        job: &mut Job,
        holder: Holder,
    ) -> Result<Option<Box<FinishedRun>>, Error> {
        let contention = match self.decided.take() {
            Some((records, contention)) if records == holder.records => contention,
            _ => {
                let thread = location.store.read_state(&location.id).await?;
                job.command.contend(&thread, job.terms.as_deref())?
            }
        };

        match contention {
            Contention::Done(finished) => return Ok(Some(finished)),
            Contention::Interrupt => location.store.request_cancel(&location.id).await?,
            Contention::WaitIfDead => {
                let first_expiry = *self.first_expiry.get_or_insert(holder.expires);
                if holder.expires != first_expiry {
                    return Err(Command::busy());
                }
            }
            Contention::Wait | Contention::WaitForOwnRun => {}
        }
        self.decided = Some((holder.records, contention));
        Ok(None)
    }
}
