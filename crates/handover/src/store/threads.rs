//! Listing, reading, importing and deleting stored threads.

use handover_core::{Code, Command, Error, Name, Record, Status, ThreadState};

use super::Store;
use super::attachments::check_loaded;
use super::backend::Batch;
use super::lease::{Acquired, Lease};
use super::listing::{Listing, ThreadInfo};
use super::snapshot::{Prompt, Snapshot};
use super::summary::Summary;
use crate::plumbing::terminal::printable;

/// The most bytes in a thread's id.
const MAX_ID_BYTES: usize = 256;

/// The records of a log from some index to its end.
pub(crate) struct LogTail {
    pub records: Vec<Record>,
    /// The size of the records as they are stored.
    pub bytes: usize,
}

impl Store {
    /// Returns the threads with this status, or all threads, with the latest changed first.
    pub async fn list(&self, status: Option<Status>) -> Result<Vec<ThreadInfo>, Error> {
        let listing = Listing {
            status,
            ..Listing::default()
        };
        self.page(&listing).await
    }

    /// Returns the threads that a listing asks for, in its order.
    pub async fn page(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, Error> {
        // No thread can match, and a database may refuse such text.
        if listing.has_control_character() {
            return Ok(Vec::new());
        }
        if listing.needs_index() {
            return self.search(listing).await;
        }
        self.note_health(self.inner.backend.list(listing).await)
    }

    /// Returns a thread's whole log, with the contents of all its attachments.
    pub async fn log(&self, thread: &str) -> Result<Vec<Record>, Error> {
        let mut log = Vec::new();
        for record in self.stored_log(thread).await? {
            log.push(self.load_record(thread, record).await?);
        }
        Ok(log)
    }

    /// Returns a thread as it stands now.
    ///
    /// Of a thread that was read lately, only the new records are read.
    pub async fn snapshot(&self, thread: &str) -> Result<Snapshot, Error> {
        let snapshot = self.read_snapshot(thread).await?;
        if snapshot.state().is_empty() {
            return Err(unknown_thread(thread));
        }
        Ok(snapshot)
    }

    /// Returns what a model was sent, given the [`seq`](crate::Event::seq) of the `model.request`
    /// event.
    pub async fn prompt(&self, thread: &str, seq: usize) -> Result<Prompt, Error> {
        let log = self.stored_log(thread).await?;
        let up_to_request = log.get(..seq).unwrap_or_default();
        Prompt::from_log(up_to_request)
    }

    /// Creates a new thread from a log, such as one from [`parse_import`](super::parse_import).
    pub async fn import(&self, thread: &str, log: &[Record]) -> Result<(), Error> {
        check_loaded(log)?;
        let state = ThreadState::fold(log)?;
        // No team has the empty name, so none resumes the thread unasked.
        let summary = Summary::of(&state, Some(Name::default()));
        let mut words = None;
        let mut tallies = Vec::new();
        if let Some(mut collector) = self.word_collector(0) {
            collector.add(log);
            words = Some(Box::new(collector.finish(thread, &state)));
            tallies = state.tallies(thread, 0);
        }
        drop(state);

        let lease = self.acquire_or_busy(thread).await?;
        if lease.len > 0 {
            self.release(&lease).await;
            return Err(thread_exists(thread));
        }

        let batch = Batch {
            summary,
            words,
            tallies,
            sync: true,
            ..self.encode(log)
        };
        let appended = self.append(&lease, batch).await;
        self.release(&lease).await;
        appended?;
        Ok(())
    }

    /// Removes a thread for good. This fails with [`Code::Busy`] while a run holds the thread.
    pub async fn delete(&self, thread: &str) -> Result<(), Error> {
        let lease = self.acquire_or_busy(thread).await?;
        self.delete_leased(&lease).await?;
        if lease.len == 0 {
            return Err(unknown_thread(thread));
        }
        Ok(())
    }

    /// Returns a thread's whole log, which only refers to its large attachments.
    async fn stored_log(&self, thread: &str) -> Result<Vec<Record>, Error> {
        let log = self.read_log(thread, 0).await?;
        if log.records.is_empty() {
            return Err(unknown_thread(thread));
        }
        Ok(log.records)
    }

    /// Reads and decodes a thread's records from the index `from` on.
    pub(crate) async fn read_log(&self, thread: &str, from: usize) -> Result<LogTail, Error> {
        check_id(thread)?;
        let lines = self.inner.backend.read(thread, from).await?;

        let mut records = Vec::with_capacity(lines.len());
        let mut bytes = 0;
        for line in lines {
            records.push(decode_record(thread, &line)?);
            bytes += line.len();
        }
        Ok(LogTail { records, bytes })
    }

    async fn acquire_or_busy(&self, thread: &str) -> Result<Lease, Error> {
        match self.acquire(thread).await? {
            Acquired::Granted(lease) => Ok(lease),
            Acquired::Held { .. } => Err(Command::busy()),
        }
    }
}

/// Decodes a stored record, with an error that names its thread.
pub(super) fn decode_record(thread: &str, line: &str) -> Result<Record, Error> {
    Record::decode(line).map_err(|error| error.within(format_args!("`{thread}`")))
}

/// Checks that a text can be a thread's id.
pub(crate) fn check_id(thread: &str) -> Result<(), Error> {
    // No URL can name a thread whose id is dots.
    let fits_in_url = !matches!(thread.trim(), "" | "." | "..");
    let is_printable = !thread.contains(char::is_control) && printable(thread) == thread;
    if fits_in_url && is_printable && thread.len() <= MAX_ID_BYTES {
        return Ok(());
    }

    let message = "the thread's id is not valid";
    let hint = format!(
        "use 1 to {MAX_ID_BYTES} bytes, with no control characters, and not only spaces or dots"
    );
    Err(Error::new(Code::InvalidInput, message, hint))
}

/// Creates the error for a thread that has no records.
pub(crate) fn unknown_thread(thread: &str) -> Error {
    Error::new(
        Code::UnknownThread,
        format!("there is no thread `{thread}`"),
        "list the threads, and check which store you use",
    )
}

fn thread_exists(thread: &str) -> Error {
    Error::new(
        Code::WrongState,
        format!("the thread `{thread}` already exists"),
        "use another id, or delete it",
    )
}
