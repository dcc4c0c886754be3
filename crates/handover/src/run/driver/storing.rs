//! Stores a machine's records, and decides what to do when the store fails.

use std::time::Duration;

use handover_core::{Code, Error, Event, EventKind, Record};

use crate::plumbing::backoff::Backoff;
use crate::plumbing::clock::now;
use crate::run::driver::{Driver, Storage, ThreadLease};
use crate::run::restorable;

/// The pauses between tries. They stay short, because the lease has run out by the time that the
/// store is back, and another process would soon take the run over.
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_millis(500));

impl Driver<'_> {
    pub(super) async fn store_records(&mut self, is_last: bool) -> Result<(), Error> {
        let records = self.machine.take_records();
        if records.is_empty() {
            return Ok(());
        }

        match &mut self.storage {
            Storage::Memory(log) => log.extend(records),
            Storage::Parent(parent) => parent.store(records).await,
            Storage::Store(lease) => {
                let lease = *lease;
                self.append_patiently(lease, &records, is_last).await?;
                self.stored_run = self.machine.run_id().cloned();
            }
        }
        Ok(())
    }

    /// Appends records, and waits for as long as it takes if a tool's result would be lost otherwise.
    ///
    /// Anything else can be worked out again when the run is resumed.
    async fn append_patiently(
        &self,
        lease: &ThreadLease,
        records: &[Record],
        is_last: bool,
    ) -> Result<(), Error> {
        let mut failures = 0;
        loop {
            let result = match failures {
                0 => self.append(lease, records, is_last).await,
                _ => Box::pin(self.append_again(lease, records, is_last)).await,
            };
            let Err(error) = result else {
                return Ok(());
            };
            let has_result = records.iter().any(|record| record.entry.holds_a_result());
            let is_worth_waiting = has_result || self.calls.is_running();
            let has_caller_left = self
                .cancel
                .by_caller
                .is_some_and(|token| token.is_cancelled());
            if error.code() != Code::Store || !is_worth_waiting || has_caller_left {
                return Err(error);
            }

            if failures == 0 {
                self.report_waiting(error);
            }
            failures += 1;
            tokio::time::sleep(BACKOFF.pause_after(failures)).await;
        }
    }

    /// Appends records unless an earlier try stored them, and only its answer was lost.
    async fn append_again(
        &self,
        lease: &ThreadLease,
        records: &[Record],
        is_last: bool,
    ) -> Result<(), Error> {
        let Err(error) = self.append(lease, records, is_last).await else {
            return Ok(());
        };
        // The store refuses records that it already has as it refuses those of a lost lease.
        let thread = self.machine.thread();
        if error.code() == Code::LeaseLost && lease.has_stored(records, thread).await? {
            return Ok(());
        }
        Err(error)
    }

    async fn append(
        &self,
        lease: &ThreadLease,
        records: &[Record],
        is_last: bool,
    ) -> Result<(), Error> {
        if let Some(vault) = &self.scope.vault
            && !vault.new_values().is_empty()
        {
            // A memo needs no lease, but none may be written for a thread that has been removed.
            lease.fence.renew().await?;
            restorable::save(Some(vault), &lease.location).await?;
        }

        let thread = self.machine.thread();
        let notice = self.team.notice(&lease.location.id, thread, records);
        if is_last {
            lease.append_last(records, thread, notice).await
        } else {
            lease.append(records, thread, notice).await
        }
    }

    fn report_waiting(&self, error: Error) {
        let Some(listeners) = self.listeners else {
            return;
        };
        let run = self.machine.run_id().cloned().unwrap_or_default();
        let agent = self.machine.thread().active().cloned().unwrap_or_default();
        listeners.tell(Event::new(
            EventKind::StoreWaiting { error },
            run,
            agent,
            now(),
        ));
    }

    /// Makes an error say that it is no refusal, if it cut short a run that had begun.
    pub fn name_the_run(&self, error: Error) -> Error {
        match &self.stored_run {
            Some(run) if error.outcome().is_none() => error
                .within(format_args!(
                    "the run `{run}` has begun, and can be resumed"
                ))
                .with_run(run.clone()),
            _ => error,
        }
    }
}
