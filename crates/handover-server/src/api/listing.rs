//! The route that lists threads.

use axum::Json;
use handover::store::{Listing, Order, Preview, Summary, ThreadInfo};
use handover::{Code, Error, Name, Status, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::auth::{Caller, Role, Visibility};
use crate::error::{ApiError, invalid_input};
use crate::extract::{ApiRequest, Query};

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1000;

/// The query of a request to list threads.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListQuery {
    /// Lists only this customer's threads. An application must give one, and a customer must not.
    user: Option<Name>,
    /// Lists only the threads that have all of these words.
    #[serde(rename = "q")]
    words: Option<String>,
    /// With `waiting`, lists only the threads that need a person, the longest wait first.
    order: Option<Order>,
    status: Option<Status>,
    /// With `true`, lists only the threads that have incidents.
    incidents: Option<bool>,
    /// Lists only the threads whose id begins with this.
    prefix: Option<String>,
    /// The most threads on the page. The default is 100.
    #[schemars(range(min = 1, max = MAX_PAGE_SIZE))]
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

/// One page of threads. By default, the most recently changed comes first.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Page {
    threads: Vec<ThreadInfo>,
    /// The `cursor` of the next page, if there is one.
    next: Option<String>,
}

/// Returns one page of threads.
pub(crate) async fn list(
    request: ApiRequest,
    Query(query): Query<ListQuery>,
) -> Result<Json<Page>, ApiError> {
    let page_size = query.limit.unwrap_or(DEFAULT_PAGE_SIZE);
    if !(1..=MAX_PAGE_SIZE).contains(&page_size) {
        let message = format!("`limit` is not from 1 to {MAX_PAGE_SIZE}");
        return Err(invalid_input(message, "page on with `cursor`").into());
    }

    let is_redacted = request.caller.visibility == Visibility::Redacted;
    let has_incidents = query.incidents == Some(true);
    if has_incidents && is_redacted {
        let message = "incidents are for operators";
        return Err(Error::new(Code::Forbidden, message, "leave `incidents` out").into());
    }

    let mut listing = Listing {
        user: listed_user(&request.caller, query.user)?,
        words: query.words.unwrap_or_default(),
        as_customer: is_redacted,
        order: query.order.unwrap_or_default(),
        status: query.status,
        has_incidents,
        prefix: query.prefix.unwrap_or_default(),
        // One thread more than fits shows whether there is a next page.
        limit: Some(page_size + 1),
        ..Listing::default()
    };
    if let Some(cursor) = &query.cursor {
        listing.after = Some(parse_cursor(cursor)?);
    }
    let mut threads = request.state.store.page(&listing).await?;

    let mut next = None;
    if threads.len() > page_size {
        threads.truncate(page_size);
        next = threads
            .last()
            .map(|last| format_cursor(listing.order, last));
    }
    if is_redacted {
        threads = threads.into_iter().map(redacted).collect();
    }
    Ok(Json(Page { threads, next }))
}

/// Returns the user whose threads a caller is shown, or `None` for those of all users.
fn listed_user(caller: &Caller, asked: Option<Name>) -> Result<Option<Name>, Error> {
    let identity = &caller.identity;
    if asked.is_some() {
        identity.check_may_send("user")?;
        return Ok(asked);
    }
    match identity.role {
        Role::Customer => Ok(identity.user.clone()),
        Role::Application => Err(Error::new(
            Code::Forbidden,
            "the list of all threads is for operators",
            "ask for one customer's with `user`",
        )),
        Role::Operator => Ok(None),
    }
}

/// Returns a row as an end user may see it. A field that is not named here is left empty.
fn redacted(mut thread: ThreadInfo) -> ThreadInfo {
    let whole = thread.summary;
    thread.summary = Summary {
        status: whole.status,
        agent: whole.agent,
        team: whole.team,
        user: whole.user,
        waits_for: whole.waits_for,
        waiting_since: whole.waiting_since,
        preview: Preview {
            message: whole.preview.message,
            ..Preview::default()
        },
        ..Summary::default()
    };
    thread
}

/// Returns the cursor for the threads that come after this one.
fn format_cursor(order: Order, thread: &ThreadInfo) -> String {
    let (time, id) = order.cursor(thread);
    format!("{time}:{id}")
}

/// Returns the time and the id that [`format_cursor`] wrote.
fn parse_cursor(cursor: &str) -> Result<(Timestamp, Name), Error> {
    if let Some((time, id)) = cursor.split_once(':')
        && let Ok(time) = time.parse()
    {
        return Ok((time, id.into()));
    }

    let hint = "pass the `next` of the page before";
    Err(invalid_input("`cursor` is not valid", hint))
}
