//! The manual's pieces of team files and scripts.

use handover::TeamFile;
use jsonschema::Validator;
use serde_json::{Value, json};

use super::page::{Block, Page};
use crate::support::sandbox::Sandbox;

fn team_schema() -> Validator {
    jsonschema::validator_for(&TeamFile::schema()).unwrap()
}

/// A block that names its file is left to its page's transcript, which uses that file.
fn is_example(block: &Block<'_>) -> bool {
    let is_manifest = block.code.contains("[dependencies]");
    block.language == "toml" && block.file().is_none() && !is_manifest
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

fn assert_is_valid(example: &str, schema: &Validator) {
    let sandbox = Sandbox::starter();
    sandbox.write("routes.csv", "text,agent\nMy invoice?,billing");
    sandbox.write("triage.md", "Route the user.");
    if example.contains("[[reply]]") {
        sandbox.write("script.toml", example);
    } else {
        sandbox.write("team.toml", &complete_team_file(example));
    }

    sandbox.handover("check team.toml").assert_success();
    let team: Value = toml::from_str(&sandbox.read("team.toml")).unwrap();
    schema.validate(&team).unwrap();
}

#[test]
fn every_team_file_in_the_manual_is_valid() {
    let schema = team_schema();
    let mut checked_examples = 0;

    for page in Page::all() {
        for block in page.blocks().filter(is_example) {
            assert_is_valid(block.code, &schema);
            checked_examples += 1;
        }
    }
    assert!(checked_examples > 3);
}

#[test]
fn the_schema_rejects_a_misspelt_key() {
    let team = json!({"agents": {"a": {"handoffs": [{"to": "b", "veiw": "all"}]}}});

    assert!(!team_schema().is_valid(&team));
}
