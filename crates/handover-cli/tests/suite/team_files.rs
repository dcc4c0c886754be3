//! What a team file can say, and how its mistakes are shown.

use handover::{Reply, Request, Script, TeamFile};
use serde_json::json;

use crate::support::process::{Finish, Finished};
use crate::support::sandbox::Sandbox;
use crate::support::{assert_contains, assert_lacks, exit};

/// Runs `handover check` on a file that has a model on line 1, `[agents.a]` on line 2, and `text`
/// from line 3 on.
pub fn check(text: &str) -> Finished {
    let sandbox = Sandbox::empty();
    let team = format!("model = 'ollama/qwen3'\n[agents.a]\n{text}");
    sandbox.write("team.toml", &team);
    sandbox.handover("check team.toml")
}

/// Asserts that [`check`] refuses `text`, names this line of the file, and says `explanation`.
#[track_caller]
pub fn assert_mistake(text: &str, line: usize, explanation: &str) {
    check(text)
        .assert_exit(exit::USAGE)
        .assert_stderr_has(&format!("team.toml:{line}:"))
        .assert_stderr_has(explanation);
}

#[test]
fn a_misspelt_name_gets_a_suggestion() {
    assert_mistake("instrutions = 'x'", 3, "did you mean `instructions`?");
    assert_mistake("after_answer = 'retrun'", 3, "did you mean `return`?");

    let in_a_handoff = "handoffs = [\n  { to = 'b', veiw = 'all' },\n]\n[agents.b]";
    assert_mistake(in_a_handoff, 4, "did you mean `view`?");

    let of_a_tool = "tools = ['refnud']\n[tools.refund]\ncommand = ['true']";
    assert_mistake(of_a_tool, 3, "did you mean `refund`?");

    let of_a_quirk = "[providers.groq.quirks]\nimage = false";
    assert_mistake(of_a_quirk, 4, "did you mean `images`?");
}

#[test]
fn a_mistake_in_the_toml_shows_its_line_and_a_remedy() {
    assert_mistake("description = “Help”", 3, "curly quote");
    assert_mistake("description\u{a0}= 'Help'", 3, "no-break space");
    assert_mistake("notify = 'http://localhost'", 3, "above the first [table]");
    assert_mistake("max_turns = 'ten'", 3, "invalid type");
    assert_mistake("instructions = 'open", 3, "string");
}

#[test]
fn a_mistake_in_an_agent_shows_its_line_and_a_remedy() {
    assert_mistake("instructions = '{{ name'", 3, "template");
    assert_mistake("model = 'nowhere/m'", 3, "no provider `nowhere`");
    assert_mistake("model = 'script:absent.toml'", 3, "absent.toml");
    assert_mistake("output_schema = { type = 'thing' }", 3, "JSON Schema");
    assert_mistake("[agents.A]", 3, "`a` and `A`");
}

#[test]
fn a_mistake_in_a_handoff_or_a_delegate_shows_its_line_and_a_remedy() {
    let unknown_view = "handoffs = [{ to = 'b', view = 'some' }]\n[agents.b]";
    assert_mistake(unknown_view, 3, "last_user");

    let unknown_target = "handoffs = [\n  'b',\n  'c',\n]\n[agents.b]";
    assert_mistake(unknown_target, 5, "no agent has that id");

    let broken_condition = "handoffs = [{ to = 'b', when = 'plan ==' }]\n[agents.b]";
    assert_mistake(broken_condition, 3, "condition");

    let human_delegate = "delegates = ['b']\nhandoffs = ['b']\n[agents.b]\nhuman = true";
    assert_mistake(human_delegate, 3, "is a person");
}

#[test]
fn a_mistake_in_a_tool_or_a_guardrail_shows_its_line_and_a_remedy() {
    assert_mistake("[tools.t]", 3, "exactly one of");
    assert_mistake("[tools.t]\nurl = 'localhost:80'", 4, "http://");
    assert_mistake("[guardrails.g]\ndeny = '('", 4, "pattern");

    let bad_timeout = "[tools.t]\ncommand = ['true']\ntimeout = 'soon'";
    assert_mistake(bad_timeout, 5, "duration");

    let outside_schema =
        "[tools.t]\ncommand = ['true']\nparameters = { '$ref' = 'file:///absent.json' }";
    assert_mistake(outside_schema, 5, "no other file");
}

#[test]
fn a_mistake_is_underlined() {
    let checked = check("tools = ['refund']");

    let excerpt = concat!(
        "team.toml:3:10: there is no [tools.refund]\n",
        " 3 | tools = ['refund']\n",
        "   |          ^^^^^^^^\n",
    );
    checked.assert_stderr_has(excerpt);
}

#[test]
fn all_mistakes_are_shown_at_once() {
    check("handoffs = ['a', 'b']\ntools = ['t']")
        .assert_exit(exit::USAGE)
        .assert_stderr_has("3 problems");
}

#[test]
fn a_key_that_was_put_in_the_file_is_not_repeated() {
    let lines_with_a_key = [
        "api_key = 'sk-tulip'",
        "api_key_env = 'sk-tulip'",
        "headers = { x = 'sk-tulip', y = 1 }",
    ];

    for line in lines_with_a_key {
        let checked = check(&format!("[providers.openai]\n{line}")).assert_exit(exit::USAGE);
        assert_lacks(&checked.stderr, "tulip");
    }
}

#[test]
fn check_warns_of_dead_ends_unreachable_agents_and_missing_keys() {
    let team = "
        handoffs = ['b']
        [agents.b]
        model = 'openai/m'
        [agents.end]
    ";

    check(team)
        .assert_success()
        .assert_stderr_has("`b` is a dead end")
        .assert_stderr_has("`end` is unreachable")
        .assert_stderr_has("OPENAI_API_KEY");
}

#[test]
fn check_draws_the_team() {
    let sandbox = Sandbox::starter();

    let graph = sandbox.handover("check team.toml --graph").assert_success();

    assert!(graph.stdout.starts_with("flowchart"), "{graph:?}");
    assert_contains(&graph.stdout, "a0 -->|approval| a3");
    assert_eq!(graph.stderr, "");
}

#[test]
fn a_file_saved_on_windows_works_from_any_folder() {
    let sandbox = Sandbox::starter();
    for name in ["team.toml", "script.toml"] {
        let text = sandbox.read(name).replace('\n', "\r\n");
        sandbox.write(name, &format!("\u{feff}{text}"));
    }
    let elsewhere = Sandbox::empty();

    let run = elsewhere
        .command("run")
        .arg(sandbox.path("team.toml"))
        .arg("My invoice?")
        .finish();

    run.assert_success().assert_stdout_has("ch_302");
}

/// Sends a message on which `a` tries a handoff that needs a `plan`, to an agent whose
/// instructions need a `name`.
fn try_handoff_with_context(context: &str) -> Finished {
    let team = r#"
        handoffs = [{ to = "b", when = "plan == 'pro'" }]
        [agents.b]
        instructions = "Help {{ name }}."
    "#;
    let sandbox = Sandbox::with_tools(&["transfer_to_b"], team);
    sandbox.replace("script.toml", "when =", "agent = 'a'\nwhen =");

    let mut command = sandbox.command("run team.toml transfer_to_b --json");
    command.args(["--context", context]).finish()
}

#[test]
fn a_handoff_is_not_offered_while_its_condition_is_false() {
    let run = try_handoff_with_context("{}");

    assert_eq!(run.first_tool_result()["code"], "unknown_tool");
}

#[test]
fn instructions_that_print_a_missing_name_fail_the_run() {
    let run = try_handoff_with_context(r#"{"plan": "pro"}"#);

    run.assert_exit(exit::FAILURE)
        .assert_stderr_has("pass a context with name");
}

#[test]
fn conditions_and_instructions_read_the_context() {
    let run = try_handoff_with_context(r#"{"plan": "pro", "name": "acme"}"#);

    assert_eq!(run.assert_success().json()["path"], json!(["a", "b"]));
}

/// Loads a team whose root `a` is defined by `root_table`, and returns the root's first request.
async fn first_request(root_table: &str) -> Request<'static> {
    let sandbox = Sandbox::with_tools(&[], root_table);
    let file = TeamFile::load(sandbox.path("team.toml")).unwrap();
    let recorder = Script::new().agent("a", [Reply::say("Hello.")]);
    let builder = file.team.extend();
    let builder = builder.update("a", |root| root.model(recorder.clone()));

    builder.build().unwrap().run("Hi.").await.unwrap();
    recorder.requests().remove(0)
}

#[tokio::test]
async fn an_agents_model_settings_reach_its_requests() {
    let root_table = "
        temperature = 0.5
        max_tokens = 64
        body.reasoning_effort = 'low'
    ";

    let settings = first_request(root_table).await.settings;

    assert_eq!(settings.temperature, Some(0.5));
    assert_eq!(settings.max_tokens, Some(64));
    assert_eq!(settings.body["reasoning_effort"], "low");
}

#[tokio::test]
async fn a_templates_first_sentence_describes_its_agent_if_it_is_plain_text() {
    let team = "
        handoffs = ['plain', 'templated', 'described']

        [agents.plain]
        instructions = 'Handles invoices. Greet {{ name }}.'

        [agents.templated]
        instructions = 'Greet {{ name }}. Handles bugs.'

        [agents.described]
        description = 'Orders'
        instructions = 'Handles parcels. Greet {{ name }}.'
    ";

    let transfers = first_request(team).await.tools;

    assert_contains(&transfers[0].description, "Handles invoices.");
    assert_lacks(&transfers[1].description, "Greet");
    assert_contains(&transfers[2].description, "Orders");
    assert_lacks(&transfers[2].description, "parcels");
}

#[test]
fn each_kind_of_guardrail_blocks() {
    let guardrail_tables = [
        "deny = 'hello'",
        "profanity = true",
        "max_chars = 5",
        "command = ['false']",
    ];

    for table in guardrail_tables {
        let team = format!("input_guardrails = ['g']\n[guardrails.g]\n{table}");
        let sandbox = Sandbox::with_tools(&[], &team);

        let run = sandbox
            .send("hello, you bastard")
            .assert_exit(exit::STOPPED);

        assert_eq!(run.json()["blocked"]["guardrail"], "g", "{table}");
    }
}

#[test]
fn a_guardrail_that_gives_no_verdict_fails_the_run() {
    let guardrail_tables = [
        "judge = 'Be nice.'",
        "command = ['sleep', '9']\ntimeout = '50ms'",
    ];

    for table in guardrail_tables {
        let team = format!("input_guardrails = ['g']\n[guardrails.g]\n{table}");
        let sandbox = Sandbox::with_tools(&[], &team);

        let run = sandbox.send("Hello.").assert_exit(exit::FAILURE);

        assert_eq!(run.json()["error"]["code"], "guardrail", "{table}");
    }
}

#[test]
fn a_team_is_named_after_its_file_unless_it_has_a_name() {
    let sandbox = Sandbox::starter();
    let team_of_thread = || {
        sandbox.send("Hello").assert_success();
        sandbox.handover("threads list --json").json()["threads"][0]["team"].clone()
    };

    assert_eq!(team_of_thread(), "team");
    sandbox.prepend("team.toml", "name = 'support'");
    assert_eq!(team_of_thread(), "support");
}

#[test]
fn a_name_that_is_not_valid_is_shown_with_its_line() {
    let sandbox = Sandbox::starter();
    sandbox.prepend("team.toml", "name = ' '");

    sandbox
        .handover("check team.toml")
        .assert_exit(exit::USAGE)
        .assert_stderr_has("team.toml:1:")
        .assert_stderr_has("name is not valid");
}

/// Has the model call `roll` twice in one reply, and returns how many lines are then in `rolls`.
fn count_rolls(sandbox: &Sandbox) -> usize {
    let rules = "
        [[reply]]
        calls = [{ call = 'roll' }, { call = 'roll' }]
        [[reply]]
        after = 'roll'
        say = 'Rolled.'
    ";
    sandbox.write("script.toml", rules);

    sandbox.send("Roll twice.").assert_success();
    sandbox.read("rolls").lines().count()
}

#[test]
fn an_equal_call_runs_again_only_if_its_tool_is_repeatable_or_idempotent() {
    for (key, rolls) in [("", 1), ("repeatable = true", 2), ("idempotent = true", 2)] {
        let team = format!(
            "tools = ['roll']\n[tools.roll]\ncommand = ['sh', '-c', 'echo 4 >> rolls']\n{key}"
        );

        let sandbox = Sandbox::with_tools(&[], &team);

        assert_eq!(count_rolls(&sandbox), rolls, "{key}");
    }
}

/// An MCP server whose tool `roll` adds a line to the file `rolls`.
const DICE_SERVER: &str = r#"
    while read -r request; do
        case $request in
            *'"initialize"'*) result='"protocolVersion": "2025-06-18", "capabilities": {},
                "serverInfo": {"name": "dice", "version": "1"}' ;;
            *'"tools/list"'*) result='"tools": [
                {"name": "roll", "inputSchema": {"type": "object"}}]' ;;
            *'"tools/call"'*) result='"content": []'; echo 4 >> rolls ;;
            *) continue ;;
        esac
        id=$(echo "$request" | sed 's/.*"id":\([0-9]*\).*/\1/')
        echo '{"jsonrpc": "2.0", "id": '$id', "result": {'$result'}}'
    done
"#;

fn with_a_dice_server(key: &str) -> Sandbox {
    let team = format!("mcp = ['dice']\n[mcp.dice]\ncommand = ['sh', 'dice.sh']\n{key}");
    let sandbox = Sandbox::with_tools(&[], &team);
    sandbox.write("dice.sh", DICE_SERVER);
    sandbox
}

#[test]
fn an_mcp_servers_tool_can_be_repeatable() {
    assert_eq!(count_rolls(&with_a_dice_server("")), 1);
    assert_eq!(count_rolls(&with_a_dice_server("repeatable = ['roll']")), 2);
}

#[test]
fn a_repeatable_tool_that_the_mcp_server_lacks_fails_the_run() {
    with_a_dice_server("repeatable = ['rol']")
        .send("Hi.")
        .assert_exit(exit::FAILURE)
        .assert_stderr_has("`rol`");
}

/// Creates a team whose tool returns an address, which a guardrail with `table` then checks.
fn with_a_result_guardrail(table: &str) -> Sandbox {
    let team = format!(
        "
        tools = ['t']
        result_guardrails = ['g']
        [tools.t]
        command = ['echo', 'Write to tulip@example.com']
        [guardrails.g]
        {table}
        "
    );
    Sandbox::with_tools(&["t"], &team)
}

#[test]
fn a_result_guardrail_masks_or_blocks_a_result_before_it_is_stored() {
    let cases = [
        ("mask = ['email']", "Write to [email]"),
        ("deny = '@'", "withheld"),
    ];

    for (table, expected) in cases {
        let sandbox = with_a_result_guardrail(table);

        let run = sandbox.send("t").assert_success();

        assert_contains(&run.first_tool_result().to_string(), expected);
        assert_lacks(&sandbox.handover("threads export t").stdout, "tulip");
    }
}

#[test]
fn with_restore_a_tool_gets_the_masked_value_even_in_a_later_process() {
    let team = "
        tools = ['mail']
        input_guardrails = ['pii']
        result_guardrails = ['pii']
        [tools.mail]
        command = ['tee', 'arguments']
        approval = true
        [guardrails.pii]
        mask = ['email']
        restore = true
    ";
    let sandbox = Sandbox::with_tools(&["mail"], team);
    let rule = "[[reply]]\ncall = 'mail'\narguments = { to = '[email]' }";
    sandbox.prepend("script.toml", rule);
    sandbox
        .send("Mail tulip@example.com")
        .assert_exit(exit::WAITING);

    let approved = sandbox.on_thread("approve").assert_success();

    assert_contains(&sandbox.read("arguments"), "tulip@example.com");
    assert_lacks(&approved.stdout, "tulip");
    assert_lacks(&sandbox.handover("threads export t").stdout, "tulip");
}

#[test]
fn a_mistake_in_a_result_guardrail_or_in_restore_shows_its_line() {
    assert_mistake("result_guardrails = ['pii']", 3, "no [guardrails.pii]");
    assert_mistake("[guardrails.g]\ndeny = 'x'\nrestore = true", 3, "no `mask`");
}
