//! The manual's shell and TOML examples. Its Rust examples are doc tests.

use std::path::{Path, PathBuf};

use crate::sandbox::*;

/// The code blocks in a language, page by page.
fn blocks(language: &str) -> Vec<(PathBuf, Vec<String>)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pages = std::fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|page| page.unwrap().path())
        .chain([root.join("README.md")]);
    let in_page = |page: PathBuf| {
        let text = std::fs::read_to_string(&page).unwrap();
        let fenced = text.split("```").skip(1).step_by(2);
        (
            page,
            fenced
                .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
                .map(String::from)
                .collect(),
        )
    };
    pages
        .filter(|page| page.extension().is_some_and(|it| it == "md"))
        .map(in_page)
        .collect()
}

#[test]
fn every_team_file_in_the_manual_is_valid() {
    let examples: Vec<_> = blocks("toml")
        .into_iter()
        .flat_map(|(_, blocks)| blocks)
        .filter(|it| !it.contains("[dependencies]"))
        .collect();
    assert!(examples.len() > 3);
    let schema = jsonschema::validator_for(&handover::TeamFile::schema()).unwrap();
    for example in examples {
        let it = Sandbox::new();
        if example.contains("[[reply]]") {
            it.write("script.toml", &example);
        } else {
            let agent = if example.contains("[agents.") {
                ""
            } else {
                "[agents.a]"
            };
            let model = if example
                .lines()
                .take_while(|it| !it.starts_with('['))
                .any(|it| it.starts_with("model"))
            {
                ""
            } else {
                "model = 'ollama/m'"
            };
            it.write("team.toml", &format!("{model}\n{example}\n{agent}"));
        }
        it.write("routes.csv", "text,agent\nMy invoice?,billing");
        it.handover(&["check", "team.toml"]).exits(0);
        schema
            .validate(&toml::from_str(&it.read("team.toml")).unwrap())
            .unwrap();
    }
    assert!(!schema.is_valid(
        &serde_json::json!({"agents": {"a": {"handoffs": [{"to": "b", "veiw": "all"}]}}})
    ));
}

/// In a `console` block, each `$` line is run on the starter team, and each other line must begin a line of its output.
#[test]
fn every_transcript_in_the_manual_is_true() {
    let mut commands = 0;
    for (page, transcripts) in blocks("console") {
        let it = Sandbox::new();
        std::os::unix::fs::symlink(
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples"),
            it.path("examples"),
        )
        .unwrap();
        let mut servers = Vec::new();
        for step in transcripts.concat().split("$ ").skip(1) {
            let (command, expected) = step.split_once('\n').unwrap();
            let script = format!(
                "PATH={}:$PATH; {command}",
                Path::new(BINARY).parent().unwrap().display()
            );
            if let Some(script) = script.strip_suffix(" &") {
                let script = script.replace("; ", "; exec env ");
                servers.push(Background(
                    it.program("sh", &["-c", &script]).spawn().unwrap(),
                ));
                continue;
            }
            let run = finish(
                it.program("sh", &["-c", &format!("exec 2>&1; {script}")])
                    .spawn()
                    .unwrap(),
            );
            assert!(
                expected.contains("error") || !matches!(run.exit, 1 | 2),
                "{}: {command}: {run:#?}",
                page.display()
            );
            for line in expected.lines().map(|line| line.split('…').next().unwrap()) {
                assert!(
                    run.stdout.lines().any(|printed| printed.starts_with(line)),
                    "{}: no {line:?} in:\n{}",
                    page.display(),
                    run.stdout
                );
            }
            commands += 1;
        }
    }
    assert!(commands > 5);
}
