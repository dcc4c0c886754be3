//! How the SQLite and Postgres backends search by words.
//!
//! Each command adds a row of terms, so that a long thread is never indexed anew. A full-text index
//! finds the rows that have a term, which is quick unless the term is everywhere. But such a term is
//! also in the first threads of the list, and is found by checking those.

use std::collections::BTreeSet;

use async_trait::async_trait;
use handover_core::Error;

use super::listing::{Listing, Order, ThreadInfo};
use super::search::{Term, Words};

/// A term is common if this many rows have it.
pub(super) const COMMON_ROWS: usize = 2000;

/// How many threads are checked for common terms before the index is asked after all.
const WINDOW: usize = 1000;

/// The most terms that the index is asked about.
const MAX_LOOKUPS: usize = 4;

/// The most terms in a row. A `tsvector` of Postgres holds at most a megabyte.
const MAX_ROW_TERMS: usize = 20_000;

/// A `Plan` says how one statement finds threads by their terms. The default asks for no terms.
#[derive(Clone, Default)]
pub(super) struct Plan {
    /// The terms that are looked up in the full-text index, which holds hidden ones too.
    pub looked_up: Vec<Term>,
    /// The terms that each remaining thread's own rows are checked for.
    pub checked: Vec<Term>,
    /// Checks only this many threads from the start of the list.
    pub window: Option<usize>,
}

impl Plan {
    fn looking_up(looked_up: &[Term], terms: &[Term], listing: &Listing) -> Self {
        let mut checked = terms.to_vec();
        if !listing.as_customer {
            checked.retain(|term| !looked_up.contains(term));
        }
        Self {
            looked_up: looked_up.to_vec(),
            checked,
            window: None,
        }
    }

    pub(super) fn has_terms(&self) -> bool {
        !self.looked_up.is_empty() || !self.checked.is_empty()
    }
}

/// The two questions that a search asks of a database.
#[async_trait]
pub(super) trait FullText: Sync {
    /// Returns whether at least [`COMMON_ROWS`] rows have a term.
    async fn is_common(&self, term: Term) -> Result<bool, Error>;

    /// Returns the threads that meet both a listing and a plan.
    async fn select(&self, listing: &Listing, plan: &Plan) -> Result<Vec<ThreadInfo>, Error>;
}

/// Does what [`Backend::search`](super::Backend::search) describes.
pub(super) async fn search(
    db: &impl FullText,
    listing: &Listing,
    terms: &[Term],
) -> Result<Vec<ThreadInfo>, Error> {
    if terms.is_empty() {
        return db.select(listing, &Plan::default()).await;
    }

    let likely_rarest = &terms[..terms.len().min(MAX_LOOKUPS)];
    for &term in likely_rarest {
        if !db.is_common(term).await? {
            let plan = Plan::looking_up(&[term], terms, listing);
            return db.select(listing, &plan).await;
        }
    }

    let in_window = Plan {
        looked_up: Vec::new(),
        checked: terms.to_vec(),
        window: Some(WINDOW),
    };
    let found = db.select(listing, &in_window).await?;
    if listing.limit == Some(found.len()) || fits_in_window(db, listing).await? {
        return Ok(found);
    }

    let plan = Plan::looking_up(likely_rarest, terms, listing);
    db.select(listing, &plan).await
}

async fn fits_in_window(db: &impl FullText, listing: &Listing) -> Result<bool, Error> {
    let window = Listing {
        limit: Some(WINDOW),
        ..listing.clone()
    };
    let threads = db.select(&window, &Plan::default()).await?;
    Ok(threads.len() < WINDOW)
}

/// Returns what follows `ORDER BY`.
pub(super) fn sort_keys(order: Order) -> &'static str {
    match order {
        Order::Updated => "updated DESC, id DESC",
        Order::Waiting => "waiting_since, id",
    }
}

/// Returns the rows that hold a set of terms, each with spaces between its terms.
fn rows_of(terms: &BTreeSet<Term>) -> Vec<String> {
    let terms: Vec<String> = terms.iter().map(Term::to_string).collect();
    let rows = terms.chunks(MAX_ROW_TERMS);
    rows.map(|row| row.join(" ")).collect()
}

/// Some [`Words`] as the databases store them.
#[derive(Default)]
pub(super) struct WordRows {
    /// The index of the first record that the words were taken from, if there are any words.
    pub from: Option<i64>,
    pub shown: Vec<String>,
    pub hidden: Vec<String>,
}

impl WordRows {
    pub(super) fn of(words: Option<&Words>) -> Self {
        let Some(words) = words else {
            return Self::default();
        };
        Self {
            from: Some(words.from as i64),
            shown: rows_of(&words.shown),
            hidden: rows_of(&words.hidden),
        }
    }
}
