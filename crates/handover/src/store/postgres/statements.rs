//! The SQL of the Postgres backend.
//!
//! The database's clock can be set back, and after a failover it is another machine's. So whatever
//! runs out is stored with its term, and one that has more than its term left is cut back to that.

use std::sync::LazyLock;

use super::tallies;
use crate::store::memos::MemoQuery;
use crate::store::sql::SUMMARY_COLUMNS;

/// The database's clock, in milliseconds.
const NOW: &str = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint";

/// The condition that a lease is still valid, given its thread, incarnation and epoch as `$1..$3`.
const IS_LEASED: &str = "id = $1 AND incarnation = $2 AND epoch = $3 AND expires IS NOT NULL";

/// Leases the thread `$1` under the epoch `$2` for `$3` milliseconds. Returns no row if someone
/// else holds the thread.
///
/// A new thread takes its first epoch as its incarnation. A repeat finds its own epoch in the row,
/// and so is granted the same lease again.
pub(super) static ACQUIRE: LazyLock<String> = LazyLock::new(|| {
    format!(
        "INSERT INTO handover_threads AS thread (id, incarnation, epoch, expires, term)
         VALUES ($1, $2, $2, {NOW} + $3, $3)
         ON CONFLICT (id) DO UPDATE
         SET epoch = $2, expires = excluded.expires, term = $3, cancel = false
         WHERE thread.expires IS NULL OR thread.expires <= {NOW} OR thread.epoch = $2
         RETURNING incarnation, len"
    )
});

/// Returns the lease that someone holds on the thread `$1`.
pub(super) static HOLDER: LazyLock<String> = LazyLock::new(|| {
    format!(
        "WITH cut_back AS (
             UPDATE handover_threads SET expires = {NOW} + term
             WHERE id = $1 AND expires > {NOW} + term
             RETURNING expires
         )
         SELECT coalesce((SELECT expires FROM cut_back), expires) AS expires, len
         FROM handover_threads WHERE id = $1 AND expires IS NOT NULL"
    )
});

/// Extends the lease `$1..$3` by `$4` milliseconds.
pub(super) static RENEW: LazyLock<String> = LazyLock::new(|| {
    format!("UPDATE handover_threads SET expires = {NOW} + $4 WHERE {IS_LEASED} RETURNING cancel")
});

/// Appends the records `$5` at the index `$4`, under the lease `$1..$3`.
///
/// The lease is extended by `$6` milliseconds, or released if that is null. The notice `$7` is
/// stored unless it is null, and `$8..$16` are the columns of the summary.
pub(super) static APPEND: LazyLock<String> = LazyLock::new(|| append("", ""));

/// Does what [`APPEND`] does, and stores the shown words `$18` and the hidden words `$19` of the
/// records from the index `$17` on. It also stores the attachments with the digests `$20` and the
/// contents `$21`, and the tallies `$22..$24`. It is a statement of its own so that the other appends
/// do not pay for it.
pub(super) static APPEND_WITH_EXTRAS: LazyLock<String> = LazyLock::new(|| {
    let indexed_len = ", indexed_len = CASE
        WHEN indexed_len >= $17 THEN len + cardinality($5::text[]) ELSE indexed_len
    END";
    let inserts = format!(
        ", words AS ({}), tallies AS ({}), attachments AS (
             INSERT INTO handover_attachments (thread, digest, base64)
             SELECT key, digest, base64
             FROM thread, unnest($20::text[], $21::text[]) AS new (digest, base64)
             ON CONFLICT DO NOTHING
         )",
        insert_words("$18", "$19"),
        tallies::put_statement(22)
    );
    append(indexed_len, &inserts)
});

fn append(more_columns: &str, more_inserts: &str) -> String {
    format!(
        "WITH thread AS (
             UPDATE handover_threads
             SET len = len + cardinality($5::text[]), expires = {NOW} + $6,
                 updated = CASE WHEN cardinality($5::text[]) = 0 THEN updated ELSE {NOW} END,
                 ({SUMMARY_COLUMNS}) = ($8, $9, $10, $11, $12, $13, $14, $15, $16)
                 {more_columns}
             WHERE {IS_LEASED} AND len = $4
             RETURNING key, cancel
         ), records AS (
             INSERT INTO handover_records
             SELECT key, $4 + number - 1, body
             FROM thread, unnest($5::text[]) WITH ORDINALITY AS new (body, number)
         ), notice AS (
             INSERT INTO handover_notices (thread, team, body, due, since)
             SELECT key, $10, $7, {NOW}, {NOW} FROM thread WHERE $7::text IS NOT NULL
         ){more_inserts}
         SELECT cancel FROM thread"
    )
}

/// Returns the statement that gives `thread` the rows of terms in these two parameters.
fn insert_words(shown: &str, hidden: &str) -> String {
    format!(
        "INSERT INTO handover_words (thread, is_hidden, terms)
         SELECT key, false, terms::tsvector FROM thread, unnest({shown}::text[]) AS terms
         UNION ALL
         SELECT key, true, terms::tsvector FROM thread, unnest({hidden}::text[]) AS terms"
    )
}

/// Returns up to `$1` threads that no one holds, and whose logs are not fully indexed.
///
/// The order has the planner use the index of such threads, although it takes them for many.
pub(super) static UNINDEXED: LazyLock<String> = LazyLock::new(|| {
    format!(
        "SELECT id, incarnation, len, indexed_len FROM handover_threads
         WHERE indexed_len < len AND NOT {} ORDER BY key LIMIT $1",
        is_held()
    )
});

/// Gives the thread `$1` the shown words `$5`, the hidden words `$6` and the tallies `$7..$9`, if it
/// still has the incarnation `$2` and the length `$3`, and `$4` of its records are indexed.
pub(super) static INDEX: LazyLock<String> = LazyLock::new(|| index(""));

/// Does what [`INDEX`] does, and sets the columns of the summary to `$10..$18`, but for the team.
pub(super) static INDEX_WITH_SUMMARY: LazyLock<String> = LazyLock::new(|| {
    index(&format!(
        ", ({SUMMARY_COLUMNS}) = ($10, $11, team, $13, $14, $15, $16, $17, $18)"
    ))
});

fn index(more_columns: &str) -> String {
    format!(
        "WITH thread AS (
             UPDATE handover_threads SET indexed_len = len {more_columns}
             WHERE id = $1 AND incarnation = $2 AND len = $3 AND indexed_len = $4
             RETURNING key
         ), words AS ({}) {}",
        insert_words("$5", "$6"),
        tallies::put_statement(7)
    )
}

/// Returns a row if the latest lease is `$1..$3`, and the records from the index `$4` on are
/// exactly `$5`.
pub(super) const WAS_APPENDED: &str = "
    SELECT cancel FROM handover_threads
    WHERE id = $1 AND incarnation = $2 AND epoch = $3 AND len >= $4 AND $5::text[] = array(
        SELECT body FROM handover_records WHERE thread = key AND position >= $4 ORDER BY position
    )";

/// Gives up the lease `$1..$3`, and removes the thread if it has no records.
pub(super) static RELEASE: LazyLock<String> = LazyLock::new(|| {
    format!(
        "WITH unused AS (DELETE FROM handover_threads WHERE {IS_LEASED} AND len = 0)
         UPDATE handover_threads SET expires = NULL WHERE {IS_LEASED} AND len > 0"
    )
});

/// Returns the records of the thread `$1` from the index `$2` on, each with the length that the
/// log should have.
pub(super) const READ: &str = "
    SELECT body, len FROM handover_threads JOIN handover_records ON thread = key
    WHERE id = $1 AND position >= $2 ORDER BY position";

/// Returns the attachment of the thread `$1` that has the digest `$2`.
pub(super) const READ_ATTACHMENT: &str = "
    SELECT base64 FROM handover_threads JOIN handover_attachments ON thread = key
    WHERE id = $1 AND digest = $2";

/// Asks the holder of the thread `$1` to stop.
pub(super) const REQUEST_CANCEL: &str = "UPDATE handover_threads SET cancel = true WHERE id = $1";

/// Returns one row for each of the threads `$1`, with nulls for one that has no records.
pub(super) const HEADS: &str = "
    SELECT incarnation, len FROM unnest($1::text[]) WITH ORDINALITY AS asked (name, number)
    LEFT JOIN handover_threads ON id = name AND len > 0 ORDER BY number";

/// Deletes the thread of the lease `$1..$3`. All that belongs to it goes with it.
///
/// The table's trigger removes the memos only of a thread that has records.
pub(super) static DELETE: LazyLock<String> = LazyLock::new(|| {
    format!(
        "WITH deleted AS (
             DELETE FROM handover_threads WHERE {IS_LEASED} RETURNING id
         ), memos AS (
             DELETE FROM handover_memos WHERE thread IN (SELECT id FROM deleted)
         )
         SELECT id FROM deleted"
    )
});

/// Deletes the threads of the user `$1`, whoever holds them. Returns those that had records.
pub(super) const FORGET_USER: &str = "
    WITH deleted AS (
        DELETE FROM handover_threads WHERE owner = $1 RETURNING id, len
    ), memos AS (
        DELETE FROM handover_memos WHERE thread IN (SELECT id FROM deleted)
    )
    SELECT id FROM deleted WHERE len > 0";

/// Keeps the ticket `$2` in the queue of the thread `$1` for `$3` milliseconds, and counts the
/// tickets ahead of it.
///
/// `$4` says whether the ticket is urgent. False sorts before true, so `NOT urgent` puts the urgent
/// tickets first.
pub(super) static JOIN_QUEUE: LazyLock<String> = LazyLock::new(|| {
    format!(
        "WITH expired AS (
             DELETE FROM handover_queue WHERE ticket IN (
                 SELECT ticket FROM handover_queue
                 WHERE thread = $1 AND ticket <> $2 AND expires <= {NOW}
                 FOR UPDATE SKIP LOCKED
             )
         ), cut_back AS (
             UPDATE handover_queue SET expires = {NOW} + $3 WHERE ticket IN (
                 SELECT ticket FROM handover_queue
                 WHERE thread = $1 AND ticket <> $2 AND expires > {NOW} + $3
                 FOR UPDATE SKIP LOCKED
             )
         ), own AS (
             INSERT INTO handover_queue (ticket, thread, urgent, expires)
             VALUES ($2, $1, $4, {NOW} + $3)
             ON CONFLICT (ticket) DO UPDATE SET expires = excluded.expires
             RETURNING place
         )
         SELECT count(*) AS ahead FROM handover_queue AS other, own
         WHERE thread = $1 AND (NOT urgent, other.place) < (NOT $4, own.place) AND expires > {NOW}"
    )
});

/// Removes the ticket `$1`.
pub(super) const LEAVE_QUEUE: &str = "DELETE FROM handover_queue WHERE ticket = $1";

/// Claims up to `$1` of the notices of the team `$3` that are due longest, for `$2` milliseconds.
pub(super) static CLAIM_NOTICES: LazyLock<String> = LazyLock::new(|| {
    format!(
        "WITH restarted AS (
             UPDATE handover_notices SET due = {NOW} + due - since, since = {NOW} WHERE id IN (
                 SELECT id FROM handover_notices WHERE due > (SELECT {NOW}) AND since > {NOW}
                 FOR UPDATE SKIP LOCKED
             )
         ), claimed AS MATERIALIZED (
             SELECT id FROM handover_notices
             WHERE due <= (SELECT {NOW}) AND (team = $3 OR team IS NULL)
             ORDER BY due LIMIT $1 FOR UPDATE SKIP LOCKED
         )
         UPDATE handover_notices AS notice SET due = {NOW} + $2, since = {NOW}, tries = tries + 1
         FROM claimed WHERE notice.id = claimed.id
         RETURNING notice.id, body, tries"
    )
});

/// Makes the notice `$1` due again in `$2` milliseconds.
pub(super) static POSTPONE_NOTICE: LazyLock<String> = LazyLock::new(|| {
    format!("UPDATE handover_notices SET due = {NOW} + $2, since = {NOW} WHERE id = $1")
});

/// Removes the notice `$1`.
pub(super) const DELETE_NOTICE: &str = "DELETE FROM handover_notices WHERE id = $1";

/// Stores the memo `$1` with the key `$2`, the thread `$3` and the body `$4`, and holds it for `$5`
/// milliseconds.
pub(super) static PUT_MEMO: LazyLock<String> = LazyLock::new(|| {
    format!(
        "INSERT INTO handover_memos (id, key, thread, body, created, expires, term)
         VALUES ($1, $2, $3, $4, {NOW}, {NOW} + $5, $5)
         ON CONFLICT (id) DO UPDATE
         SET key = $2, thread = $3, body = $4, expires = excluded.expires, term = $5"
    )
});

/// Holds the memo `$1` for `$2` milliseconds.
pub(super) static HOLD_MEMO: LazyLock<String> = LazyLock::new(|| {
    format!("UPDATE handover_memos SET expires = {NOW} + $2, term = $2 WHERE id = $1")
});

/// Holds the memo `$1` for `$2` milliseconds. Returns no row if it is held or does not exist.
pub(super) static CLAIM_MEMO: LazyLock<String> = LazyLock::new(|| {
    format!(
        "WITH cut_back AS (
             UPDATE handover_memos SET expires = {NOW} + term
             WHERE id = $1 AND expires > {NOW} + term
         )
         UPDATE handover_memos SET expires = {NOW} + $2, term = $2
         WHERE id = $1 AND expires <= {NOW}
         RETURNING id"
    )
});

/// Removes the memo `$1`. Returns a row if it was there.
pub(super) const REMOVE_MEMO: &str = "DELETE FROM handover_memos WHERE id = $1 RETURNING id";

/// Returns the statement that finds memos. Its parameters are the key, the thread, `unheld` and the
/// limit.
pub(super) fn memos(query: &MemoQuery) -> String {
    let has_thread = if query.thread.is_some() {
        "thread = $2"
    } else {
        "$2::text IS NULL"
    };
    let direction = if query.newest_first { "DESC" } else { "ASC" };
    let is_held = is_held();

    format!(
        "SELECT id, key, thread, body, created, {is_held} AS held FROM handover_memos
         WHERE key = $1 AND {has_thread} AND NOT ($3 AND {is_held})
         ORDER BY place {direction} LIMIT $4"
    )
}

/// Returns the condition that a thread or a memo is held, and for no longer than its term.
pub(super) fn is_held() -> String {
    format!("coalesce(expires, 0) - {NOW} BETWEEN 1 AND term")
}
