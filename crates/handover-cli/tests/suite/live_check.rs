//! `handover check --live`, and what `check` knows of providers without it.

use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::support::http::spawn_server;
use crate::support::mcp_server::{Mock, MockServer};
use crate::support::process::Finished;
use crate::support::sandbox::Sandbox;
use crate::support::{assert_contains, assert_lacks, exit};

/// Answers as the model that a request names would.
///
/// `mute` calls no tools, `locked` has a wrong key, and `cold` takes no temperature. Any other
/// calls the first tool that it is offered, once.
async fn complete(Json(request): Json<Value>) -> (StatusCode, Json<Value>) {
    let refuse = |status, message: &str| (status, Json(json!({"error": {"message": message}})));
    let model = &request["model"];
    if model == "locked" {
        return refuse(StatusCode::UNAUTHORIZED, "Wrong key.");
    }
    if model == "cold" && request.get("temperature").is_some() {
        return refuse(StatusCode::BAD_REQUEST, "'temperature' is not supported.");
    }

    let tool = &request["tools"][0]["function"]["name"];
    let last = request["messages"].as_array().unwrap().last().unwrap();
    let message = if model == "mute" {
        json!({"content": "Hello."})
    } else if tool.is_string() && last["role"] != "tool" {
        json!({"tool_calls": [{"id": "a", "function": {"name": tool, "arguments": "{}"}}]})
    } else {
        json!({"content": "ALLOW"})
    };
    (
        StatusCode::OK,
        Json(json!({"choices": [{"message": message}]})),
    )
}

/// Creates a sandbox whose providers `mock` and `ollama` are a server of those models.
async fn with_team(team: &str) -> Sandbox {
    let loaded = json!({"models": [{"name": "small:latest", "context_length": 4096}]});
    let router = Router::new()
        .route("/v1/chat/completions", post(complete))
        .route("/api/ps", get(async move || Json(loaded)));
    let url = spawn_server(router).await;

    let sandbox = Sandbox::empty();
    sandbox.write("team.toml", team);
    for provider in ["mock", "ollama"] {
        let line = format!("providers.{provider}.base_url = '{url}/v1'");
        sandbox.prepend("team.toml", &line);
    }
    sandbox
}

fn check_live(sandbox: &Sandbox) -> Finished {
    sandbox.handover("check team.toml --live")
}

#[tokio::test(flavor = "multi_thread")]
async fn each_model_fallback_and_judge_is_tried_once_and_no_tool_runs() {
    let team = "
        model = 'mock/main'
        tools.pay.command = ['touch', 'paid']
        guardrails.polite = { judge = 'Be polite.', model = 'mock/judge' }

        [agents.a]
        handoffs = ['b']
        input_guardrails = ['polite']

        [agents.b]
        tools = ['pay']
        fallback_models = ['mock/spare']
    ";
    let sandbox = with_team(team).await;

    let checked = sandbox.handover("check team.toml --live --json");

    let report = checked.assert_success().json();
    assert_eq!(report["works"], true);
    let findings = report["live"].as_array().unwrap().iter();
    let tried: Vec<_> = findings
        .map(|finding| json!([finding["kind"], finding["name"], finding["used_by"]]))
        .collect();
    let expected = [
        json!(["model", "mock/main", ["a", "b"]]),
        json!(["model", "mock/spare", ["b"]]),
        json!(["judge", "mock/judge", ["polite"]]),
    ];
    assert_eq!(tried, expected);
    assert!(!sandbox.path("paid").exists());
    assert!(!sandbox.path(".handover").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn each_failure_is_named_with_its_remedy_and_fails_the_command() {
    let team = "
        model = 'mock/main'
        mcp.shop.command = ['false']
        guardrails.polite = { judge = 'Be polite.', model = 'mock/mute' }

        [agents.a]
        mcp = ['shop']
        input_guardrails = ['polite']
        fallback_models = ['mock/locked', 'mock/mute', 'openai/any']
    ";
    let sandbox = with_team(team).await;

    let checked = check_live(&sandbox)
        .assert_exit(exit::FAILURE)
        .assert_stdout_has("FAILS: MCP server shop (a)")
        .assert_stdout_has("works: model mock/main (a)")
        .assert_stdout_has("check the provider's key")
        .assert_stdout_has("did not hand off")
        .assert_stdout_has("OPENAI_API_KEY")
        .assert_stdout_has("neither ALLOW nor BLOCK");

    assert_lacks(&checked.stdout, "resume");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_quirk_that_was_learned_is_reported_as_a_setting() {
    let sandbox = with_team("model = 'mock/cold'\nagents.a.temperature = 0.2").await;

    check_live(&sandbox)
        .assert_success()
        .assert_stdout_has("quirks.temperature = false");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_mcp_server_is_listed_once_and_never_called_and_its_destructive_tool_is_named() {
    let server = MockServer::start(Mock::default()).await;
    let team = format!(
        "
        model = 'mock/main'
        mcp.shop.url = '{}'
        agents.a = {{ mcp = ['shop'], handoffs = ['b'] }}
        agents.b = {{ mcp = ['shop'] }}
        ",
        server.url()
    );

    let checked = check_live(&with_team(&team).await)
        .assert_success()
        .assert_stdout_has("works: MCP server shop (a, b)");

    assert_eq!(checked.stdout.matches("warning:").count(), 1);
    assert_contains(&checked.stdout, "`destroy`");
    assert!(server.calls().is_empty());
}

#[test]
fn a_script_is_not_tried() {
    check_live(&Sandbox::starter())
        .assert_success()
        .assert_stdout_has("it is a script");
}

#[tokio::test(flavor = "multi_thread")]
async fn ollamas_small_window_is_warned_of_before_and_during_a_run() {
    let sandbox = with_team("model = 'ollama/small'\n[agents.a]").await;

    let checked = check_live(&sandbox).assert_success();
    let short = sandbox.send("Hi.").assert_success();
    let long = sandbox.send(&"word ".repeat(5000)).assert_success();

    assert_contains(&checked.stderr, "OLLAMA_CONTEXT_LENGTH");
    assert_contains(&checked.stdout, "a context window of 4096 tokens");
    assert_lacks(&short.stderr, "Ollama");
    assert_contains(&long.stderr, "OLLAMA_CONTEXT_LENGTH");
}

#[test]
fn an_agent_with_a_context_window_is_not_warned_of_ollamas() {
    let sandbox = Sandbox::empty();
    let team = "model = 'ollama/m'\nagents.a.context_window = 3000";
    sandbox.write("team.toml", team);

    let checked = sandbox.handover("check team.toml").assert_success();

    assert_lacks(&checked.stderr, "Ollama");
}

#[test]
fn check_refuses_a_body_that_would_fail_every_run() {
    let cases = [
        ("agents.a.body.tools = [{ type = 'web_search' }]", 0),
        ("agents.a.body.tools = 'web_search'", exit::USAGE),
        ("agents.a.body.messages = []", exit::USAGE),
        ("providers.openai.body.input = 'x'\n[agents.a]", exit::USAGE),
    ];

    for (lines, status) in cases {
        let sandbox = Sandbox::empty();
        sandbox.write("team.toml", &format!("model = 'openai/m'\n{lines}"));

        sandbox.handover("check team.toml").assert_exit(status);
    }
}

#[test]
fn a_plain_check_points_to_the_live_one_if_the_team_has_mcp_servers() {
    let with_server = Sandbox::with_tools(&[], "mcp = ['s']\n[mcp.s]\ncommand = ['true']");

    let checked = with_server.handover("check team.toml").assert_success();

    assert_contains(&checked.stdout, "`handover check --live` starts them");
    assert_lacks(&checked.stderr, "--live");
    let silent = [
        with_server.handover("check team.toml --json"),
        with_server.handover("check team.toml --graph"),
        Sandbox::with_tools(&[], "").handover("check team.toml"),
    ];
    for checked in silent {
        assert_lacks(&checked.assert_success().stdout, "--live");
    }
}

#[test]
fn a_question_that_reads_an_unlisted_argument_is_a_warning_or_under_a_closed_schema_an_error() {
    let check = |name: &str, keywords: &str| {
        let table = format!(
            "command = ['true']
            confirm = 'Pay {{{{ arguments.{name} }}}} to {{{{ user.name }}}}?'
            parameters = {{ type = 'object', properties.amount = {{}}{keywords} }}"
        );
        Sandbox::with_one_tool(&table).handover("check team.toml")
    };
    let closed = ", additionalProperties = false";

    let warned = check("ammount", "").assert_success();
    let refused = check("ammount", closed);

    assert_contains(&warned.stderr, "did you mean `amount`?");
    assert_contains(&refused.stderr, "did you mean `amount`?");
    assert_lacks(&refused.stdout, "is valid");
    let extended = ", allOf = [{ properties.memo = {} }]";
    for checked in [check("amount.cents", closed), check("memo", extended)] {
        assert_lacks(&checked.assert_success().stderr, "does not list");
    }
}
