//! The table that shows what the receiver of a handoff sees under each `view`.

use super::page::Page;
use crate::support::BILLING_QUESTION;
use crate::support::sandbox::Sandbox;

/// Returns the cells of a table's row, without the backticks around them.
fn cells(row: &str) -> Vec<&str> {
    let cells = row.trim_matches('|').split('|');
    cells.map(|cell| cell.trim().trim_matches('`')).collect()
}

/// Holds the page's conversation, and returns the first line of each message sent to `technical`.
fn messages_sent_under(view: &str) -> Vec<String> {
    let sandbox = Sandbox::starter();
    sandbox.replace("team.toml", r#""last_user""#, view);
    sandbox.send(BILLING_QUESTION).assert_success();
    sandbox.send("Also, the app crashes.").assert_success();

    let shown = sandbox.handover("threads show t --agent technical");
    let mut messages: Vec<String> = shown.stdout.lines().map(String::from).collect();
    messages.retain(|line| !line.starts_with(' '));
    // The last message is the agent's own answer.
    messages.pop();
    messages
}

#[test]
fn each_view_holds_exactly_the_messages_that_the_table_marks() {
    let page = Page::named("handoffs.md");
    let from_table = page
        .prose()
        .skip_while(|line| !line.starts_with("| Message |"));
    let table: Vec<_> = from_table
        .take_while(|line| !line.is_empty())
        .map(cells)
        .collect();
    let [header, _rule, rows @ ..] = table.as_slice() else {
        panic!("the page has no table of views");
    };

    for (column, view) in header.iter().enumerate().skip(1) {
        let marked: Vec<_> = rows.iter().filter(|row| row[column] == "✓").collect();
        let sent = messages_sent_under(view);

        assert_eq!(sent.len(), marked.len(), "{view}: {sent:#?}");
        for (message, row) in sent.iter().zip(marked) {
            let start = row[0].trim_end_matches('…');
            assert!(message.starts_with(start), "{view}: {message}");
        }
    }
}
