//! The SQL for the table `memos`.

use std::time::Duration;

use rusqlite::{Connection, Row, params};

use super::error::Failure;
use super::{NO_LIMIT, now_millis};
use crate::store::memos::{Memo, MemoQuery, StoredMemo};
use crate::store::sql::{millis, row_limit};

pub(super) fn put(db: &Connection, memo: &Memo, hold: Duration) -> Result<(), Failure> {
    let mut upsert = db.prepare_cached(
        "INSERT INTO memos (id, key, thread, body, created, expires, term)
         VALUES (?1, ?2, ?3, ?4, ?5, ?5 + ?6, ?6)
         ON CONFLICT (id) DO UPDATE
         SET key = ?2, thread = ?3, body = ?4, expires = ?5 + ?6, term = ?6",
    )?;
    upsert.execute(params![
        memo.id.as_str(),
        memo.key,
        memo.thread.as_str(),
        memo.body,
        now_millis(),
        millis(hold),
    ])?;
    Ok(())
}

pub(super) fn find(db: &Connection, query: &MemoQuery) -> Result<Vec<StoredMemo>, Failure> {
    let mut select = db.prepare_cached(&statement(query))?;
    let values = params![
        now_millis(),
        query.key,
        query.unheld,
        query.thread.as_deref(),
        query.limit.map_or(NO_LIMIT, row_limit),
    ];
    let memos = select.query_map(values, stored_memo)?;
    Ok(memos.collect::<rusqlite::Result<_>>()?)
}

/// Builds the statement with only the conditions that apply, so that the planner uses its indexes.
fn statement(query: &MemoQuery) -> String {
    let mut sql = String::from(
        "SELECT id, key, thread, body, created, expires - ?1 BETWEEN 1 AND term AS held
         FROM memos WHERE key = ?2 AND NOT (?3 AND held)",
    );
    if query.thread.is_some() {
        sql.push_str(" AND thread = ?4");
    }
    sql.push_str(" ORDER BY place");
    if query.newest_first {
        sql.push_str(" DESC");
    }
    sql.push_str(" LIMIT ?5");
    sql
}

fn stored_memo(row: &Row<'_>) -> rusqlite::Result<StoredMemo> {
    let id: String = row.get("id")?;
    let thread: String = row.get("thread")?;
    let created: i64 = row.get("created")?;
    let memo = Memo {
        id: id.into(),
        key: row.get("key")?,
        thread: thread.into(),
        body: row.get("body")?,
    };
    Ok(StoredMemo {
        memo,
        created: created.cast_unsigned(),
        held: row.get("held")?,
    })
}

pub(super) fn hold(db: &Connection, id: &str, hold: Duration) -> Result<(), Failure> {
    let sql = "UPDATE memos SET expires = ?2 + ?3, term = ?3 WHERE id = ?1";
    let mut update = db.prepare_cached(sql)?;
    update.execute(params![id, now_millis(), millis(hold)])?;
    Ok(())
}

pub(super) fn claim(db: &Connection, id: &str, hold: Duration) -> Result<bool, Failure> {
    let now = now_millis();

    // A hold that has more than its term left was taken before the clock was set back.
    let sql = "UPDATE memos SET expires = ?2 + term WHERE id = ?1 AND expires > ?2 + term";
    db.prepare_cached(sql)?.execute(params![id, now])?;

    let sql = "UPDATE memos SET expires = ?2 + ?3, term = ?3 WHERE id = ?1 AND expires <= ?2";
    let mut update = db.prepare_cached(sql)?;
    let claimed = update.execute(params![id, now, millis(hold)])?;
    Ok(claimed > 0)
}

pub(super) fn remove(db: &Connection, id: &str) -> Result<bool, Failure> {
    let mut delete = db.prepare_cached("DELETE FROM memos WHERE id = ?")?;
    Ok(delete.execute([id])? > 0)
}

pub(super) fn remove_thread(db: &Connection, thread: &str) -> rusqlite::Result<()> {
    db.execute("DELETE FROM memos WHERE thread = ?", [thread])?;
    Ok(())
}
