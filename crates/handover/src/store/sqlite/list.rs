//! The SQL for listing threads.

use rusqlite::{Connection, Row, params};

use super::error::Failure;
use super::{NO_LIMIT, now_millis};
use crate::store::listing::{Listing, ThreadInfo};
use crate::store::sql::{SummaryColumns, row_limit};

pub(super) fn list(db: &Connection, listing: &Listing) -> Result<Vec<ThreadInfo>, Failure> {
    let status = listing.status.map(|status| status.to_string());
    let (after_time, after_id) = listing.after.clone().unwrap_or_default();
    let limit = listing.limit.map_or(NO_LIMIT, row_limit);

    let mut select = db.prepare_cached(&statement(listing))?;
    let mut rows = select.query(params![
        now_millis(),
        listing.unheld,
        status,
        listing.prefix,
        after_time.cast_signed(),
        after_id.as_str(),
        listing.team.as_deref(),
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
        "SELECT id, status, agent, team, incidents, len, updated,
             coalesce(expires, 0) - ?1 BETWEEN 1 AND term AS held
         FROM threads WHERE len > 0 AND NOT (?2 AND held)",
    );
    if listing.status.is_some() {
        sql.push_str(" AND status = ?3");
    }
    if listing.team.is_some() {
        sql.push_str(" AND (team = ?7 OR team IS NULL)");
    }
    if listing.has_incidents {
        sql.push_str(" AND incidents > 0");
    }
    if !listing.prefix.is_empty() {
        // The byte `ff` sorts after every byte of UTF-8.
        sql.push_str(" AND id >= ?4 AND id < ?4 || x'ff'");
    }
    if listing.after.is_some() {
        sql.push_str(" AND updated <= ?5 AND (updated, id) < (?5, ?6)");
    }
    sql.push_str(" ORDER BY updated DESC, id DESC LIMIT ?8");
    sql
}

fn thread_info(row: &Row<'_>) -> Result<ThreadInfo, Failure> {
    let id: String = row.get(0)?;
    let columns = SummaryColumns {
        status: row.get(1)?,
        agent: row.get(2)?,
        team: row.get(3)?,
        incidents: row.get(4)?,
    };
    let len: i64 = row.get(5)?;
    let updated: i64 = row.get(6)?;
    let held: bool = row.get(7)?;

    let summary = columns.parse(&id)?;
    Ok(ThreadInfo {
        id: id.into(),
        summary,
        records: len as usize,
        updated: updated.cast_unsigned(),
        held,
    })
}
