//! What a team file can say, and how its mistakes are shown.

use serde_json::json;

use crate::sandbox::*;

fn check(team: &str) -> Finished {
    let it = Sandbox::empty();
    it.write(
        "team.toml",
        &format!("model = 'ollama/qwen3'\n[agents.a]\n{team}"),
    );
    it.handover(&["check", "team.toml"])
}

#[test]
fn a_mistake_shows_its_line_and_a_remedy() {
    let mistakes = [
        ("instrutions = 'x'", 3, "did you mean `instructions`?"),
        (
            "handoffs = [\n  { to = 'b', veiw = 'all' },\n]\n[agents.b]",
            4,
            "did you mean `view`?",
        ),
        (
            "handoffs = [{ to = 'b', view = 'some' }]\n[agents.b]",
            3,
            "last_user",
        ),
        (
            "handoffs = [\n  'b',\n  'c',\n]\n[agents.b]",
            5,
            "no agent has that id",
        ),
        (
            "handoffs = [{ to = 'b', when = 'plan ==' }]\n[agents.b]",
            3,
            "condition",
        ),
        ("after_answer = 'retrun'", 3, "did you mean `return`?"),
        ("description = “Help”", 3, "curly quote"),
        ("description\u{a0}= 'Help'", 3, "no-break space"),
        ("notify = 'http://localhost'", 3, "above the first [table]"),
        (
            "delegates = ['b']\nhandoffs = ['b']\n[agents.b]\nhuman = true",
            3,
            "is a person",
        ),
        ("max_turns = 'ten'", 3, "invalid type"),
        ("instructions = '{{ name'", 3, "template"),
        ("instructions = 'open", 3, "string"),
        ("model = 'nowhere/m'", 3, "no provider `nowhere`"),
        ("model = 'script:absent.toml'", 3, "absent.toml"),
        ("output_schema = { type = 'thing' }", 3, "JSON Schema"),
        (
            "tools = ['refnud']\n[tools.refund]\ncommand = ['true']",
            3,
            "did you mean `refund`?",
        ),
        ("[agents.A]", 3, "`a` and `A`"),
        ("[tools.t]", 3, "exactly one of"),
        ("[tools.t]\nurl = 'localhost:80'", 4, "http://"),
        (
            "[tools.t]\ncommand = ['true']\ntimeout = 'soon'",
            5,
            "duration",
        ),
        (
            "[tools.t]\ncommand = ['true']\nparameters = { '$ref' = 'file:///absent.json' }",
            5,
            "no other file",
        ),
        ("[guardrails.g]\ndeny = '('", 4, "pattern"),
        (
            "[providers.groq.quirks]\nimage = false",
            4,
            "did you mean `images`?",
        ),
    ];
    for (team, line, remedy) in mistakes {
        check(team)
            .exits(2)
            .complains(&format!("team.toml:{line}:"))
            .complains(remedy);
    }
}

#[test]
fn all_mistakes_are_shown_at_once() {
    check("handoffs = ['a', 'b']\ntools = ['t']")
        .exits(2)
        .complains("3 problems");
}

#[test]
fn a_key_that_was_put_in_the_file_is_not_repeated() {
    for line in [
        "api_key = 'sk-tulip'",
        "api_key_env = 'sk-tulip'",
        "headers = { x = 'sk-tulip', y = 1 }",
    ] {
        assert!(
            !check(&format!("[providers.openai]\n{line}"))
                .exits(2)
                .stderr
                .contains("tulip")
        );
    }
}

#[test]
fn check_warns_and_draws() {
    let team = "handoffs = ['b']\n[agents.b]\nmodel = 'openai/m'\n[agents.end]";
    check(team)
        .exits(0)
        .complains("`b` is a dead end")
        .complains("`end` is unreachable")
        .complains("OPENAI_API_KEY");
    let graph = Sandbox::new()
        .handover(&["check", "team.toml", "--graph"])
        .exits(0);
    assert!(
        graph.stdout.starts_with("flowchart")
            && graph.stdout.contains("a0 -->|approval| a3")
            && graph.stderr.is_empty()
    );
}

#[test]
fn a_file_saved_on_windows_works_from_any_folder() {
    let (it, elsewhere) = (Sandbox::new(), Sandbox::empty());
    for name in ["team.toml", "script.toml"] {
        it.write(
            name,
            &format!("\u{feff}{}", it.read(name).replace('\n', "\r\n")),
        );
    }
    assert!(
        elsewhere
            .handover(&["run", it.path("team.toml").to_str().unwrap(), "My invoice?"])
            .exits(0)
            .stdout
            .contains("ch_302")
    );
}

#[test]
fn conditions_and_instructions_read_the_context() {
    let team = "handoffs = [{ to = 'b', when = \"plan == 'pro'\" }]\n[agents.b]\ninstructions = 'Help {{ name }}.'";
    let it = Sandbox::with_tools(&["transfer_to_b"], team);
    it.write(
        "script.toml",
        &it.read("script.toml")
            .replace("when =", "agent = 'a'\nwhen ="),
    );
    let run = |context| {
        it.handover(&[
            "run",
            "team.toml",
            "transfer_to_b",
            "--json",
            "--context",
            context,
        ])
    };
    assert_eq!(run("{}").result()["code"], "unknown_tool");
    run(r#"{"plan": "pro"}"#)
        .exits(1)
        .complains("pass a context with name");
    assert_eq!(
        run(r#"{"plan": "pro", "name": "acme"}"#).exits(0).json()["path"],
        json!(["a", "b"])
    );
}

#[test]
fn each_kind_of_guardrail_blocks() {
    let kinds = [
        "deny = 'hello'",
        "profanity = true",
        "max_chars = 5",
        "judge = 'Be nice.'",
        "command = ['false']",
        "command = ['sleep', '9']\ntimeout = '50ms'",
    ];
    for kind in kinds {
        let it = Sandbox::with_tools(
            &[],
            &format!("input_guardrails = ['g']\n[guardrails.g]\n{kind}"),
        );
        assert_eq!(
            it.send("hello, you bastard").exits(4).json()["blocked"]["guardrail"],
            "g"
        );
    }
}

#[test]
fn init_writes_the_schema_for_editors_and_shells_get_completions() {
    let it = Sandbox::new();
    assert!(
        it.read("team.toml")
            .starts_with("#:schema ./team.schema.json\n")
    );
    assert_eq!(
        it.handover(&["schema"]).exits(0).stdout,
        it.read("team.schema.json")
    );
    it.write(
        "completions",
        &it.handover(&["completions", "bash"]).exits(0).stdout,
    );
    let ask = "source completions; COMP_WORDS=(handover app); COMP_CWORD=1; _handover handover app handover; echo $COMPREPLY";
    assert_eq!(
        finish(it.program("bash", &["-c", ask]).spawn().unwrap()).stdout,
        "approve\n"
    );
}
