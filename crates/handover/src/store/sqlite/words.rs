//! The SQL for the table `words`. Triggers keep its full-text index in step with it.
//!
//! As with records, a row's position has its thread's key in the high bits.

use rusqlite::{Connection, params};

use super::error::Failure;
use super::now_millis;
use super::threads::{INDEX_BITS, MAX_INDEX};
use crate::store::backend::Head;
use crate::store::search::{Term, Unindexed};
use crate::store::sql::row_limit;
use crate::store::sql_search::{COMMON_ROWS, WordRows};

pub(super) fn insert(db: &Connection, thread_key: i64, words: &WordRows) -> rusqlite::Result<()> {
    let first = thread_key << INDEX_BITS;
    let mut insert = db.prepare_cached(
        "INSERT INTO words (position, is_hidden, terms) VALUES (
             (SELECT coalesce(max(position) + 1, ?1) FROM words WHERE position BETWEEN ?1 AND ?2),
             ?3, ?4
         )",
    )?;
    for (is_hidden, rows) in [(false, &words.shown), (true, &words.hidden)] {
        for terms in rows {
            insert.execute(params![first, first | MAX_INDEX, is_hidden, terms])?;
        }
    }
    Ok(())
}

pub(super) fn is_common(db: &Connection, term: Term) -> Result<bool, Failure> {
    let sql = "SELECT count(*) = ?2 FROM (SELECT rowid FROM words_index(?1) LIMIT ?2)";
    let values = params![term.to_string(), row_limit(COMMON_ROWS)];
    let mut select = db.prepare_cached(sql)?;
    Ok(select.query_row(values, |row| row.get(0))?)
}

pub(super) fn unindexed(db: &Connection, limit: usize) -> Result<Vec<Unindexed>, Failure> {
    let mut select = db.prepare_cached(
        "SELECT id, incarnation, len, indexed_len FROM threads
         WHERE indexed_len < len AND NOT coalesce(expires, 0) - ? BETWEEN 1 AND term LIMIT ?",
    )?;
    let mut rows = select.query([now_millis(), row_limit(limit)])?;

    let mut threads = Vec::new();
    while let Some(row) = rows.next()? {
        let id: String = row.get("id")?;
        let len: i64 = row.get("len")?;
        let indexed: i64 = row.get("indexed_len")?;
        let head = Head {
            incarnation: row.get("incarnation")?,
            len: len as usize,
        };
        threads.push(Unindexed {
            thread: id.into(),
            head,
            indexed: indexed as usize,
        });
    }
    Ok(threads)
}

/// Returns the condition that the index lists a thread under all of these terms.
pub(super) fn is_indexed_under(terms: &[Term]) -> String {
    let mut selects = Vec::new();
    for term in terms {
        selects.push(format!(
            "SELECT rowid >> {INDEX_BITS} FROM words_index('{term}')"
        ));
    }
    format!("key IN ({})", selects.join(" INTERSECT "))
}

/// Returns the condition that one of a thread's own rows has a term.
pub(super) fn has_term(term: Term, as_customer: bool) -> String {
    let is_visible = if as_customer { "NOT is_hidden" } else { "true" };
    format!(
        "(SELECT true FROM words
          WHERE position BETWEEN key << {INDEX_BITS} AND (key << {INDEX_BITS}) | {MAX_INDEX}
              AND {is_visible} AND instr(terms, '{term}'))"
    )
}
