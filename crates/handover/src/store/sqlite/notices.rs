//! The SQL for the table `notices`, which holds each notice until it is delivered.

use std::time::Duration;

use rusqlite::{Connection, params};

use super::error::Failure;
use super::now_millis;
use crate::store::backend::Notice;
use crate::store::sql::millis;

pub(super) fn insert(
    db: &Connection,
    thread_key: i64,
    body: &str,
    due: i64,
) -> rusqlite::Result<()> {
    let sql = "INSERT INTO notices (thread, body, due) VALUES (?, ?, ?)";
    db.execute(sql, params![thread_key, body, due])?;
    Ok(())
}

pub(super) fn claim(
    db: &Connection,
    limit: usize,
    claim_time: Duration,
) -> Result<Vec<Notice>, Failure> {
    let mut update = db.prepare_cached(
        "UPDATE notices SET due = ?1 + ?2, tries = tries + 1
         WHERE id IN (SELECT id FROM notices WHERE due <= ?1 ORDER BY due LIMIT ?3)
         RETURNING id, body, tries",
    )?;
    let mut rows = update.query([now_millis(), millis(claim_time), limit as i64])?;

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

pub(super) fn settle(db: &Connection, id: i64, retry_in: Option<Duration>) -> Result<(), Failure> {
    if let Some(pause) = retry_in {
        let due = now_millis() + millis(pause);
        db.execute("UPDATE notices SET due = ? WHERE id = ?", [due, id])?;
    } else {
        db.execute("DELETE FROM notices WHERE id = ?", [id])?;
    }
    Ok(())
}
