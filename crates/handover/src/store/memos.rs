//! Memos: small durable values beside a thread's log, which anyone may write with no lease.

use std::time::Duration;

use handover_core::{Code, Error, Name, Timestamp};

use super::Store;
use super::backend::is_missing_method;
use super::threads::check_id;

/// The most bytes in a memo's id or key. A database must be able to index them.
const MAX_KEY_BYTES: usize = 1024;

/// A `Memo` is a small value that belongs to a thread, and is removed with it.
///
/// A memo can be held for a time, which tells other processes that someone is at work on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Memo {
    /// An id that no other memo in the store has.
    pub id: Name,
    /// What the memo is found by. Many memos may have the same key.
    pub key: String,
    /// The thread that the memo belongs to, which need not have any records yet.
    pub thread: Name,
    /// The value.
    pub body: String,
}

/// A `MemoQuery` says which memos to return.
#[derive(Clone, Debug, Default)]
pub struct MemoQuery {
    /// Returns only the memos with exactly this key.
    pub key: String,
    /// Returns only the memos of this thread.
    pub thread: Option<Name>,
    /// Returns only the memos that no one holds.
    pub unheld: bool,
    /// Reverses the order, which is otherwise that in which the memos were first put.
    pub newest_first: bool,
    /// Returns at most this many memos.
    pub limit: Option<usize>,
}

/// A memo as the store has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredMemo {
    /// The memo as it was last put.
    pub memo: Memo,
    /// When the memo was first put.
    pub created: Timestamp,
    /// Whether someone has a hold on the memo that has not run out.
    pub held: bool,
}

impl Store {
    /// Stores a memo, or replaces the one with its id, which keeps its place in the order.
    ///
    /// The memo is held for the time `hold`, so with zero it is not held. If the backend has no
    /// memos, they are kept in this process's memory, where the oldest make room for new ones.
    pub async fn put_memo(&self, memo: &Memo, hold: Duration) -> Result<(), Error> {
        check_memo(memo)?;
        match self.inner.backend.put_memo(memo, hold).await {
            Err(error) if is_missing_method(&error) => {
                self.inner.local_memos.put(memo, hold);
                self.inner.local_memos.trim();
                Ok(())
            }
            result => result,
        }
    }

    /// Returns the memos that a query asks for.
    pub async fn memos(&self, query: &MemoQuery) -> Result<Vec<StoredMemo>, Error> {
        // No memo can match, and a database may refuse such text.
        let thread = query.thread.as_deref().unwrap_or_default();
        if !is_valid_key(&query.key) || !is_valid_key(thread) {
            return Ok(Vec::new());
        }
        match self.inner.backend.memos(query).await {
            Err(error) if is_missing_method(&error) => Ok(self.inner.local_memos.find(query)),
            result => result,
        }
    }

    /// Holds a memo for the time `hold` from now, whoever held it. Zero ends the hold.
    pub async fn hold_memo(&self, id: &str, hold: Duration) -> Result<(), Error> {
        if !is_valid_key(id) {
            return Ok(());
        }
        match self.inner.backend.hold_memo(id, hold).await {
            Err(error) if is_missing_method(&error) => {
                self.inner.local_memos.hold(id, hold);
                Ok(())
            }
            result => result,
        }
    }

    /// Holds a memo for the time `hold`, if it exists and is not held. Returns whether it did.
    ///
    /// Of several callers at once, only one succeeds.
    pub async fn claim_memo(&self, id: &str, hold: Duration) -> Result<bool, Error> {
        if !is_valid_key(id) {
            return Ok(false);
        }
        match self.inner.backend.claim_memo(id, hold).await {
            Err(error) if is_missing_method(&error) => Ok(self.inner.local_memos.claim(id, hold)),
            result => result,
        }
    }

    /// Removes a memo, whether or not it is held. Returns whether it was there.
    pub async fn remove_memo(&self, id: &str) -> Result<bool, Error> {
        if !is_valid_key(id) {
            return Ok(false);
        }
        match self.inner.backend.remove_memo(id).await {
            Err(error) if is_missing_method(&error) => Ok(self.inner.local_memos.remove(id)),
            result => result,
        }
    }
}

/// Checks that every backend can store a memo.
fn check_memo(memo: &Memo) -> Result<(), Error> {
    check_id(&memo.thread)?;
    if is_valid_key(&memo.id) && is_valid_key(&memo.key) && !memo.body.contains('\0') {
        return Ok(());
    }
    let hint = format!("use no NUL, and at most {MAX_KEY_BYTES} bytes in its id and in its key");
    Err(Error::new(
        Code::InvalidInput,
        "the memo is not valid",
        hint,
    ))
}

fn is_valid_key(key: &str) -> bool {
    key.len() <= MAX_KEY_BYTES && !key.contains('\0')
}
