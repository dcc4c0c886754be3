//! The stores that come with handover, and the formats that they keep.

use handover::store::{Memory, conformance, parse_import};
use handover::{Code, Store};

use crate::support::*;

#[tokio::test]
async fn memory_conforms() {
    conformance::check(async |lease_time| Memory::default().with_lease_time(lease_time)).await;
}

#[tokio::test]
async fn a_thread_that_another_process_changed_or_replaced_is_read_anew() {
    let it = Scenario::new().replies("triage", vec![say("Yes."); 5]);
    let other = Store::new(it.disk.clone());
    it.send("One.").await;
    it.team.thread(&other, "t").send("Two.").await.unwrap();
    it.send("Three.").await;
    assert_eq!(it.sent_to("triage").len(), 5);

    other.delete("t").await.unwrap();
    it.team.thread(&other, "t").send("Anew.").await.unwrap();
    it.send("Again.").await;
    assert_eq!(
        it.sent_to("triage"),
        ["user: Anew.", "said: Yes.", "user: Again."]
    );
}

#[test]
fn a_log_of_a_later_version_is_refused_as_such() {
    for entry in [r#"{"teleported": {}}"#, r#"{"imported": {"messages": []}}"#] {
        let log = parse_import(&format!(r#"{{"v": 2, "at": 0, "entry": {entry}}}"#));
        let error = log
            .and_then(|log| Scenario::new().team.carry(&log).map(drop))
            .unwrap_err();
        assert_eq!(error.code(), Code::NewerFormat);
    }
}

#[tokio::test]
async fn chat_messages_import_as_people_save_them() {
    let json = r#"{"messages": [
        {"role": "system", "content": "Be nice."},
        {"role": "User", "content": [{"type": "text", "text": "Look."}, {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBO"}}]},
        {"role": "assistant", "content": null, "tool_calls": [
            {"id": "x", "function": {"name": "first", "arguments": "{}"}},
            {"id": "x", "function": {"name": "second", "arguments": {"a": 1}}},
            {"id": "y", "function": {"name": "unanswered", "arguments": ""}}]},
        {"role": "tool", "tool_call_id": "x", "content": "1"},
        {"role": "tool", "tool_call_id": "stray", "content": "?"},
        {"role": "tool", "tool_call_id": "x", "content": ""}]}"#;
    for saved in [
        json.into(),
        format!("\u{feff}\r\n{}\r\n\r\n", json.replace('\n', "\r\n")),
    ] {
        let it = Scenario::new().replies("triage", [say("Yes.")]);
        it.store
            .import("t", &parse_import(&saved).unwrap())
            .await
            .unwrap();
        it.send("Now?").await;
        assert_eq!(
            it.sent_to("triage"),
            [
                "user: Look. +file",
                "call: first",
                "call: second",
                "result: 1",
                "result: ",
                "user: Now?"
            ]
        );
        assert_eq!(
            it.store
                .import("t", &parse_import(json).unwrap())
                .await
                .unwrap_err()
                .code(),
            Code::WrongState
        );
    }
    for (bad, cause) in [
        ("", "empty"),
        ("{}", "no list"),
        (&json.repeat(2), "more than one"),
        (r#"[{"role": "bot"}]"#, "message 1"),
    ] {
        assert!(parse_import(bad).unwrap_err().message().contains(cause));
    }
}

#[cfg(feature = "sqlite")]
mod sqlite {
    use handover::store::Sqlite;

    use super::*;

    #[tokio::test]
    async fn sqlite_conforms() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Sqlite::open(folder.path().join(&*handover::new_id())).unwrap();
        conformance::check(async |lease_time| open().with_lease_time(lease_time)).await;
    }

    #[cfg(unix)]
    #[tokio::test]
    async fn only_the_owner_can_read_the_files_and_a_deleted_thread_leaves_no_trace() {
        use std::os::unix::fs::PermissionsExt;
        let (mut it, folder) = (
            Scenario::new().billing([say("Hi.")]),
            tempfile::tempdir().unwrap(),
        );
        it.store = Store::sqlite(folder.path().join("new/threads.db")).unwrap();
        it.send(QUESTION).await;
        it.store.delete("t").await.unwrap();
        let files: Vec<_> = std::fs::read_dir(folder.path().join("new"))
            .unwrap()
            .map(|file| file.unwrap().path())
            .collect();
        assert_eq!(files.len(), 3);
        for file in files {
            assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0);
            assert!(!String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains(QUESTION));
        }
    }

    #[tokio::test]
    async fn a_newer_foreign_or_damaged_database_is_refused_untouched() {
        let folder = tempfile::tempdir().unwrap();
        let changes = [
            ("PRAGMA user_version = 99", Code::NewerFormat),
            ("PRAGMA application_id = 7", Code::Store),
            (
                "DELETE FROM records WHERE position = (SELECT max(position) FROM records)",
                Code::Damaged,
            ),
            ("UPDATE records SET body = '{'", Code::Damaged),
        ];
        for (number, (sql, code)) in changes.into_iter().enumerate() {
            let (it, path) = (
                Scenario::new().billing([say("Hi.")]),
                folder.path().join(number.to_string()),
            );
            it.team
                .thread(&Store::sqlite(&path).unwrap(), "t")
                .send(QUESTION)
                .await
                .unwrap();
            let db = rusqlite::Connection::open(&path).unwrap();
            db.execute_batch(sql).unwrap();
            let records = || {
                db.query_row("SELECT group_concat(body) FROM records", [], |row| {
                    row.get::<_, String>(0)
                })
                .unwrap()
            };
            let before = records();
            let result = async {
                it.team
                    .thread(&Store::sqlite(&path)?, "t")
                    .send("More.")
                    .await
            }
            .await;
            assert_eq!((result.unwrap_err().code(), records()), (code, before));
        }
        std::fs::write(
            folder.path().join("text"),
            "This is no database. ".repeat(100),
        )
        .unwrap();
        assert_eq!(
            Store::sqlite(folder.path().join("text"))
                .err()
                .unwrap()
                .code(),
            Code::Damaged
        );
    }
}
