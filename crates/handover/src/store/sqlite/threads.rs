//! The SQL for leases and logs, on the tables `threads` and `records`.
//!
//! Each function runs inside a transaction, so what it has read cannot change before it writes.

use std::time::Duration;

use handover_core::{Name, Tally};
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::error::Failure;
use super::{attachments, memos, notices, now_millis, queue, tallies, words};
use crate::plumbing::id::random;
use crate::store::backend::{Batch, Head};
use crate::store::lease::{Acquired, Lease, Signal};
use crate::store::search::Unindexed;
use crate::store::sql::{SummaryColumns, millis, missing_records};
use crate::store::sql_search::WordRows;

/// A record's position has the record's index in this many low bits, and its thread's key above.
pub(super) const INDEX_BITS: u32 = 32;
pub(super) const MAX_INDEX: i64 = (1 << INDEX_BITS) - 1;

pub(super) fn acquire(
    db: &Connection,
    thread: &Name,
    lease_time: Duration,
) -> Result<Acquired, Failure> {
    let now = now_millis();
    let term = millis(lease_time);

    let Some(row) = ThreadRow::find(db, thread)? else {
        let lease = insert_leased(db, thread, now, term)?;
        return Ok(Acquired::Granted(lease));
    };
    if let Some(mut expires) = row.expires
        && expires > now
    {
        // The clock was set back. A holder that is alive renews its lease within the term.
        if expires > now + row.term {
            expires = now + row.term;
            row.set_expiry(db, Some(expires))?;
        }
        return Ok(Acquired::Held {
            expires: expires.cast_unsigned(),
            len: row.len as usize,
        });
    }

    let mut update = db.prepare_cached(
        "UPDATE threads SET epoch = epoch + 1, expires = ?, term = ?, cancel = 0 WHERE key = ?",
    )?;
    update.execute([now + term, term, row.key])?;
    Ok(Acquired::Granted(Lease {
        thread: thread.clone(),
        incarnation: row.incarnation,
        epoch: row.epoch + 1,
        len: row.len as usize,
    }))
}

/// Adds the row of a new thread, and returns the first lease on it.
fn insert_leased(db: &Connection, thread: &Name, now: i64, term: i64) -> rusqlite::Result<Lease> {
    let incarnation = random().cast_signed();
    let sql = "INSERT INTO threads (id, incarnation, expires, term) VALUES (?, ?, ?, ?)";
    let mut insert = db.prepare_cached(sql)?;
    insert.execute(params![thread.as_str(), incarnation, now + term, term])?;

    Ok(Lease {
        thread: thread.clone(),
        incarnation,
        epoch: 0,
        len: 0,
    })
}

pub(super) fn renew(
    db: &Connection,
    lease: &Lease,
    lease_time: Duration,
) -> Result<Signal, Failure> {
    let row = ThreadRow::leased(db, lease)?;
    row.set_expiry(db, Some(now_millis() + millis(lease_time)))?;
    Ok(Signal::from_cancel_flag(row.is_cancel_requested))
}

pub(super) fn append(
    db: &Connection,
    lease: &Lease,
    batch: &Batch,
    words: &WordRows,
    lease_time: Duration,
) -> Result<Signal, Failure> {
    let row = ThreadRow::leased(db, lease)?;
    if row.len != batch.at as i64 {
        return Err(lease.lost().into());
    }

    let mut insert = db.prepare_cached("INSERT INTO records (position, body) VALUES (?, ?)")?;
    for (index, record) in (row.len..).zip(&batch.records) {
        insert.execute(params![row.position(index), record])?;
    }
    for attachment in &batch.attachments {
        attachments::insert(db, row.key, attachment)?;
    }

    words::insert(db, row.key, words)?;
    tallies::put(db, row.key, &batch.tallies)?;

    let now = now_millis();
    let team = batch.summary.team.as_deref();
    if let Some(body) = &batch.notice {
        notices::insert(db, row.key, team, body, now)?;
    }

    let len = row.len + batch.records.len() as i64;
    let summary = SummaryColumns::of(&batch.summary);
    let expires = if batch.release {
        None
    } else {
        Some(now + millis(lease_time))
    };
    let mut update = db.prepare_cached(
        "UPDATE threads
         SET len = ?2, updated = iif(len = ?2, updated, ?3), expires = ?4,
             indexed_len = iif(indexed_len >= ?5, ?2, indexed_len),
             status = ?6, agent = ?7, team = ?8, incidents = ?9, owner = ?10, waits_for = ?11,
             waiting_since = ?12, holder = ?13, preview = ?14
         WHERE key = ?1",
    )?;
    update.execute(params![
        row.key,
        len,
        now,
        expires,
        words.from,
        summary.status,
        summary.agent,
        summary.team,
        summary.incidents,
        summary.owner,
        summary.waits_for,
        summary.waiting_since,
        summary.holder,
        summary.preview,
    ])?;

    Ok(Signal::from_cancel_flag(row.is_cancel_requested))
}

pub(super) fn index(
    db: &Connection,
    seen: &Unindexed,
    summary: Option<&SummaryColumns>,
    words: &WordRows,
    tallies: &[Tally],
) -> Result<(), Failure> {
    let mut update = db.prepare_cached(
        "UPDATE threads SET indexed_len = len
         WHERE id = ? AND incarnation = ? AND len = ? AND indexed_len = ? RETURNING key",
    )?;
    let values = params![
        seen.thread.as_str(),
        seen.head.incarnation,
        seen.head.len as i64,
        seen.indexed as i64,
    ];
    let Some(key) = update.query_row(values, |row| row.get(0)).optional()? else {
        return Ok(());
    };
    words::insert(db, key, words)?;
    tallies::put(db, key, tallies)?;

    if let Some(summary) = summary {
        let mut update = db.prepare_cached(
            "UPDATE threads
             SET status = ?, agent = ?, incidents = ?, owner = ?, waits_for = ?,
                 waiting_since = ?, holder = ?, preview = ?
             WHERE key = ?",
        )?;
        update.execute(params![
            summary.status,
            summary.agent,
            summary.incidents,
            summary.owner,
            summary.waits_for,
            summary.waiting_since,
            summary.holder,
            summary.preview,
            key,
        ])?;
    }
    Ok(())
}

pub(super) fn release(db: &Connection, lease: &Lease) -> Result<(), Failure> {
    let row = ThreadRow::leased(db, lease)?;
    if row.len == 0 {
        // The row was there only to hold the lease.
        row.delete(db)?;
    } else {
        row.set_expiry(db, None)?;
    }
    Ok(())
}

pub(super) fn read(db: &Connection, thread: &str, from: usize) -> Result<Vec<String>, Failure> {
    let from = from as i64;
    let row = match ThreadRow::find(db, thread)? {
        Some(row) if from < row.len => row,
        _ => return Ok(Vec::new()),
    };

    let mut select = db.prepare_cached(
        "SELECT body FROM records WHERE position >= ? AND position < ? ORDER BY position",
    )?;
    let range = [row.position(from), row.position(row.len)];
    let bodies = select.query_map(range, |record| record.get(0))?;
    let records: Vec<String> = bodies.collect::<rusqlite::Result<_>>()?;

    if from + records.len() as i64 != row.len {
        return Err(missing_records(thread).into());
    }
    Ok(records)
}

pub(super) fn request_cancel(db: &Connection, thread: &str) -> Result<(), Failure> {
    db.execute("UPDATE threads SET cancel = 1 WHERE id = ?", [thread])?;
    Ok(())
}

pub(super) fn head(db: &Connection, thread: &str) -> Result<Option<Head>, Failure> {
    match ThreadRow::find(db, thread)? {
        Some(row) if row.len > 0 => Ok(Some(Head {
            incarnation: row.incarnation,
            len: row.len as usize,
        })),
        _ => Ok(None),
    }
}

pub(super) fn delete(db: &Connection, lease: &Lease) -> Result<(), Failure> {
    let row = ThreadRow::leased(db, lease)?;
    row.delete(db)?;
    memos::remove_thread(db, &lease.thread)?;
    Ok(())
}

pub(super) fn forget_user(db: &Connection, user: &str) -> Result<Vec<Name>, Failure> {
    let mut select = db.prepare("SELECT id FROM threads WHERE owner = ? ORDER BY key")?;
    let ids = select.query_map([user], |row| row.get(0))?;
    let ids: Vec<String> = ids.collect::<rusqlite::Result<_>>()?;

    let mut removed = Vec::new();
    for id in ids {
        let Some(row) = ThreadRow::find(db, &id)? else {
            continue;
        };
        row.delete(db)?;
        memos::remove_thread(db, &id)?;
        queue::remove_thread(db, &id)?;
        if row.len > 0 {
            removed.push(id.into());
        }
    }
    Ok(removed)
}

/// A thread's row, without the columns that only a list needs.
struct ThreadRow {
    /// The number by which the other tables refer to the thread.
    key: i64,
    incarnation: i64,
    /// The epoch of the latest lease.
    epoch: i64,
    /// The number of records in the log.
    len: i64,
    /// When the latest lease expires, or `None` if it was released.
    expires: Option<i64>,
    /// How long the latest lease lasts without renewal.
    term: i64,
    is_cancel_requested: bool,
}

impl ThreadRow {
    fn find(db: &Connection, thread: &str) -> rusqlite::Result<Option<Self>> {
        let mut select = db.prepare_cached(
            "SELECT key, incarnation, epoch, len, expires, term, cancel FROM threads WHERE id = ?",
        )?;
        select.query_row([thread], Self::from_columns).optional()
    }

    fn from_columns(row: &Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            key: row.get(0)?,
            incarnation: row.get(1)?,
            epoch: row.get(2)?,
            len: row.get(3)?,
            expires: row.get(4)?,
            term: row.get(5)?,
            is_cancel_requested: row.get(6)?,
        })
    }

    /// Returns the row of the thread that a lease is for, if the lease is still valid.
    fn leased(db: &Connection, lease: &Lease) -> Result<Self, Failure> {
        match Self::find(db, &lease.thread)? {
            Some(row) if row.is_leased_to(lease) => Ok(row),
            _ => Err(lease.lost().into()),
        }
    }

    fn is_leased_to(&self, lease: &Lease) -> bool {
        self.incarnation == lease.incarnation && self.epoch == lease.epoch && self.expires.is_some()
    }

    /// Returns the primary key of this thread's record at an index.
    fn position(&self, index: i64) -> i64 {
        (self.key << INDEX_BITS) | index
    }

    fn set_expiry(&self, db: &Connection, expires: Option<i64>) -> rusqlite::Result<()> {
        let mut update = db.prepare_cached("UPDATE threads SET expires = ? WHERE key = ?")?;
        update.execute(params![expires, self.key])?;
        Ok(())
    }

    /// Deletes the thread with its records and notices.
    fn delete(&self, db: &Connection) -> rusqlite::Result<()> {
        let range = [self.position(0), self.position(MAX_INDEX)];
        db.execute("DELETE FROM records WHERE position BETWEEN ? AND ?", range)?;
        db.execute("DELETE FROM notices WHERE thread = ?", [self.key])?;
        db.execute("DELETE FROM threads WHERE key = ?", [self.key])?;
        Ok(())
    }
}
