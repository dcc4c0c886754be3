//! Tests that are wrong in themselves, or for their team.

use std::fs;

use handover::testing::{Runner, Test};
use handover::{Code, Error};
use proptest::prelude::{ProptestConfig, proptest};
use serde_json::json;

use super::{Workshop, usual_team};
use crate::support::assert_contains;

async fn mistake_in(text: &str) -> Error {
    let workshop = Workshop::default();
    let schema = json!({"type": "object", "properties": {"dollars": {"type": "integer"}}});
    let pay = workshop.tool("pay").parameters(schema);
    let team = workshop.team().update("front", |front| front.tool(pay));

    match Test::parse("test.toml", text) {
        Ok(test) => {
            let runner = Runner::new(&team.build().unwrap());
            runner.run(&[test]).await.unwrap_err()
        }
        Err(mistake) => mistake,
    }
}

#[tokio::test]
async fn a_mistake_in_a_turn_shows_its_line_and_a_remedy() {
    for (line, remedy) in [
        ("sayz = 'x'", "did you mean `says`?"),
        ("never_call = ['refund']", "did you mean `never_calls`?"),
        ("status = 'complete'", "did you mean `completed`?"),
        ("agent = 'biling'", "did you mean `billing`?"),
        ("path = ['front', 'Billing']", "did you mean `billing`?"),
        ("to = 'biling'", "did you mean `billing`?"),
        ("calls = ['lokup']", "did you mean `lookup`?"),
        (
            "never_calls = [{ tool = 'refnd' }]",
            "did you mean `refund`?",
        ),
        (
            "never_calls = [{ tool = 'pay', arguments = { dolars = 1 } }]",
            "`dollars`?",
        ),
        (
            "calls = [{ tool = 'pay', argument = {} }]",
            "did you mean `arguments`?",
        ),
        (
            "never_calls = [{ tool = 'transfer_to_desk', arguments = { reasn = 'x' } }]",
            "did you mean `reason`?",
        ),
        ("calls = 'lookup'", "put [ and ] around the value"),
        ("says = []", "checks nothing"),
        ("blocked_by = 'pii'", "the team has no guardrails"),
        ("says = '(open'", "mend the pattern"),
        ("says = ''", "write what to look for"),
        ("context = 'pro'", "expected a table"),
        ("context = { x = nan }", "JSON has no number"),
        ("reason = 'why'", "goes only with `approve`"),
        ("attach = 'gone.png'", "gone.png cannot be read"),
        ("stop_after_calls = true", "add `calls`"),
        ("history = []", "move it above the first [table]"),
        ("says = “x”", "curly quote"),
    ] {
        let mistake = mistake_in(&format!("[[turn]]\nuser = 'Hi.'\n{line}")).await;

        assert_eq!(mistake.code(), Code::InvalidInput, "{line}");
        assert_contains(mistake.message(), "test.toml:3:");
        assert_contains(mistake.message(), line);
        assert_contains(&mistake.to_string(), remedy);
    }
}

#[tokio::test]
async fn a_mistake_in_a_stand_in_shows_its_line_and_a_remedy() {
    for (line, remedy) in [
        ("tools.lokup.result = 1", "did you mean `lookup`?"),
        ("tools.lookup.reslt = 1", "did you mean `result`?"),
        ("tools.lookup = 'found'", "a table with a `result`"),
        ("tools.lookup = {}", "exactly one of"),
        (
            "tools.lookup = { result = 1, real = true }",
            "exactly one of",
        ),
        (
            "tools.lookup = { error = 'x', sets = {} }",
            "has no `result`",
        ),
        (
            "tools.lookup = { result = 1, transfer = 'biling' }",
            "`billing`?",
        ),
        ("tools.transfer_to_desk.error = 'x'", "is a transfer"),
    ] {
        let mistake = mistake_in(&format!("\n{line}\n[[turn]]\nuser = 'Hi.'")).await;

        assert_contains(mistake.message(), "test.toml:2:");
        assert_contains(&mistake.to_string(), remedy);
    }
}

#[tokio::test]
async fn a_test_that_does_nothing_or_two_things_at_once_is_a_mistake() {
    for (text, cause) in [
        ("", "the test has no message"),
        ("[[turns]]\nuser = 'Hi.'", "did you mean `turn`?"),
        ("[turn]\nuser = 'Hi.'", "begin each turn with [[turn]]"),
        ("[[turn]]\nsays = 'x'", "a turn must do one thing"),
        (
            "[[turn]]\nuser = 'Hi.'\napprove = true",
            "must do one thing",
        ),
        ("[[turn]]\nuser = ' '", "the message is empty"),
    ] {
        assert_contains(&mistake_in(text).await.to_string(), cause);
    }
}

#[tokio::test]
async fn no_tests_are_no_pass() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("team.toml"), "[agents.a]").unwrap();

    assert!(Runner::new(&usual_team()).run(&[]).await.is_err());
    for path in [folder.path(), &folder.path().join("gone")] {
        let error = Test::find([path]).unwrap_err();
        assert_contains(error.message(), "no tests were found");
    }
}

#[test]
fn a_folder_gives_each_test_once_and_the_mistakes_of_all() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::create_dir_all(path("deep/.hidden")).unwrap();
    for name in ["b.toml", "deep/A.TOML", "deep/.hidden/c.toml", "notes.md"] {
        fs::write(path(name), "\u{feff}[[turn]]\r\nuser = 'Hi.'\r\n").unwrap();
    }
    fs::write(path("script.toml"), "[[reply]]\nsay = 'Hello.'").unwrap();

    let tests = Test::find([folder.path(), &path("b.toml")]).unwrap();
    fs::write(path("x.toml"), "[[turns]]").unwrap();
    fs::write(path("y.toml"), "[[turn").unwrap();
    let mistakes = Test::find([folder.path()]).unwrap_err();

    let names: Vec<&str> = tests.iter().map(Test::name).collect();
    assert_eq!(
        names,
        [path("b.toml"), path("deep/A.TOML")].map(|path| path.display().to_string())
    );
    assert_contains(mistakes.message(), "x.toml:1:");
    assert_contains(mistakes.message(), "y.toml:1:");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(20),
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_mangled_test_is_read_or_refused_with_its_name(
        start in 0..300usize,
        length in 0..12usize,
        inserted in r#"[\[\]{}="'.,\né0-9a-z ]{0,4}"#,
    ) {
        let mut text = String::from(r#"
            context = { plan = "pro" }
            history = [{ role = "user", content = "Hi." }]
            tools.lookup = [{ arguments = { id = 1 }, result = [1, 2.5] }, { error = "no" }]
            [[turn]]
            user = "Hello."
            joined = [{ user = "Oh.", after = 1 }]
            calls = ["lookup", { tool = "refund", arguments = {} }]
            says = ["a+"]
        "#);
        text.replace_range(start..start + length, &inserted);

        if let Err(mistake) = Test::parse("test.toml", &text) {
            assert!(mistake.message().starts_with("test.toml"), "{mistake}");
        }
    }
}
