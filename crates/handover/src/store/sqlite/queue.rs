//! The SQL for the table `queue`, which holds a ticket for each message that waits for its thread.

use std::time::Duration;

use rusqlite::{Connection, params};

use super::error::Failure;
use super::now_millis;
use crate::store::sql::millis;

/// Adds a ticket, or keeps its place, for the time `lifetime`. Returns the number of tickets that
/// are ahead of it.
pub(super) fn join(
    db: &Connection,
    thread: &str,
    ticket: i64,
    is_urgent: bool,
    lifetime: Duration,
) -> Result<usize, Failure> {
    let now = now_millis();
    let expires = now + millis(lifetime);

    let mut upsert = db.prepare_cached(
        "INSERT INTO queue (ticket, thread, expires, urgent) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT (ticket) DO UPDATE SET expires = ?3 RETURNING place",
    )?;
    let values = params![ticket, thread, expires, is_urgent];
    let place: i64 = upsert.query_row(values, |row| row.get(0))?;

    // A ticket that has more than a lifetime left was renewed before the clock was set back.
    let sql = "UPDATE queue SET expires = ?2 WHERE thread = ?1 AND expires > ?2";
    db.prepare_cached(sql)?.execute(params![thread, expires])?;

    let mut expire = db.prepare_cached("DELETE FROM queue WHERE thread = ? AND expires <= ?")?;
    expire.execute(params![thread, now])?;

    // False sorts before true, so `NOT urgent` puts the urgent tickets first.
    let mut count = db.prepare_cached(
        "SELECT count(*) FROM queue WHERE thread = ? AND (NOT urgent, place) < (?, ?)",
    )?;
    let ahead: i64 = count.query_row(params![thread, !is_urgent, place], |row| row.get(0))?;
    Ok(ahead as usize)
}

pub(super) fn leave(db: &Connection, ticket: i64) -> Result<(), Failure> {
    let mut delete = db.prepare_cached("DELETE FROM queue WHERE ticket = ?")?;
    delete.execute([ticket])?;
    Ok(())
}

pub(super) fn remove_thread(db: &Connection, thread: &str) -> rusqlite::Result<()> {
    db.execute("DELETE FROM queue WHERE thread = ?", [thread])?;
    Ok(())
}
