//! Listing and searching threads.

use async_trait::async_trait;
use handover_core::Error;
use tokio_postgres::Row;

use super::database::Database;
use super::param::Params;
use super::statements::is_held;
use super::{get_count, get_time};
use crate::store::listing::{Listing, Order, ThreadInfo};
use crate::store::search::Term;
use crate::store::sql::{SUMMARY_COLUMNS, SummaryColumns, row_limit};
use crate::store::sql_search::{COMMON_ROWS, FullText, Plan, sort_keys};

#[async_trait]
impl FullText for Database {
    async fn is_common(&self, term: Term) -> Result<bool, Error> {
        let sql = format!(
            "SELECT count(*) AS count
             FROM (SELECT FROM handover_words WHERE terms @@ '{term}'::tsquery LIMIT {COMMON_ROWS})
             AS found"
        );
        let rows = self.query_search(&sql, &[]).await?;
        Ok(rows
            .iter()
            .any(|row| get_count(row, "count") == COMMON_ROWS))
    }

    async fn select(&self, listing: &Listing, plan: &Plan) -> Result<Vec<ThreadInfo>, Error> {
        let (after_time, after_id) = match (&listing.after, listing.order) {
            (Some((time, id)), _) => (time.cast_signed(), id.as_str()),
            (None, Order::Updated) => (i64::MAX, ""),
            (None, Order::Waiting) => (i64::MIN, ""),
        };
        let params: Params<'_> = &[
            &listing.unheld,
            &listing.status.map(|status| status.to_string()),
            &listing.prefix,
            &after_time,
            &after_id,
            &listing.limit.map(row_limit),
            &listing.team.as_deref(),
            &listing.user.as_deref(),
            &listing.waits_for.map(|decider| decider.to_string()),
        ];

        let sql = statement(listing, plan);
        let rows = if plan.has_terms() {
            self.query_search(&sql, params).await?
        } else {
            self.query(&sql, params).await?
        };
        rows.iter().map(thread_info).collect()
    }
}

/// Builds the statement with only the conditions that apply, so that the planner uses its indexes.
fn statement(listing: &Listing, plan: &Plan) -> String {
    let sort_keys = sort_keys(listing.order);
    let mut candidates = format!(
        "SELECT * FROM handover_threads WHERE {}",
        conditions(listing)
    );
    for term in &plan.looked_up {
        candidates += &format!(
            " AND key IN (SELECT thread FROM handover_words WHERE terms @@ '{term}'::tsquery)"
        );
    }
    if let Some(window) = plan.window {
        candidates += &format!(" ORDER BY {sort_keys} LIMIT {window}");
    } else if plan.has_terms() {
        // This keeps the planner from walking the whole list in the hope of an early match.
        candidates += " OFFSET 0";
    }

    let is_held = is_held();
    let has_terms = has_terms(&plan.checked, listing.as_customer);
    format!(
        "SELECT id, {SUMMARY_COLUMNS}, len, updated, {is_held} AS held
         FROM ({candidates}) AS candidates WHERE {has_terms} ORDER BY {sort_keys} LIMIT $6"
    )
}

fn conditions(listing: &Listing) -> String {
    let mut sql = format!("len > 0 AND NOT ($1 AND {})", is_held());
    if listing.status.is_some() {
        sql.push_str(" AND status = $2");
    }
    if listing.team.is_some() {
        sql.push_str(" AND (team = $7 OR team IS NULL)");
    }
    if listing.user.is_some() {
        sql.push_str(" AND owner = $8");
    }
    if listing.waits_for.is_some() {
        sql.push_str(" AND status = 'suspended' AND waits_for = $9");
    }
    if listing.has_incidents {
        sql.push_str(" AND incidents > 0");
    }
    if !listing.prefix.is_empty() {
        // 1114111 is the last code point, which sorts after any other.
        sql.push_str(" AND id >= $3 AND id < $3 || chr(1114111)");
    }
    sql.push_str(match listing.order {
        Order::Updated => " AND (updated, id) < ($4, $5)",
        Order::Waiting => " AND waiting_since IS NOT NULL AND (waiting_since, id) > ($4, $5)",
    });
    sql
}

/// Returns the condition that a thread's own rows have all of these terms.
fn has_terms(terms: &[Term], as_customer: bool) -> String {
    if terms.is_empty() {
        return "true".into();
    }

    let mut checks = Vec::new();
    for term in terms {
        checks.push(format!("bool_or(terms @@ '{term}'::tsquery)"));
    }
    let checks = checks.join(" AND ");
    let is_visible = if as_customer { "NOT is_hidden" } else { "true" };
    format!("(SELECT {checks} FROM handover_words WHERE thread = key AND {is_visible})")
}

fn thread_info(row: &Row) -> Result<ThreadInfo, Error> {
    let id: &str = row.get("id");
    let columns = SummaryColumns {
        status: row.get("status"),
        agent: row.get("agent"),
        team: row.get("team"),
        incidents: row.get("incidents"),
        owner: row.get("owner"),
        waits_for: row.get("waits_for"),
        waiting_since: row.get("waiting_since"),
        holder: row.get("holder"),
        preview: row.get("preview"),
    };
    Ok(ThreadInfo {
        id: id.into(),
        summary: columns.parse(id)?,
        records: get_count(row, "len"),
        updated: get_time(row, "updated"),
        held: row.get("held"),
    })
}
