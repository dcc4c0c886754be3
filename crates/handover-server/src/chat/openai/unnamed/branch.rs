//! Begins a thread as a copy of the part of another that a request repeats.
//!
//! The copy has what the client's history lacks: the active agent, what each agent may see, and the
//! results of tools. Its messages need not pass the guardrails again.

use handover::log::Entry;
use handover::{Code, Decider, Error, Name, Record, Store, Thread};

use super::versions::Versions;
use crate::chat::runs::ThreadRuns;

/// Where a copy of a log ends.
enum Cut<'a> {
    /// It ends before the message with this idempotency key.
    Before(&'a Name),
    /// It ends with the run that has this idempotency key.
    After(&'a Name),
    /// It is the whole log.
    End,
}

/// Copies a request's history into its new thread. Returns whether any thread had that history.
pub(super) async fn copy_history(
    store: &Store,
    versions: &Versions,
    new_thread: &Thread,
    new_message: &str,
) -> Result<bool, Error> {
    let mut sources = Vec::new();
    for sibling in &versions.siblings {
        sources.push((&sibling.version, Cut::Before(&sibling.version.key)));
    }
    for parent in &versions.parents {
        sources.push((&parent.version, Cut::After(&parent.version.key)));
    }

    for (version, mut cut) in sources {
        let runs = ThreadRuns::read_with_queue(store, &version.thread).await?;
        if runs.with_key(&version.key).is_none() {
            if !runs.is_queued(&version.key) {
                continue;
            }
            cut = Cut::End;
        }
        let has_copied = copy(store, &version.thread, &cut, new_thread, new_message).await?;

        // A value that only another version had must get its old placeholder, or else a call with
        // it would not count as equal.
        for other in versions.candidates() {
            if other.thread != version.thread {
                new_thread
                    .copy_masked_values(&other.thread, &[], new_message)
                    .await?;
            }
        }
        return Ok(has_copied);
    }
    Ok(false)
}

/// Copies a log up to a cut. Returns whether there was anything to copy.
async fn copy(
    store: &Store,
    from: &str,
    cut: &Cut<'_>,
    to: &Thread,
    new_message: &str,
) -> Result<bool, Error> {
    let mut log = match store.log(from).await {
        Ok(log) => log,
        Err(error) if error.code() == Code::UnknownThread => return Ok(false),
        Err(error) => return Err(error),
    };
    let has_owner = log.iter().any(names_owner);
    log.truncate(length_until(&log, cut).unwrap_or(0));

    // Only a client's own history comes before the first run, and a copy of that would be no one's.
    if has_owner && !log.iter().any(names_owner) {
        log.clear();
    }

    to.copy_masked_values(from, &log, new_message).await?;
    if log.is_empty() {
        return Ok(false);
    }
    match store.import(to.id(), &log).await {
        Ok(()) => {}
        // An earlier try of the same request has made the copy.
        Err(error) if matches!(error.code(), Code::WrongState | Code::Busy) => {
            return withdraw_question(store, to).await.map(|()| true);
        }
        Err(error) => return Err(error),
    }
    withdraw_question(store, to).await?;

    // Operators have these incidents on the original.
    let note = format!("This thread is a copy of `{from}`, which has the incident.");
    match to.settle(&[], None, Some(&note)).await {
        Err(error) if error.code() != Code::NotPending => Err(error),
        _ => Ok(true),
    }
}

fn names_owner(record: &Record) -> bool {
    matches!(&record.entry, Entry::RunStarted(start) if start.user.is_some())
}

/// Ends a run that waits for the user in a copy. Only the original can confirm its calls.
async fn withdraw_question(store: &Store, copy: &Thread) -> Result<(), Error> {
    let waits_for = match store.snapshot(copy.id()).await {
        Ok(snapshot) => snapshot.waits_for(),
        Err(error) if error.code() == Code::UnknownThread => None,
        Err(error) => return Err(error),
    };
    if waits_for == Some(Decider::User) {
        copy.cancel().await?;
    }
    Ok(())
}

/// Returns how many records come before a cut, if the log has that place.
fn length_until(log: &[Record], cut: &Cut<'_>) -> Option<usize> {
    let start_of = |key: &Name| {
        log.iter().position(|record| match &record.entry {
            Entry::RunStarted(start) => start.key.as_ref() == Some(key),
            Entry::Joined(joined) => joined.key.as_ref() == Some(key),
            _ => false,
        })
    };
    // Messages that are brought along with a run are logged just before it.
    let is_of_next_run =
        |record: &Record| matches!(record.entry, Entry::RunStarted(_) | Entry::Imported { .. });

    match cut {
        Cut::Before(key) => {
            // A word that confirms a call has its run go on first.
            let start = start_of(key)?;
            match log[..start].last().map(|record| &record.entry) {
                Some(Entry::RunResumed { .. }) => Some(start - 1),
                _ => Some(start),
            }
        }
        Cut::After(key) => {
            let second = start_of(key)? + 1;
            let rest = &log[second..];
            Some(second + rest.iter().position(is_of_next_run).unwrap_or(rest.len()))
        }
        Cut::End => Some(log.len()),
    }
}
