//! The SQL for listing threads.

use rusqlite::{Connection, Row, params};

use super::error::Failure;
use super::now_millis;
use crate::store::listing::{Listing, ThreadInfo};
use crate::store::sql::parse_summary;

/// SQLite takes a negative `LIMIT` to mean that there is none.
const NO_LIMIT: i64 = -1;

pub(super) fn list(db: &Connection, listing: &Listing) -> Result<Vec<ThreadInfo>, Failure> {
    let status = listing.status.map(|status| status.to_string());
    let (after_time, after_id) = listing.after.clone().unwrap_or_default();
    let limit = listing.limit.map_or(NO_LIMIT, |limit| limit as i64);

    let mut select = db.prepare_cached(&statement(listing))?;
    let mut rows = select.query(params![
        now_millis(),
        listing.unheld,
        status,
        listing.prefix,
        after_time.cast_signed(),
        after_id.as_str(),
        limit,
    ])?;

    let mut threads = Vec::new();
    while let Some(row) = rows.next()? {
        threads.push(thread_info(row)?);
    }
    Ok(threads)
}

/// Builds the statement with only the conditions that apply, so that the planner uses its indexes.
fn statement(listing: &Listing) -> String {
    let mut sql = String::from(
        "SELECT id, status, agent, len, updated, coalesce(expires, 0) > ?1 AS held FROM threads
         WHERE len > 0 AND NOT (?2 AND held)",
    );
    if listing.status.is_some() {
        sql.push_str(" AND status = ?3");
    }
    if !listing.prefix.is_empty() {
        // The byte `ff` sorts after every byte of UTF-8.
        sql.push_str(" AND id >= ?4 AND id < ?4 || x'ff'");
    }
    if listing.after.is_some() {
        sql.push_str(" AND updated <= ?5 AND (updated, id) < (?5, ?6)");
    }
    sql.push_str(" ORDER BY updated DESC, id DESC LIMIT ?7");
    sql
}

fn thread_info(row: &Row<'_>) -> Result<ThreadInfo, Failure> {
    let id: String = row.get(0)?;
    let status: Option<String> = row.get(1)?;
    let agent: Option<String> = row.get(2)?;
    let len: i64 = row.get(3)?;
    let updated: i64 = row.get(4)?;
    let held: bool = row.get(5)?;

    let summary = parse_summary(&id, status.as_deref(), agent.as_deref())?;
    Ok(ThreadInfo {
        id: id.into(),
        summary,
        records: len as usize,
        updated: updated.cast_unsigned(),
        held,
    })
}
