//! Memos that are kept in this process's memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use handover_core::{Name, Timestamp};
use parking_lot::Mutex;

use super::memos::{Memo, MemoQuery, StoredMemo};
use super::steady_clock::{steady_now, time_after};
use crate::plumbing::clock::now;

/// The most memos that [`LocalMemos::trim`] leaves.
const MAX_MEMOS: usize = 10_000;
/// The most bytes that [`LocalMemos::trim`] leaves in all bodies together.
const MAX_BODY_BYTES: usize = 64 * 1024 * 1024;

/// The memos of all threads. They behave as the methods of [`Backend`](super::Backend) describe.
#[derive(Default)]
pub(super) struct LocalMemos {
    table: Mutex<Table>,
}

/// A memo's place in the order in which the memos were first put.
type Place = u64;

#[derive(Default)]
struct Table {
    rows: BTreeMap<Place, Row>,
    by_id: HashMap<Name, Place>,
    by_key: HashMap<String, BTreeSet<Place>>,
    next_place: Place,
    /// The size of all bodies together.
    body_bytes: usize,
}

struct Row {
    memo: Memo,
    created: Timestamp,
    /// When the hold runs out, by the steady clock.
    expires: Timestamp,
}

impl LocalMemos {
    pub(super) fn put(&self, memo: &Memo, hold: Duration) {
        let mut table = self.table.lock();
        let mut row = Row {
            memo: memo.clone(),
            created: now(),
            expires: time_after(hold),
        };

        let place = table.by_id.get(&memo.id).copied();
        let place = place.unwrap_or(table.next_place);
        table.next_place += 1;
        if let Some(replaced) = table.remove(place) {
            row.created = replaced.created;
        }
        table.insert(place, row);
    }

    pub(super) fn find(&self, query: &MemoQuery) -> Vec<StoredMemo> {
        let table = self.table.lock();
        let Some(places) = table.by_key.get(&query.key) else {
            return Vec::new();
        };

        let rows = places.iter().map(|place| &table.rows[place]);
        let matching = rows.filter(|row| row.matches(query));
        let limit = query.limit.unwrap_or(usize::MAX);
        if query.newest_first {
            matching.rev().take(limit).map(Row::to_stored).collect()
        } else {
            matching.take(limit).map(Row::to_stored).collect()
        }
    }

    pub(super) fn hold(&self, id: &str, hold: Duration) {
        if let Some(row) = self.table.lock().row_mut(id) {
            row.expires = time_after(hold);
        }
    }

    pub(super) fn claim(&self, id: &str, hold: Duration) -> bool {
        match self.table.lock().row_mut(id) {
            Some(row) if !row.is_held() => {
                row.expires = time_after(hold);
                true
            }
            _ => false,
        }
    }

    pub(super) fn remove(&self, id: &str) -> bool {
        let mut table = self.table.lock();
        let Some(&place) = table.by_id.get(id) else {
            return false;
        };
        table.remove(place).is_some()
    }

    pub(super) fn remove_thread(&self, thread: &str) {
        let mut table = self.table.lock();
        let rows = table.rows.iter();
        let of_thread = rows.filter(|(_, row)| row.memo.thread == thread);
        let places: Vec<Place> = of_thread.map(|(place, _)| *place).collect();
        for place in places {
            table.remove(place);
        }
    }

    /// Removes the oldest memos until the rest are within the limits.
    ///
    /// A memo that is held stays, because someone is at work on it.
    pub(super) fn trim(&self) {
        let mut table = self.table.lock();
        while table.rows.len() > MAX_MEMOS || table.body_bytes > MAX_BODY_BYTES {
            let Some((&oldest, _)) = table.rows.iter().find(|(_, row)| !row.is_held()) else {
                return;
            };
            table.remove(oldest);
        }
    }
}

impl Table {
    fn row_mut(&mut self, id: &str) -> Option<&mut Row> {
        let place = self.by_id.get(id)?;
        self.rows.get_mut(place)
    }

    fn insert(&mut self, place: Place, row: Row) {
        let same_key = self.by_key.entry(row.memo.key.clone()).or_default();
        same_key.insert(place);
        self.by_id.insert(row.memo.id.clone(), place);
        self.body_bytes += row.memo.body.len();
        self.rows.insert(place, row);
    }

    fn remove(&mut self, place: Place) -> Option<Row> {
        let row = self.rows.remove(&place)?;
        self.body_bytes -= row.memo.body.len();
        self.by_id.remove(&row.memo.id);
        if let Some(same_key) = self.by_key.get_mut(&row.memo.key) {
            same_key.remove(&place);
            if same_key.is_empty() {
                self.by_key.remove(&row.memo.key);
            }
        }
        Some(row)
    }
}

impl Row {
    fn is_held(&self) -> bool {
        self.expires > steady_now()
    }

    /// Returns whether the memo meets a query's conditions other than its key.
    fn matches(&self, query: &MemoQuery) -> bool {
        if let Some(thread) = &query.thread
            && *thread != self.memo.thread
        {
            return false;
        }
        !(query.unheld && self.is_held())
    }

    fn to_stored(&self) -> StoredMemo {
        StoredMemo {
            memo: self.memo.clone(),
            created: self.created,
            held: self.is_held(),
        }
    }
}
