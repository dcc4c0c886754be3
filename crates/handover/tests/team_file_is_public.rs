//! Proves that team files are built on the public API alone.
//!
//! This crate compiles the source of `src/team_file` once more, as an outside crate would. It fails
//! to compile if that source uses anything that `handover` does not export.
#![cfg(feature = "team-file")]

use std::fs;

// The modules below import these names from `crate`.
use handover::{
    AfterAnswer, Agent, Code, Context, ContextWindow, Delegate, Error, Examples, Filter, Guardrail,
    Handoff, Headers, History, Json, McpServer, Message, MixedCalls, Model, ModelSettings, Notify,
    OnToolError, Personal, Phrase, Phrases, Price, Problem, Program, Protocol, Provider, Question,
    Quirks, Reply, Request, Router, Script, Sets, Team, TeamBuilder, Tool, ToolResult, WhenBusy,
    read_text_file,
};
use serde_json::json;
use tempfile::TempDir;

use self::team_file::{TeamFile, TeamLoader};

/// Every module of the folder but `script_from_file`, which adds a method to a type of `handover`.
#[expect(dead_code, reason = "the library's own tests use the rest")]
#[path = "../src/team_file"]
mod team_file {
    mod agents;
    mod definitions;
    mod description;
    mod diagnostics;
    mod files;
    mod format;
    mod guardrails;
    mod handoffs;
    mod headers;
    mod hints;
    mod load;
    mod loader;
    mod locations;
    mod mcp;
    mod models;
    mod programs;
    mod providers;
    mod reuse;
    mod routers;
    mod script;
    mod source;
    mod supplied;
    mod team;
    mod template;
    mod template_check;
    mod tools;
    mod urls;
    mod values;
    mod wording;

    pub use self::load::TeamFile;
    pub use self::loader::TeamLoader;
}

const TEAM: &str = r#"
model = "script:script.toml"

[agents.triage]
instructions = "Route {{ name }}."
handoffs = [{ to = "billing", when = "plan == 'pro'" }]

[agents.billing]
instructions = "Handles invoices. The customer is {{ name }}."
"#;

const SCRIPT: &str = r#"
[[reply]]
agent = "triage"
call = "transfer_to_billing"

[[reply]]
say = "You asked: {{ message }}"
"#;

/// Returns a folder with `team.toml` and `script.toml`.
fn folder_with(team: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("team.toml"), team).unwrap();
    fs::write(folder.path().join("script.toml"), SCRIPT).unwrap();
    folder
}

#[tokio::test]
async fn an_outside_crate_can_load_a_team_that_runs() {
    let folder = folder_with(TEAM);
    let team = TeamFile::load(folder.path().join("team.toml"))
        .unwrap()
        .team;

    let context = json!({"name": "Ada", "plan": "pro"});
    let outcome = team.run("Why twice?").context(&context).await.unwrap();

    assert_eq!(outcome.path, ["triage", "billing"]);
    assert_eq!(outcome.text(), "You asked: Why twice?");
}

#[test]
fn an_outside_crate_can_show_the_line_of_a_mistake() {
    let folder = folder_with(&TEAM.replace(r#"to = "billing""#, r#"to = "biling""#));

    let error = TeamFile::load(folder.path().join("team.toml")).unwrap_err();

    assert_eq!(error.code(), Code::InvalidTeam);
    assert!(error.message().contains("team.toml:6:13: "), "{error}");
}

#[test]
fn an_outside_crate_gets_the_same_warnings() {
    let folder = folder_with(&format!("{TEAM}\n[agents.unreachable]"));
    let path = folder.path().join("team.toml");

    let outside = TeamFile::load_with_model(&path, "ollama/qwen3").unwrap();
    let inside = handover::TeamFile::load_with_model(&path, "ollama/qwen3").unwrap();

    assert!(!outside.warnings.is_empty());
    assert_eq!(json!(outside.warnings), json!(inside.warnings));
    assert_eq!(outside.has_mcp_servers, inside.has_mcp_servers);
}

#[test]
fn an_outside_crate_gets_the_same_schema() {
    assert_eq!(TeamFile::schema(), handover::TeamFile::schema());
}

#[tokio::test(start_paused = true)]
async fn an_outside_crate_can_follow_the_changes_of_a_file() {
    let folder = folder_with(TEAM);
    let mut loader = TeamLoader::new(folder.path().join("team.toml"));
    loader.load().unwrap();

    fs::write(folder.path().join("script.toml"), "[[reply]]\nsay = 'New.'").unwrap();
    loader.changed().await;

    let team = loader.load().unwrap().team;
    let outcome = team.run("Hi").context(&json!({"name": "Ada"})).await;
    assert_eq!(outcome.unwrap().text(), "New.");
}
