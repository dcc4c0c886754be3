//! The manual's shell and TOML examples. Its Rust examples are doc tests of the library.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use handover::TeamFile;
use jsonschema::Validator;
use serde_json::{Value, json};

use crate::support::process::{Background, Finish};
use crate::support::sandbox::{BINARY, Sandbox};
use crate::support::{crate_path, exit, files_with_extension};

/// Returns the README and the pages under `docs`.
fn pages() -> Vec<PathBuf> {
    let mut pages = files_with_extension(&crate_path("../../docs"), "md");
    pages.push(crate_path("../../README.md"));
    pages
}

/// Returns the contents of a page's fenced code blocks in one language.
fn code_blocks(page: &Path, language: &str) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let first_line = format!("{language}\n");

    // Every second piece lies between two fences.
    let fenced = text.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(&first_line))
        .map(String::from)
        .collect()
}

fn team_schema() -> Validator {
    jsonschema::validator_for(&TeamFile::schema()).unwrap()
}

/// Makes a whole team file of an example, by adding a model and an agent where it has none.
fn complete_team_file(example: &str) -> String {
    let mut top_level_lines = example.lines().take_while(|line| !line.starts_with('['));
    let has_model = top_level_lines.any(|line| line.starts_with("model"));

    let mut team = String::new();
    if !has_model {
        team.push_str("model = 'ollama/m'\n");
    }
    team.push_str(example);
    if !example.contains("[agents.") {
        team.push_str("\n[agents.a]");
    }
    team
}

#[test]
fn every_team_file_in_the_manual_is_valid() {
    let mut examples = Vec::new();
    for page in pages() {
        examples.extend(code_blocks(&page, "toml"));
    }
    examples.retain(|example| !example.contains("[dependencies]"));
    assert!(examples.len() > 3);
    let schema = team_schema();

    for example in examples {
        let sandbox = Sandbox::starter();
        sandbox.write("routes.csv", "text,agent\nMy invoice?,billing");
        sandbox.write("triage.md", "Route the user.");
        if example.contains("[[reply]]") {
            sandbox.write("script.toml", &example);
        } else {
            sandbox.write("team.toml", &complete_team_file(&example));
        }

        sandbox.handover("check team.toml").assert_success();
        let team: Value = toml::from_str(&sandbox.read("team.toml")).unwrap();
        schema.validate(&team).unwrap();
    }
}

#[test]
fn the_schema_rejects_a_misspelt_key() {
    let team = json!({"agents": {"a": {"handoffs": [{"to": "b", "veiw": "all"}]}}});

    assert!(!team_schema().is_valid(&team));
}

/// Runs one command of a transcript, and asserts that each expected line begins a line of its
/// output. An expected line counts only up to its first `…`.
fn assert_prints(sandbox: &Sandbox, page: &Path, command: &str, expected: &str) {
    let script = with_binary_on_path(&format!("exec 2>&1; {command}"));
    let run = sandbox.shell(&script).finish();
    let page = page.display();

    let has_failed = matches!(run.status.code(), Some(exit::FAILURE | exit::USAGE));
    if has_failed {
        assert!(expected.contains("error"), "{page}: {command}: {run:#?}");
    }

    for line in expected.lines() {
        let start = line.split('…').next().unwrap();
        let is_printed = run.stdout.lines().any(|printed| printed.starts_with(start));
        assert!(is_printed, "{page}: no {start:?} in:\n{}", run.stdout);
    }
}

fn with_binary_on_path(script: &str) -> String {
    let folder = Path::new(BINARY).parent().unwrap();
    format!("PATH={}:$PATH; {script}", folder.display())
}

/// The `console` blocks of a page run in order, in one folder that holds the starter team.
#[test]
fn every_transcript_in_the_manual_is_true() {
    let mut checked_commands = 0;

    for page in pages() {
        let sandbox = Sandbox::starter();
        symlink(crate_path("../../examples"), sandbox.path("examples")).unwrap();
        let transcript = code_blocks(&page, "console").concat();
        let mut servers = Vec::new();

        for step in transcript.split("$ ").skip(1) {
            let (command, expected) = step.split_once('\n').unwrap();
            if let Some(command) = command.strip_suffix(" &") {
                // The server replaces its shell, so that killing the child kills the server.
                let script = with_binary_on_path(&format!("exec env {command}"));
                servers.push(Background::spawn(&mut sandbox.shell(&script)));
            } else {
                assert_prints(&sandbox, &page, command, expected);
                checked_commands += 1;
            }
        }
    }
    assert!(checked_commands > 5);
}
