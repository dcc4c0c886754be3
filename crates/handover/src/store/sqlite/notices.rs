//! The SQL for the table `notices`, which holds each notice until it is delivered.

use std::time::Duration;

use rusqlite::{Connection, params};

use super::error::Failure;
use super::now_millis;
use crate::store::backend::Notice;
use crate::store::sql::{millis, row_limit};

/// The longest wait of a notice whose writer did not record when the wait began.
const MAX_UNRECORDED_WAIT: Duration = Duration::from_mins(5);

pub(super) fn insert(
    db: &Connection,
    thread_key: i64,
    team: Option<&str>,
    body: &str,
    now: i64,
) -> rusqlite::Result<()> {
    let sql = "INSERT INTO notices (thread, team, body, due, since) VALUES (?1, ?2, ?3, ?4, ?4)";
    db.execute(sql, params![thread_key, team, body, now])?;
    Ok(())
}

pub(super) fn claim(
    db: &Connection,
    team: &str,
    limit: usize,
    claim_time: Duration,
) -> Result<Vec<Notice>, Failure> {
    let now = now_millis();
    restart_future_waits(db, now)?;

    let mut update = db.prepare_cached(
        "UPDATE notices SET due = ?1 + ?2, since = ?1, tries = tries + 1
         WHERE id IN (
             SELECT id FROM notices WHERE due <= ?1 AND (team = ?4 OR team IS NULL)
             ORDER BY due LIMIT ?3
         )
         RETURNING id, body, tries",
    )?;
    let mut rows = update.query(params![now, millis(claim_time), row_limit(limit), team])?;

    let mut notices = Vec::new();
    while let Some(row) = rows.next()? {
        notices.push(Notice {
            id: row.get("id")?,
            body: row.get("body")?,
            tries: row.get("tries")?,
        });
    }
    Ok(notices)
}

/// Starts each wait anew that seems to begin in the future, because the clock was set back.
fn restart_future_waits(db: &Connection, now: i64) -> rusqlite::Result<()> {
    let mut update = db.prepare_cached(
        "UPDATE notices SET due = ?1 + coalesce(due - since, 0), since = ?1
         WHERE due > ?1 AND coalesce(since, due - ?2) > ?1",
    )?;
    update.execute([now, millis(MAX_UNRECORDED_WAIT)])?;
    Ok(())
}

pub(super) fn settle(db: &Connection, id: i64, retry_in: Option<Duration>) -> Result<(), Failure> {
    if let Some(pause) = retry_in {
        let sql = "UPDATE notices SET due = ?1 + ?2, since = ?1 WHERE id = ?3";
        db.execute(sql, [now_millis(), millis(pause), id])?;
    } else {
        db.execute("DELETE FROM notices WHERE id = ?", [id])?;
    }
    Ok(())
}
