//! `handover threads list`.

use handover::store::{Listing, Order, ThreadInfo};
use handover::{Error, Name, Status};
use serde_json::json;

use crate::args::ListArgs;
use crate::options::Options;
use crate::output;

pub(super) async fn list(args: ListArgs, options: &Options) -> Result<(), Error> {
    let store = options.store.open().await?;
    let order = if args.waiting {
        Order::Waiting
    } else {
        Order::Updated
    };
    let listing = Listing {
        status: args.status,
        has_incidents: args.incidents,
        waits_for: args.waits_for,
        user: args.user.map(Name::from),
        words: args.search.unwrap_or_default(),
        order,
        limit: args.limit,
        ..Listing::default()
    };
    let threads = store.page(&listing).await?;

    if options.json {
        output::json(&json!({"threads": threads}));
    } else if threads.is_empty() {
        output::note(&format!("no such threads in {}", options.store));
    } else if args.waiting {
        let header = ["THREAD", "USER", "SINCE", "HOLDER", "NEEDS"].map(String::from);
        let rows: Vec<_> = threads.iter().map(inbox_row).collect();
        output::table(&header, &rows);
    } else {
        let header = ["THREAD", "STATUS", "AGENT", "UPDATED", "INCIDENTS"].map(String::from);
        let rows: Vec<_> = threads.iter().map(row).collect();
        output::table(&header, &rows);
    }
    Ok(())
}

fn row(thread: &ThreadInfo) -> Vec<String> {
    let status = match thread.summary.status {
        // No process holds the lease, so the one that started the run has died.
        Some(Status::Running) if !thread.held => "interrupted".to_owned(),
        Some(status) => status.to_string(),
        None => "imported".to_owned(),
    };
    let incidents = match thread.summary.incidents {
        0 => "-".to_owned(),
        count => count.to_string(),
    };

    vec![
        thread.id.to_string(),
        status,
        or_dash(thread.summary.agent.as_deref()),
        output::time(thread.updated),
        incidents,
    ]
}

fn inbox_row(thread: &ThreadInfo) -> Vec<String> {
    let summary = &thread.summary;
    let preview = &summary.preview;
    let needs = match (&preview.incident, &preview.pending) {
        (Some(incident), _) => incident.clone(),
        (None, Some(pending)) => format!("approve {pending}"),
        (None, None) => format!("answer: {}", or_dash(preview.message.as_deref())),
    };
    // A cell is one line.
    let words: Vec<&str> = needs.split_whitespace().collect();

    vec![
        thread.id.to_string(),
        or_dash(summary.user.as_deref()),
        output::time(summary.waiting_since.unwrap_or_default()),
        or_dash(summary.holder.as_deref()),
        words.join(" "),
    ]
}

fn or_dash(text: Option<&str>) -> String {
    text.unwrap_or("-").to_owned()
}
