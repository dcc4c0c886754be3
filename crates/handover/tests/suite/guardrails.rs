//! What guardrails do, and that what they keep out is nowhere.

use std::sync::Arc;

use handover::*;
use parking_lot::Mutex;
use serde_json::json;

use crate::support::*;

fn masks() -> Guardrail {
    Guardrail::mask(
        "pii",
        [
            Personal::Email,
            Personal::Phone,
            Personal::Card,
            Personal::Iban,
            Personal::Ssn,
        ],
    )
}

async fn objection(guardrail: Guardrail, text: &str) -> Option<String> {
    let it = Scenario::new()
        .agent("triage", |it| it.input_guardrail(guardrail))
        .replies("triage", [say("Hi.")]);
    it.send(text)
        .await
        .blocked
        .map(|block| block.reason.to_string())
}

#[tokio::test]
async fn text_streams_through_masks_and_waits_for_anything_else() {
    let reply = "Write to a@example.com or call +44 20 7946 0958 about card 4111 1111 1111 1111";
    for (also_deny, streams) in [(false, true), (true, false)] {
        let it = Scenario::new()
            .agent("triage", |it| it.output_guardrail(masks()))
            .billing([say(reply)]);
        let it = it.agent("billing", |it| {
            if also_deny {
                it.output_guardrail(Guardrail::deny("no", "tulip").unwrap())
            } else {
                it
            }
        });
        assert_eq!(
            it.send(QUESTION).await.text(),
            "Write to [email] or call [phone] about card [card]"
        );
        assert_eq!(
            it.streamed(),
            "Write to [email] or call [phone] about card [card]"
        );
        assert_eq!(it.events_of("text.delta").len() > 1, streams);
    }
}

#[tokio::test]
async fn json_is_checked_as_it_reads_and_stays_json() {
    let it = Scenario::new().agent("triage", |it| {
        it.output_guardrail(masks())
            .output_schema(&json!({"type": "object"}))
    });
    let it = it.replies(
        "triage",
        [say(
            "```json\n{\"to\": \"x\\na\\u0040example.com\", \"card\": 4111111111111111}\n```",
        )],
    );
    assert_eq!(
        it.send("Hi.").await.text(),
        r#"{"to":"x\n[email]","card":"[card]"}"#
    );
}

#[tokio::test]
async fn a_tool_guardrail_rejects_rewrites_or_asks() {
    let large = Guardrail::new("large", async |it: Inspection| {
        if it.text.contains("999") {
            Verdict::ask("it is large")
        } else {
            Verdict::Allow
        }
    });
    let it = Scenario::new()
        .team(|team| team.on_tool_error(OnToolError::Fail))
        .agent("billing", |it| {
            it.tool_guardrail(large)
                .tool_guardrail_on(masks(), ["lookup_invoice"])
                .tool_guardrail(Guardrail::deny("no", "password").unwrap())
        });
    let calls = Reply::call("refund", r#"{"a": "999 \u0070assword"}"#)
        .and_call("lookup_invoice", r#"{"a": "999 a@example.com"}"#);
    let it = it.billing([calls, say("Done.")]);

    let pending = it.send(QUESTION).await.pending;
    assert_eq!(pending.len(), 1, "no one may overrule a rejection");
    assert_eq!(
        (pending[0].arguments.as_str(), pending[0].reason.as_str()),
        (r#"{"a":"999 [email]"}"#, "it is large")
    );
    assert_eq!(
        results(&it.watch(it.thread().approve()).await.unwrap(), 1),
        ["guardrail_rejected", "49 USD"]
    );
    assert_eq!(
        it.events_of("tool.start").last().unwrap()["arguments"],
        json!({"a": "999 [email]"})
    );
}

#[tokio::test(start_paused = true)]
async fn a_guardrail_that_fails_panics_or_hangs_blocks() {
    let fails = Guardrail::fallible("g", async |it: Inspection| {
        Err::<Verdict, _>(format!("cannot read {}", it.text))
    });
    assert_eq!(
        objection(fails, "tulip").await.unwrap(),
        "the guardrail failed: cannot read …"
    );
    assert!(
        objection(Guardrail::new("g", async |_| panic!("a bug")), "Hi.")
            .await
            .unwrap()
            .contains("panicked")
    );
    assert!(
        objection(Guardrail::new("g", |_| std::future::pending()), "Hi.")
            .await
            .unwrap()
            .contains("timed out")
    );
}

#[tokio::test]
async fn a_judge_counts_in_usage_but_not_in_turns_and_an_unclear_one_blocks() {
    let judge = |word| {
        Guardrail::judge(
            "judge",
            Script::new().agent("judge", [say(word).using(7, 1)]),
            "No politics.",
        )
    };
    assert!(
        objection(judge("**BLOCK**"), "Vote!")
            .await
            .unwrap()
            .contains("policy")
    );
    assert!(
        objection(judge("I would allow it."), "Vote!")
            .await
            .unwrap()
            .contains("neither")
    );
    let it = Scenario::new()
        .agent("triage", |it| it.input_guardrail(judge("Allow.")))
        .replies("triage", [say("Hi.")]);
    let outcome = it.thread().send("Hi.").max_turns(1).await.unwrap();
    assert_eq!((outcome.text(), outcome.usage.input), ("Hi.", 7));
}

#[cfg(unix)]
#[tokio::test]
async fn a_command_allows_by_silence_and_blocks_by_status_or_verdict() {
    let shell = |script| Guardrail::command("g", Program::new(["sh", "-c", script]));
    assert_eq!(
        objection(
            shell(r#"test "$(cat) $HANDOVER_STAGE" = "Hi. input""#),
            "Hi."
        )
        .await,
        None
    );
    assert_eq!(
        objection(shell("cat; exit 3"), "Hi.").await.unwrap(),
        "its command ended with exit status: 3"
    );
    assert_eq!(
        objection(
            shell(r#"echo '{"verdict": "block", "reason": "no"}'"#),
            "Hi."
        )
        .await
        .unwrap(),
        "no"
    );
    assert!(
        objection(shell("echo fine"), "Hi.")
            .await
            .unwrap()
            .contains("no verdict")
    );
    assert!(
        objection(Guardrail::command("g", Program::new(["./absent"])), "Hi.")
            .await
            .unwrap()
            .contains("could not be started")
    );
}

#[cfg(feature = "profanity")]
#[tokio::test]
async fn profanity_is_blocked_and_innocent_words_are_not() {
    for text in [
        "this is fucking broken",
        "what a load of sh1t",
        "you BITCH!",
        "f*ck this",
    ] {
        assert!(
            objection(Guardrail::profanity("g"), text).await.is_some(),
            "{text}"
        );
    }
    for text in [
        "Assess my class in Scunthorpe, Essex.",
        "Push it, kill the process, I hate this bug.",
        "Order #455, 8008 USD, xxx-1234, booking 8C8K4E, gift_card_1646646",
    ] {
        assert_eq!(
            objection(Guardrail::profanity("g"), text).await,
            None,
            "{text}"
        );
    }
}

#[derive(Clone, Default)]
struct Trace(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Trace {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn what_is_blocked_or_masked_is_in_no_event_trace_database_or_later_request() {
    let thinking = |mut reply: Reply| {
        reply.message.reasoning =
            serde_json::from_value(json!({"stamp": "s", "native": "I think of zq6"})).unwrap();
        reply
    };
    let masks = masks();
    let (deny, folder, trace) = (
        Guardrail::deny("no", "forbidden").unwrap(),
        tempfile::tempdir().unwrap(),
        Trace::default(),
    );
    let mut it = Scenario::new().agent("triage", |it| {
        it.input_guardrail(masks.clone())
            .input_guardrail(deny.clone())
            .output_guardrail(masks)
    });
    it = it
        .agent("technical", |it| it.output_guardrail(deny))
        .agent("billing", |it| it.handoff("technical"));
    it = it.billing([
        thinking(say("Asking zq3@example.com now.").and_call("lookup_invoice", "")),
        say("Done, zq4@example.com"),
        Reply {
            finish: Finish::Length,
            ..say("Write to zq7@exam")
        },
        transfer("technical"),
        say("Bye."),
    ]);
    it = it.replies(
        "technical",
        [thinking(
            say("zq5 is forbidden").and_call("nothing", r#"{"a": "zq5"}"#),
        )],
    );
    it.store = Store::sqlite(folder.path().join("threads.db")).unwrap();

    let (mut everything, mut statuses) = (String::new(), Vec::new());
    for text in [
        "zq1 is forbidden",
        "I am zq2@example.com",
        "More.",
        "A bug.",
        "Thanks.",
    ] {
        let (tracer, file) = (
            Tracer::new(trace.clone()),
            Attachment::bytes("a.txt", "text/plain", b"cc zq8@example.com"),
        );
        let result = it
            .watch(
                it.thread()
                    .send(text)
                    .attach(file)
                    .key(&statuses.len().to_string()),
            )
            .on_event(move |it| tracer.show(it))
            .await;
        let outcome = result.unwrap_or_else(|error| error.outcome().unwrap().clone());
        everything += &format!("{outcome:?}");
        statuses.push(outcome.status);
    }
    assert_eq!(
        statuses,
        [
            Status::Blocked,
            Status::Completed,
            Status::Failed,
            Status::Blocked,
            Status::Completed
        ]
    );

    let files = std::fs::read_dir(folder.path())
        .unwrap()
        .flat_map(|file| std::fs::read(file.unwrap().path()).unwrap());
    let database = String::from_utf8_lossy(&files.collect::<Vec<_>>()).into_owned();
    assert!(
        database.contains("I am [email]"),
        "the search can see into the database"
    );
    everything += &format!(
        "{database} {:?} {:?} {}",
        it.events(),
        it.script.requests(),
        String::from_utf8_lossy(&trace.0.lock())
    );
    assert!((1..=8).all(|number| !everything.contains(&format!("zq{number}"))));
}

#[tokio::test]
async fn file_names_and_text_files_in_any_encoding_are_checked() {
    let utf16: Vec<_> = "\u{feff}a@example.com"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let files = [
        Attachment::bytes("a@example.com", "text/plain", b"caf\xe9 a@example.com"),
        Attachment::bytes("b", "unknown/unknown", &utf16),
    ];
    let it = Scenario::new()
        .agent("triage", |it| it.input_guardrail(masks()))
        .replies("triage", [say("Hi.")]);
    files
        .into_iter()
        .fold(it.thread().send("Look."), Run::attach)
        .await
        .unwrap();
    assert_eq!(it.log().await.matches("[email]").count(), 3);
}

#[tokio::test]
async fn a_repeated_key_hides_nothing_and_masked_arguments_are_handed_on_masked() {
    let it = Scenario::new().team(|team| team.show_transfers(true));
    let it = it.agent("triage", |it| {
        it.tool_guardrail(masks())
            .output_schema(&json!({}))
            .output_guardrail(Guardrail::mask("out", [Personal::Email]))
    });
    let it = it.replies(
        "triage",
        [Reply::call(
            "transfer_to_billing",
            r#"{"reason": "a@example.com"}"#,
        )],
    );
    let it = it.replies(
        "billing",
        [say(r#"{"to": "b@example.com", "to": ""}"#), say("{}")],
    );
    assert_eq!(it.send("Hi.").await.text(), "{}");
    assert!(!format!("{:?}", it.last_request("billing")).contains("example.com"));
}
