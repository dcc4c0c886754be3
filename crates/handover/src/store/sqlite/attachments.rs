//! The SQL for the table `attachments`. A trigger empties it of a thread that is deleted.

use handover_core::Text;
use rusqlite::{Connection, OptionalExtension, params};

use super::error::Failure;
use crate::store::backend::StoredAttachment;

pub(super) fn insert(
    db: &Connection,
    thread_key: i64,
    attachment: &StoredAttachment,
) -> rusqlite::Result<()> {
    let sql = "INSERT INTO attachments (thread, digest, base64) VALUES (?, ?, ?)
               ON CONFLICT DO NOTHING";
    let StoredAttachment { digest, base64 } = attachment;
    db.execute(sql, params![thread_key, digest.as_str(), base64.as_str()])?;
    Ok(())
}

pub(super) fn read(db: &Connection, thread: &str, digest: &str) -> Result<Option<Text>, Failure> {
    let mut select = db.prepare_cached(
        "SELECT base64 FROM attachments JOIN threads ON thread = key WHERE id = ? AND digest = ?",
    )?;
    let base64: Option<String> = select
        .query_row([thread, digest], |row| row.get(0))
        .optional()?;
    Ok(base64.map(Text::from))
}
