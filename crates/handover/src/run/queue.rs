//! Messages that must wait for their turn.
//!
//! Such a message passes its guardrails and is stored before it waits. Its sender normally runs it
//! when its turn comes. If the sender is gone, or the message waits behind an approval, then
//! whoever next finds the thread free adopts it. A message that is to join may be taken in before
//! that, by the run that holds the thread.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use handover_core::{
    Code, Command, Decider, Error, Event, EventKind, FinishedRun, Machine, NewRun, Outcome, Status,
    ThreadState, WhenBusy,
};

use tokio_util::sync::CancellationToken;

use crate::guardrail::Numbering;
use crate::plumbing::clock::now;
use crate::run::driver::{ThreadLease, run_guardrails};
use crate::run::job::Job;
use crate::run::restorable;
use crate::run::thread::Location;
use crate::run::ticket::{MAX_QUEUED, Ticket, queue_is_full};
use crate::store::StoredMessage;
use crate::team::{Observer, Team};

/// Where a job stands with its thread's queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Queueing {
    /// The job is no message that would wait, or the thread already has its run.
    None,
    /// The job is a message that has not had to wait so far.
    Unstored,
    /// The job is a message that it has stored.
    Stored,
    /// The job is a message that someone else stored.
    Adopted,
}

impl Job {
    /// Waits until no message is ahead of this one. Returns the run that turns it away, if any.
    pub(super) async fn take_turn(
        &mut self,
        location: &Location,
        ticket: &mut Ticket,
    ) -> Result<Option<Box<FinishedRun>>, Error> {
        let has_to_wait = !ticket.is_first() || !self.messages_ahead(location).await?.is_empty();
        if !has_to_wait {
            return Ok(None);
        }
        if let Some(refused) = self.store_message(location).await? {
            return Ok(Some(refused));
        }
        ticket.wait_for_turn().await?;

        // No ticket is ahead now, so no one else is going to answer the messages that still are.
        for stored in self.messages_ahead(location).await? {
            let Some(stored) = location.store.with_files(stored).await? else {
                continue;
            };
            let adopted = Self::adopt(self.team.clone(), location.clone(), stored);
            if leaves_thread_waiting(adopted.perform_boxed().await.transpose()) {
                break;
            }
        }
        Ok(None)
    }

    async fn messages_ahead(&self, location: &Location) -> Result<Vec<StoredMessage>, Error> {
        let Command::Send(new) = &self.command else {
            return Ok(Vec::new());
        };
        if !new.when_busy.waits_in_line() || self.queueing == Queueing::Adopted {
            return Ok(Vec::new());
        }

        let stored = location.store.stored_messages(&location.id).await?;
        let ahead = stored
            .into_iter()
            .take_while(|other| other.new.id != new.id && other.at <= self.created_at);
        Ok(ahead.collect())
    }

    /// Checks the message and stores it, unless that has been done.
    ///
    /// Returns the run that turns the message away, if its guardrails do.
    pub(super) async fn store_message(
        &mut self,
        location: &Location,
    ) -> Result<Option<Box<FinishedRun>>, Error> {
        if self.queueing != Queueing::Unstored {
            return Ok(None);
        }
        self.pin_thread(location).await?;
        let Command::Send(new) = &mut self.command else {
            return Ok(None);
        };

        let thread = location.store.read_state(&location.id).await?;
        let mut machine = Machine::new(self.team.spec(), ThreadState::clone(&thread));
        drop(thread);
        let Some(check) = machine.precheck(new)? else {
            self.queueing = Queueing::None;
            return Ok(None);
        };

        let vault = restorable::load(
            &self.team,
            Some(location),
            machine.thread(),
            Numbering::Random,
        )
        .await?;
        let result = run_guardrails(&self.team, check, vault.as_ref()).await;
        if let Some(refused) = machine.on_precheck(new, result, now())? {
            return Ok(Some(Box::new(refused)));
        }

        if !is_stored_already(location, new).await? {
            restorable::save(vault.as_deref(), location).await?;
            let stored = StoredMessage {
                team: self.team.name().clone(),
                at: self.created_at,
                new: NewRun::clone(new),
                incarnation: self.incarnation,
            };
            location.store.store_message(&location.id, stored).await?;
        }
        self.queueing = Queueing::Stored;
        let run = new.id.clone();
        self.stored_run = Some(run.clone());
        let agent = machine.thread().active().cloned().unwrap_or_default();
        drop(machine);
        // The thread may have been removed while the message was checked.
        self.pin_thread(location).await?;

        let event = Event::new(EventKind::MessageQueued, run, agent, now());
        self.listeners.tell(event);
        Ok(None)
    }

    /// Leaves the message in the store for after a decision, and returns the run that waits for it.
    pub(super) async fn park(
        &mut self,
        location: &Location,
        lease: &ThreadLease,
        thread: &ThreadState,
    ) -> Result<Option<Box<FinishedRun>>, Error> {
        if let Some(refused) = self.store_message(location).await? {
            return Ok(Some(refused));
        }
        let Command::Send(new) = &self.command else {
            return Ok(None);
        };

        match self.queueing {
            Queueing::None | Queueing::Unstored => return Ok(None),
            // Whoever decides must hear of the message, which may say "do not".
            Queueing::Stored => {
                let message = Some(&new.message);
                let notice = self.team.write_notice(&location.id, thread, message, now());
                if notice.is_some() {
                    lease.append(&[], thread, notice).await?;
                }
            }
            Queueing::Adopted => {}
        }

        // The message is no longer this job's to remove.
        self.queueing = Queueing::None;
        Ok(FinishedRun::latest(thread).map(Box::new))
    }

    /// Removes the stored message, if the job's result shows that it is done with.
    pub(super) async fn remove_message_after(
        &self,
        location: &Location,
        result: &Result<Option<Outcome>, Error>,
    ) {
        let error = match result {
            Ok(Some(outcome)) if self.was_held_back(location, outcome).await => {
                outcome.error.as_ref()
            }
            Ok(_) => None,
            Err(error) => Some(error),
        };
        let is_finished = match (self.queueing, error) {
            (Queueing::None | Queueing::Unstored, _) => false,
            (Queueing::Stored | Queueing::Adopted, None) => true,
            // The sender is told of a refusal, and was told that the message is safe in an outage,
            // whether that is the store's or a guardrail's.
            (Queueing::Stored, Some(error)) => !matches!(
                error.code(),
                Code::Store | Code::LeaseLost | Code::Guardrail
            ),
            // No one would learn that the message is gone. But one for a thread that another user
            // got first can never be answered, and is not that user's to read.
            (Queueing::Adopted, Some(error)) => {
                matches!(error.code(), Code::UnknownThread | Code::Forbidden)
            }
        };
        if is_finished && let Some(run) = &self.stored_run {
            // If this fails, whoever next reads the queue sees that the log has the message.
            let _ = location.store.remove_message(run).await;
        }
    }

    /// Returns whether a run failed for want of a verdict, before it had taken the message in.
    async fn was_held_back(&self, location: &Location, outcome: &Outcome) -> bool {
        let error = outcome.error.as_ref();
        let lacks_verdict = error.is_some_and(|error| error.code() == Code::Guardrail);
        if !lacks_verdict {
            return false;
        }
        let Command::Send(new) = &self.command else {
            return false;
        };
        let thread = location.store.read_state(&location.id).await;
        !thread.is_ok_and(|thread| new.is_in(&thread))
    }

    fn adopt(team: Team, location: Location, stored: StoredMessage) -> Self {
        let mut new = stored.new;
        let was_sent_to_interrupt = new.when_busy == WhenBusy::Interrupt;
        if was_sent_to_interrupt {
            // The run that the message was meant to interrupt is long gone.
            new.when_busy = WhenBusy::Queue;
        }

        let run = new.id.clone();
        let mut job = Self::new(team, Some(location), Command::Send(Box::new(new)));
        job.stored_run = Some(run);
        job.queueing = Queueing::Adopted;
        job.was_sent_to_interrupt = was_sent_to_interrupt;
        job.incarnation = stored.incarnation;
        job
    }

    /// Returns what must follow this job, if its command may free the thread for queued messages.
    pub(super) fn backlog(&self) -> Option<Backlog> {
        let observers = match &self.command {
            // The sender of one message must not be sent the answer to another.
            Command::Send(new)
                if new.when_busy == WhenBusy::Interrupt || new.replaces.is_some() =>
            {
                Vec::new()
            }
            Command::Send(_) | Command::Reply { .. } | Command::Settle { .. } => return None,
            _ => self.listeners.observers.clone(),
        };
        if self.queueing == Queueing::Adopted {
            return None;
        }
        Some(Backlog {
            team: self.team.clone(),
            location: self.location.clone()?,
            observers,
            ignores_deltas: self.listeners.ignores_deltas,
            cancel: self.cancel.clone(),
        })
    }
}

/// The messages that may be waiting on a thread, for a command to answer once it is done.
pub(super) struct Backlog {
    team: Team,
    location: Location,
    observers: Vec<Observer>,
    ignores_deltas: bool,
    cancel: Option<CancellationToken>,
}

impl Backlog {
    /// Answers the messages in turn, unless the command's `result` shows that the thread is not free.
    ///
    /// The future is boxed because it is recursive: each message is a job too.
    pub fn answer_after<T>(self, result: &Result<T, Error>) -> BoxFuture<'static, ()> {
        let is_free = match result {
            Ok(_) => true,
            // A thread is unknown if its first run died before it had stored anything.
            Err(error) => error.outcome().is_some() || error.code() == Code::UnknownThread,
        };
        async move {
            if is_free && let Err(error) = self.answer().await {
                // The messages stay in the store, for the next command or a server to find.
                tracing::warn!(code = %error.code(), "queued messages could not be answered");
            }
        }
        .boxed()
    }

    async fn answer(&self) -> Result<(), Error> {
        let Location { store, id, .. } = &self.location;
        let messages = store.stored_messages(id).await?;
        if messages.is_empty() {
            return Ok(());
        }

        // A run that waits to be recovered goes first. A sender who still waits answers the rest.
        let thread = store.read_state(id).await?;
        let is_running = thread.status() == Some(Status::Running);
        let is_open = is_running || thread.waits_for() == Some(Decider::Operator);
        drop(thread);
        let ticket = Ticket::join(&self.location, WhenBusy::Queue).await?;
        let mut result = Ok(());
        if !is_open && ticket.is_first() {
            result = self.answer_in_turn(messages).await;
        }
        ticket.leave().await;
        result
    }

    async fn answer_in_turn(&self, messages: Vec<StoredMessage>) -> Result<(), Error> {
        for stored in messages {
            let Some(stored) = self.location.store.with_files(stored).await? else {
                continue;
            };
            let mut job = Job::adopt(self.team.clone(), self.location.clone(), stored);
            job.listeners.observers = self.observers.clone();
            job.listeners.ignores_deltas = self.ignores_deltas;
            job.cancel = self.cancel.clone();

            let is_cancelled = self
                .cancel
                .as_ref()
                .is_some_and(|token| token.is_cancelled());
            if is_cancelled || leaves_thread_waiting(Some(job.run().await)) {
                break;
            }
        }
        Ok(())
    }
}

/// Returns whether the next message could not start either, after one that had this result.
fn leaves_thread_waiting(result: Option<Result<Outcome, Error>>) -> bool {
    match result {
        Some(Ok(outcome)) => outcome.waits_for() == Some(Decider::Operator),
        Some(Err(error)) => error.outcome().is_none() && error.is_retryable(),
        None => false,
    }
}

/// Returns whether a copy of the message waits under the same key, and then takes that copy's id.
async fn is_stored_already(location: &Location, new: &mut NewRun) -> Result<bool, Error> {
    let stored = location.store.stored_messages(&location.id).await?;
    let mut waiting = stored.iter().map(|stored| &stored.new);

    let Some(copy) = waiting.find(|other| other.key.is_some() && other.key == new.key) else {
        // An interrupting message goes ahead of the queue, however long that is.
        if stored.len() >= MAX_QUEUED && new.when_busy.waits_in_line() {
            return Err(queue_is_full());
        }
        return Ok(false);
    };
    if copy.message != new.message || copy.context != new.context {
        return Err(new.key_reused());
    }
    new.stand_for(copy);
    Ok(true)
}
