//! The SQL for listing threads.

use rusqlite::{Connection, Row, Statement, params};

use super::error::Failure;
use super::{NO_LIMIT, now_millis, words};
use crate::store::listing::{Listing, Order, ThreadInfo};
use crate::store::sql::{SUMMARY_COLUMNS, SummaryColumns, row_limit};
use crate::store::sql_search::{Plan, sort_keys};

pub(super) fn list(
    db: &Connection,
    listing: &Listing,
    plan: &Plan,
) -> Result<Vec<ThreadInfo>, Failure> {
    let sql = statement(listing, plan);
    // A statement with terms in it is unlikely to come again.
    if plan.has_terms() {
        return query(&mut db.prepare(&sql)?, listing);
    }
    query(&mut *db.prepare_cached(&sql)?, listing)
}

fn query(select: &mut Statement<'_>, listing: &Listing) -> Result<Vec<ThreadInfo>, Failure> {
    let (after_time, after_id) = listing.after.clone().unwrap_or_default();
    let mut rows = select.query(params![
        now_millis(),
        listing.unheld,
        listing.status.map(|status| status.to_string()),
        listing.prefix,
        after_time.cast_signed(),
        after_id.as_str(),
        listing.team.as_deref(),
        listing.user.as_deref(),
        listing.waits_for.map(|decider| decider.to_string()),
        listing.limit.map_or(NO_LIMIT, row_limit),
    ])?;

    let mut threads = Vec::new();
    while let Some(row) = rows.next()? {
        threads.push(thread_info(row)?);
    }
    Ok(threads)
}

/// Builds the statement with only the conditions that apply, so that the planner uses its indexes.
fn statement(listing: &Listing, plan: &Plan) -> String {
    let sort_keys = sort_keys(listing.order);
    let mut sql = format!(
        "SELECT key, id, {SUMMARY_COLUMNS}, len, updated,
             coalesce(expires, 0) - ?1 BETWEEN 1 AND term AS held
         FROM threads"
    );

    let mut conditions = conditions(listing);
    if !plan.looked_up.is_empty() {
        // This leaves the planner only the keys that the full-text index gives.
        sql.push_str(" NOT INDEXED");
        conditions = format!(
            "{conditions} AND {}",
            words::is_indexed_under(&plan.looked_up)
        );
    }
    sql = format!("{sql} WHERE {conditions}");

    if let Some(window) = plan.window {
        sql = format!("SELECT * FROM ({sql} ORDER BY {sort_keys} LIMIT {window}) WHERE true");
    }
    for &term in &plan.checked {
        sql.push_str(" AND ");
        sql.push_str(&words::has_term(term, listing.as_customer));
    }
    format!("{sql} ORDER BY {sort_keys} LIMIT ?10")
}

fn conditions(listing: &Listing) -> String {
    let mut sql = String::from("len > 0 AND NOT (?2 AND held)");
    if listing.status.is_some() {
        sql.push_str(" AND status = ?3");
    }
    if listing.team.is_some() {
        sql.push_str(" AND (team = ?7 OR team IS NULL)");
    }
    if listing.user.is_some() {
        sql.push_str(" AND owner = ?8");
    }
    if listing.waits_for.is_some() {
        sql.push_str(" AND status = 'suspended' AND waits_for = ?9");
    }
    if listing.has_incidents {
        sql.push_str(" AND incidents > 0");
    }
    if !listing.prefix.is_empty() {
        // The byte `ff` sorts after every byte of UTF-8.
        sql.push_str(" AND id >= ?4 AND id < ?4 || x'ff'");
    }
    sql.push_str(match (listing.order, &listing.after) {
        (Order::Updated, None) => "",
        (Order::Updated, Some(_)) => " AND updated <= ?5 AND (updated, id) < (?5, ?6)",
        (Order::Waiting, None) => " AND waiting_since IS NOT NULL",
        (Order::Waiting, Some(_)) => " AND waiting_since >= ?5 AND (waiting_since, id) > (?5, ?6)",
    });
    sql
}

fn thread_info(row: &Row<'_>) -> Result<ThreadInfo, Failure> {
    let id: String = row.get(1)?;
    let columns = SummaryColumns {
        status: row.get(2)?,
        agent: row.get(3)?,
        team: row.get(4)?,
        incidents: row.get(5)?,
        owner: row.get(6)?,
        waits_for: row.get(7)?,
        waiting_since: row.get(8)?,
        holder: row.get(9)?,
        preview: row.get(10)?,
    };
    let len: i64 = row.get(11)?;
    let updated: i64 = row.get(12)?;
    let held: bool = row.get(13)?;

    let summary = columns.parse(&id)?;
    Ok(ThreadInfo {
        id: id.into(),
        summary,
        records: len as usize,
        updated: updated.cast_unsigned(),
        held,
    })
}
