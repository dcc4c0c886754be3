//! The SQL for the table `tallies`.
//!
//! As with records, a row's position has its thread's key in the high bits.

use handover_core::{Tally, Timestamp};
use rusqlite::{Connection, params};

use super::error::Failure;
use super::threads::INDEX_BITS;
use crate::store::sql::{TALLIES_PER_PAGE, row_limit};

/// A stored tally's position and body.
pub(super) type TallyRow = (i64, Vec<u8>);

pub(super) fn put(db: &Connection, thread_key: i64, tallies: &[Tally]) -> rusqlite::Result<()> {
    for tally in tallies {
        let position = (thread_key << INDEX_BITS) | tally.number as i64;
        let mut insert =
            db.prepare_cached("REPLACE INTO tallies (position, at, body) VALUES (?, ?, ?)")?;
        insert.execute(params![position, tally.at.cast_signed(), tally.body])?;
    }
    Ok(())
}

/// Returns the page of tallies that follows the position `after`.
pub(super) fn page(
    db: &Connection,
    since: Timestamp,
    team: Option<&str>,
    after: i64,
) -> Result<Vec<TallyRow>, Failure> {
    let mut select = db.prepare_cached(&format!(
        "SELECT position, body FROM tallies
         WHERE position > ?1 AND at >= ?2 AND (?3 IS NULL OR (
             SELECT team IS NULL OR team = ?3 FROM threads WHERE key = position >> {INDEX_BITS}
         ))
         ORDER BY position LIMIT ?4"
    ))?;
    let values = params![
        after,
        since.cast_signed(),
        team,
        row_limit(TALLIES_PER_PAGE)
    ];
    let rows = select.query_map(values, |row| Ok((row.get(0)?, row.get(1)?)))?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}
