//! Logs that a release wrote must give every agent the view that this release gave it.
//!
//! Each folder in `tests/golden` was recorded with the release that it is named for, and is never
//! edited. A `.log.jsonl` is the log of a random team or of a test. The `.views.jsonl` beside it holds
//! the view behind each model request, and every agent's view after each run.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use handover_core::{Entry, Event, EventKind, Message, Record, ThreadState};
use serde::Deserialize;
use serde_json::Value;

const LOG_ENDING: &str = ".log.jsonl";
const VIEWS_ENDING: &str = ".views.jsonl";

/// What one agent saw after a number of records.
#[derive(Debug, PartialEq, Deserialize)]
struct PinnedView {
    after: usize,
    agent: String,
    view: Vec<Message>,
}

impl PinnedView {
    fn of(thread: &ThreadState, agent: &str, after: usize) -> Self {
        let view = thread.view(agent).into_iter();
        Self {
            after,
            agent: agent.into(),
            view: view.map(std::borrow::Cow::into_owned).collect(),
        }
    }
}

fn golden_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden")
}

fn golden_logs() -> Vec<PathBuf> {
    let mut logs = Vec::new();
    for release in fs::read_dir(golden_folder()).unwrap() {
        for file in fs::read_dir(release.unwrap().path()).unwrap() {
            let path = file.unwrap().path();
            if path.to_string_lossy().ends_with(LOG_ENDING) {
                logs.push(path);
            }
        }
    }
    assert!(!logs.is_empty());
    logs
}

fn read_lines(path: &Path) -> Vec<String> {
    let text = fs::read_to_string(path).unwrap();
    text.lines().map(String::from).collect()
}

fn read_log(path: &Path) -> Vec<Record> {
    let lines = read_lines(path);
    lines
        .iter()
        .map(|line| Record::decode(line).unwrap())
        .collect()
}

fn pinned_views(log_path: &Path) -> Vec<PinnedView> {
    let path = log_path.to_string_lossy().replace(LOG_ENDING, VIEWS_ENDING);
    let lines = read_lines(Path::new(&path));
    lines
        .iter()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Folds a log, and takes views at the moments at which the pinned ones were taken.
fn views_of(log: &[Record]) -> Vec<PinnedView> {
    let mut thread = ThreadState::default();
    let mut views = Vec::new();

    for record in log {
        thread.apply(record).unwrap();
        let after = thread.len();

        if let Some(event) = Event::of(record, &thread)
            && let EventKind::ModelRequest { .. } = event.kind
        {
            let own_or_delegates = thread.subject_of(&record.entry).unwrap();
            views.push(PinnedView::of(own_or_delegates, &event.agent, after));
        }
        if matches!(record.entry, Entry::RunFinished { .. }) || after == log.len() {
            for agent in thread.agents() {
                views.push(PinnedView::of(&thread, &agent, after));
            }
        }
    }
    views
}

#[test]
fn every_agent_sees_what_it_saw_in_the_release() {
    for path in golden_logs() {
        let views = views_of(&read_log(&path));

        let pinned = pinned_views(&path);
        assert_eq!(views.len(), pinned.len(), "{}", path.display());
        for (view, pinned) in views.iter().zip(&pinned) {
            assert_eq!(view, pinned, "{}", path.display());
        }
    }
}

#[test]
fn a_move_that_shows_less_is_noticed() {
    let path = &golden_folder().join("0.1.0/01.log.jsonl");
    let mut log = read_log(path);

    for record in &mut log {
        if let Entry::Moved(moved) = &mut record.entry {
            moved.kept = 0;
            moved.view.clear();
        }
    }

    assert_ne!(views_of(&log), pinned_views(path));
}

#[test]
fn every_entry_is_still_written_as_the_release_wrote_it() {
    for path in golden_logs() {
        for line in read_lines(&path) {
            let stored = Record::decode(&line).unwrap();

            let written_anew = Record::new(stored.at, stored.entry);

            assert_eq!(written_anew.encode(), line);
        }
    }
}

/// Returns the kinds of entry that a log can hold, which the error for an unknown kind lists.
fn known_entry_kinds() -> BTreeSet<String> {
    let error = Record::decode(r#"{"v":1,"at":0,"entry":{"?":{}}}"#).unwrap_err();

    // Every second piece lies between two backticks. The first of those is the unknown kind.
    let quoted_names = error.message().split('`').skip(1).step_by(2);
    quoted_names.skip(1).map(String::from).collect()
}

#[test]
fn the_golden_logs_hold_every_kind_of_entry() {
    let mut kinds = BTreeSet::new();
    for line in golden_logs().iter().flat_map(|path| read_lines(path)) {
        let record: Value = serde_json::from_str(&line).unwrap();
        kinds.extend(record["entry"].as_object().unwrap().keys().cloned());
    }

    assert_eq!(kinds, known_entry_kinds());
}
