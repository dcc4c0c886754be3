//! What a team file takes from elsewhere, and what `check` knows of its templates and its tools.

use axum::Router;
use axum::extract::OriginalUri;
use axum::routing::post;
use handover::{Agent, Context, Script, Team, Tool, Transfer};
use serde_json::json;

use crate::support::http::spawn_server;
use crate::support::process::Finish;
use crate::support::sandbox::Sandbox;
use crate::support::{assert_contains, assert_lacks, exit};
use crate::team_files::{assert_mistake, check};

#[test]
fn instructions_are_read_from_a_file_however_it_was_saved() {
    let sandbox = Sandbox::with_tools(&[], "instructions_file = 'a.md'");
    let context = Context::new(&json!({"name": "Ada"})).unwrap();

    for text in [
        "Help {{ name }}.\nBe brief.",
        "\u{feff}Help {{ name }}.\r\nBe brief.\r\n",
    ] {
        sandbox.write("a.md", text);

        let instructions = sandbox.team().instructions("a", &context).unwrap();
        assert_eq!(instructions.as_str(), "Help Ada.\nBe brief.");
    }
}

#[test]
fn a_file_of_instructions_that_cannot_be_used_is_a_mistake() {
    assert_mistake("instructions_file = 'absent.md'", 3, "absent.md");
    assert_mistake("instructions = 'x'\ninstructions_file = 'a.md'", 4, "both");

    let sandbox = Sandbox::with_tools(&[], "instructions_file = 'a.md'");
    for (text, explanation) in [(" \n", "is empty"), ("Hi.\n{{ x | shout }}", "its line 2")] {
        sandbox.write("a.md", text);

        let checked = sandbox.handover("check team.toml");
        checked
            .assert_exit(exit::USAGE)
            .assert_stderr_has(explanation);
    }
}

#[test]
fn a_template_that_cannot_work_is_a_mistake_even_in_a_branch_that_is_not_taken() {
    let mistakes = [
        ("{% include 'a.md' %}", "cannot work"),
        ("{% include 'a.md' ignore missing %}", "cannot work"),
        ("{% import 'a.md' as a %}", "cannot work"),
        ("{% from 'a.md' import b %}", "cannot work"),
        ("{% extends 'a.md' %}", "cannot work"),
        ("{{ name | shout }}", "no filter `shout`"),
        ("{% filter shout %}x{% endfilter %}", "no filter `shout`"),
        ("{% block b %}{{ x | shout }}{% endblock %}", "no filter"),
        ("{{ names | map('shout') | join }}", "no filter `shout`"),
        ("{{ name is loud }}", "no test `loud`"),
        ("{{ users | selectattr('a', 'loud', 1) }}", "no test `loud`"),
        ("{{ now() }}", "no function `now`"),
        ("{{ name.upper() }}", "value | upper"),
        ("{{ self.intro() }}", "no block `intro`"),
    ];

    for (template, explanation) in mistakes {
        let line = format!("instructions = \"{{% if rare %}}{template}{{% endif %}}\"");
        assert_mistake(&line, 3, explanation);
    }
    let condition = "handoffs = [{ to = 'b', when = 'plan | shout' }]\n[agents.b]";
    assert_mistake(condition, 3, "no filter `shout`");
}

#[test]
fn a_template_may_use_all_that_jinja_has() {
    let templates = [
        "{{ name | default('you') | upper }} {{ plan is defined }} {{ user | tojson }}",
        "{% macro hi(n) %}{{ n }}{{ caller() }}{% endmacro %}{% call hi(1) %}x{% endcall %}",
        "{% for i in range(3) %}{{ loop.cycle('a', 'b') }}{% endfor %}",
        "{{ users | map(attribute='name') | map('lower') | select('ne', 'x') | join(', ') }}",
        "{{ users | selectattr('plan', '==', plan) | list }} {{ users | selectattr('vip') }}",
        "{% raw %}{% include 'a.md' %}{% endraw %}",
    ];

    for template in templates {
        check(&format!("instructions = \"{template}\"")).assert_success();
    }
}

#[test]
fn an_agent_that_a_tool_can_transfer_to_is_not_unreachable() {
    let team = "tools = ['t']\n[agents.b]\n[tools.t]\ncommand = ['true']";
    check(team).assert_stderr_has("`b` is unreachable");

    let checked = check(&format!("must_route = true\n{team}\ntransfers = true"));

    assert_lacks(&checked.assert_success().stderr, "unreachable");
}

#[test]
fn an_agent_whose_function_returns_a_transfer_is_no_dead_end() {
    let escalate = Tool::new("escalate", async || Transfer::to("c"));
    let team = Team::builder(Script::new())
        .root(Agent::new("a").handoff("b"))
        .agent(Agent::new("b").tool(escalate))
        .agent(Agent::human("c"));

    assert_eq!(team.build().unwrap().warnings(), []);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_url_is_read_from_the_environment_and_its_suffix_goes_before_its_query() {
    let echo = post(async |OriginalUri(uri): OriginalUri| uri.to_string());
    let url = spawn_server(Router::new().route("/shop/sign-in", echo)).await;
    let sandbox = Sandbox::with_one_tool("url = { env = 'SHOP_URL', suffix = '/sign-in' }");

    for (ending, path) in [
        ("/shop/\n", "/shop/sign-in"),
        ("/shop?v=2", "/shop/sign-in?v=2"),
    ] {
        let mut command = sandbox.command("run team.toml t --json");
        let run = command.env("SHOP_URL", format!("{url}{ending}")).finish();

        assert_eq!(run.first_tool_result(), path);
    }
}

#[test]
fn a_url_whose_variable_is_not_set_is_a_warning_wherever_it_stands() {
    let tables = [
        "[tools.t]\nurl = { env = 'SHOP_URL' }",
        "[mcp.s]\nurl = { env = 'SHOP_URL' }",
        "[guardrails.g]\nurl = { env = 'SHOP_URL' }",
        "[providers.p]\nbase_url = { env = 'SHOP_URL', suffix = '/v1' }",
        "[notify]\nurl = { env = 'SHOP_URL' }",
        "[notify]\nenv = 'SHOP_URL'",
    ];

    for table in tables {
        let checked = check(table).assert_success();
        checked.assert_stderr_has("a URL needs SHOP_URL, which is not set");
    }
}

#[test]
fn a_call_whose_url_is_not_set_names_the_variable() {
    let sandbox = Sandbox::with_one_tool("url = { env = 'SHOP_URL' }");

    let result = sandbox.send("t").first_tool_result();

    assert_contains(&result.to_string(), "SHOP_URL, which is not set");
}

#[test]
fn a_url_from_the_environment_reaches_no_error_and_no_program() {
    let tables = "
        tools = ['t', 'show']
        [tools.t]
        url = { env = 'SHOP_URL' }
        [tools.show]
        command = ['env']
    ";
    let sandbox = Sandbox::with_tools(&["t", "show"], tables);
    let unused = format!(
        "http://127.0.0.1:{}/tulip",
        crate::support::http::free_port()
    );

    for (url, message) in [(&*unused, "t"), (&*unused, "show"), ("tulip", "t")] {
        let mut command = sandbox.command(&format!("run team.toml {message} --json"));
        let run = command.env("SHOP_URL", url).finish();

        assert_lacks(&format!("{}{}", run.stdout, run.stderr), "tulip");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_secret_in_a_url_is_masked_where_a_server_repeats_it() {
    let complain = async |OriginalUri(uri): OriginalUri| {
        (
            axum::http::StatusCode::BAD_REQUEST,
            format!("Cannot POST {uri}"),
        )
    };
    let url = spawn_server(Router::new().fallback(complain)).await;
    let provider = Sandbox::with_provider(&url);
    provider.replace("team.toml", &format!("'{url}'"), "{ env = 'SHOP_URL' }");
    let tool = Sandbox::with_one_tool("url = { env = 'SHOP_URL' }");
    let mcp = Sandbox::with_tools(&[], "mcp = ['s']\n[mcp.s]\nurl = { env = 'SHOP_URL' }");

    for sandbox in [provider, tool, mcp] {
        let mut command = sandbox.command("run team.toml t --json");
        let run = command
            .env("SHOP_URL", format!("{url}/tulip-bulb?key=daffodil"))
            .finish();

        let printed = format!("{}{}", run.stdout, run.stderr);
        assert_contains(&printed, "Cannot POST");
        assert_lacks(&printed, "tulip");
        assert_lacks(&printed, "daffodil");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_guardrail_may_be_a_url() {
    let verdict = post(async || r#"{"verdict": "block", "reason": "off topic"}"#);
    let url = spawn_server(Router::new().route("/", verdict)).await;
    let tables = format!("input_guardrails = ['policy']\n[guardrails.policy]\nurl = '{url}'");

    let run = Sandbox::with_tools(&[], &tables).send("Hello");

    assert_eq!(run.json()["blocked"]["reason"], "off topic");
}
