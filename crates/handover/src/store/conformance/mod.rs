//! The tests that a [`Backend`] must pass.
//!
//! Use [`check_core`] for a backend that has only the required methods, [`check_with`] for one that
//! has some of the optional parts, and [`check`] for one that has them all.
//!
//! ```
//! use handover::store::{Memory, conformance};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! conformance::check(async |lease_time| Memory::default().with_lease_time(lease_time)).await;
//! # }
//! ```

mod attachments;
mod listing;
mod memos;
mod optional;
mod required;
mod search;
mod support;
mod tallies;

use std::time::Duration;

use self::support::SHORT_LEASE;
use super::backend::Backend;
use super::lease::LEASE_TIME;

/// An optional part of a [`Backend`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part {
    /// [`Backend::request_cancel`].
    Cancel,
    /// [`Backend::list`].
    List,
    /// [`Backend::heads`].
    Heads,
    /// [`Backend::delete`].
    Delete,
    /// [`Backend::queue`] and [`Backend::leave_queue`].
    Queue,
    /// [`Backend::claim_notices`] and [`Backend::settle_notice`].
    Notices,
    /// [`Backend::put_memo`] and the four methods after it.
    Memos,
    /// [`Backend::keeps_attachments`] and [`Backend::attachment`].
    Attachments,
    /// [`Backend::keeps_index`] and the three methods after it.
    Search,
    /// [`Backend::add_tallies`], which needs [`Part::Search`].
    Tallies,
    /// [`Backend::forget_user`].
    Forget,
}

const ALL_PARTS: &[Part] = &[
    Part::Cancel,
    Part::List,
    Part::Heads,
    Part::Delete,
    Part::Queue,
    Part::Notices,
    Part::Memos,
    Part::Attachments,
    Part::Search,
    Part::Tallies,
    Part::Forget,
];

/// Checks a backend that implements every method.
///
/// Each check runs on a new, empty backend, which `make` returns with the given lease time.
///
/// # Panics
///
/// Panics at the first check that fails.
pub async fn check<B: Backend>(make: impl AsyncFn(Duration) -> B) {
    check_with(ALL_PARTS, make).await;
}

/// Checks the required methods and these optional parts. [`check`] describes `make`.
///
/// # Panics
///
/// Panics at the first check that fails.
pub async fn check_with<B: Backend>(parts: &[Part], make: impl AsyncFn(Duration) -> B) {
    check_core(&make).await;

    if parts.contains(&Part::Cancel) {
        optional::a_request_to_cancel_reaches_only_the_holder(&make(LEASE_TIME).await).await;
    }
    if parts.contains(&Part::List) {
        listing::threads_are_listed_by_status(&make(LEASE_TIME).await).await;
        listing::a_list_is_narrowed_and_paged(&make(LEASE_TIME).await).await;
        listing::a_list_is_narrowed_by_team_and_by_incidents(&make(LEASE_TIME).await).await;
        listing::an_append_with_no_records_changes_only_the_summary(&make(LEASE_TIME).await).await;
        listing::a_thread_whose_lease_expired_is_not_held(&make(SHORT_LEASE).await).await;
    }
    if parts.contains(&Part::Heads) {
        optional::only_threads_with_records_have_a_head(&make(LEASE_TIME).await).await;
    }
    if parts.contains(&Part::Queue) {
        optional::a_queue_keeps_its_order(&make(LEASE_TIME).await).await;
        optional::a_ticket_that_is_not_renewed_loses_its_place(&make(SHORT_LEASE).await).await;
    }
    if parts.contains(&Part::Notices) {
        optional::a_notice_is_kept_until_it_is_settled(&make(LEASE_TIME).await).await;
        optional::a_team_claims_only_its_own_notices(&make(LEASE_TIME).await).await;
    }
    if parts.contains(&Part::Memos) {
        memos::memos_are_found_by_key_in_the_order_in_which_they_came(&make(LEASE_TIME).await)
            .await;
        memos::a_memo_that_is_replaced_keeps_its_place(&make(LEASE_TIME).await).await;
        memos::one_of_many_racers_claims_a_memo(&make(LEASE_TIME).await).await;
        memos::a_hold_runs_out_unless_it_is_renewed(&make(LEASE_TIME).await).await;
        memos::a_memo_outlives_a_lease_that_appended_nothing(&make(LEASE_TIME).await).await;
    }
    if parts.contains(&Part::Attachments) {
        attachments::attachments_are_stored_with_their_batch_or_not_at_all(&make(LEASE_TIME).await)
            .await;
    }
    if parts.contains(&Part::Search) {
        search::all_of_a_summary_is_kept_and_narrows_a_search(&make(LEASE_TIME).await).await;
        search::the_longest_wait_comes_first_on_every_page(&make(LEASE_TIME).await).await;
        search::all_words_must_be_somewhere_in_a_thread(&make(LEASE_TIME).await).await;
        search::a_gap_in_the_index_is_listed_until_it_is_filled(&make(LEASE_TIME).await).await;
    }
    if parts.contains(&Part::Tallies) {
        tallies::a_tally_replaces_the_one_with_its_number(&make(LEASE_TIME).await).await;
        tallies::tallies_are_narrowed_by_team(&make(LEASE_TIME).await).await;
        tallies::indexing_adds_the_tallies_that_are_missing(&make(LEASE_TIME).await).await;
    }
    if parts.contains(&Part::Forget) {
        search::a_users_threads_are_forgotten_whoever_holds_them(&make(LEASE_TIME).await).await;
    }
    if parts.contains(&Part::Forget) && parts.contains(&Part::Memos) {
        search::a_forgotten_user_has_no_memos(&make(LEASE_TIME).await).await;
    }
    if parts.contains(&Part::Delete) {
        check_what_deleting_removes(parts, make).await;
    }
}

async fn check_what_deleting_removes<B: Backend>(
    parts: &[Part],
    make: impl AsyncFn(Duration) -> B,
) {
    optional::a_deleted_thread_starts_afresh(&make(LEASE_TIME).await).await;

    if parts.contains(&Part::Attachments) {
        attachments::a_deleted_thread_has_no_attachments(&make(LEASE_TIME).await).await;
    }
    if parts.contains(&Part::Heads) {
        optional::a_deleted_thread_has_no_head(&make(LEASE_TIME).await).await;
    }
    if parts.contains(&Part::Notices) {
        optional::a_deleted_thread_has_no_notices(&make(LEASE_TIME).await).await;
    }
    if parts.contains(&Part::Memos) {
        memos::a_deleted_thread_has_no_memos(&make(LEASE_TIME).await).await;
    }
    if parts.contains(&Part::Search) {
        search::a_deleted_thread_has_no_words(&make(LEASE_TIME).await).await;
    }
    if parts.contains(&Part::Tallies) {
        tallies::a_deleted_thread_has_no_tallies(&make(LEASE_TIME).await).await;
    }
}

/// Checks only the required methods, those for leases and the log. [`check`] describes `make`.
///
/// # Panics
///
/// Panics at the first check that fails.
pub async fn check_core<B: Backend>(make: impl AsyncFn(Duration) -> B) {
    required::records_come_back_exactly_and_in_order(&make(LEASE_TIME).await).await;
    required::one_of_many_racers_gets_the_lease(&make(LEASE_TIME).await).await;
    required::an_append_at_the_wrong_place_adds_nothing(&make(LEASE_TIME).await).await;
    required::a_released_lease_is_no_longer_valid(&make(LEASE_TIME).await).await;
    required::an_expired_lease_is_valid_until_another_is_granted(&make(SHORT_LEASE).await).await;
    required::renewing_moves_the_expiry(&make(LEASE_TIME).await).await;
}
