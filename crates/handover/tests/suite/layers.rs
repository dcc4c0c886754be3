//! The library's folders use each other only as `ARCHITECTURE.md` allows.
//!
//! `team_file/` has a test of its own, which compiles it against the public API.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// Each folder, with the other folders that it may use.
const MAY_USE: [(&str, &[&str]); 9] = [
    (
        "testing",
        &[
            "team_file",
            "run",
            "team",
            "router",
            "tool",
            "model",
            "store",
            "plumbing",
        ],
    ),
    (
        "run",
        &[
            "team",
            "router",
            "guardrail",
            "tool",
            "model",
            "store",
            "plumbing",
        ],
    ),
    (
        "team",
        &["router", "guardrail", "tool", "model", "store", "plumbing"],
    ),
    ("router", &["store", "plumbing"]),
    ("guardrail", &["model", "plumbing"]),
    ("tool", &["plumbing"]),
    ("model", &["plumbing"]),
    ("store", &["plumbing"]),
    ("plumbing", &[]),
];

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_below(&path));
        } else {
            files.push(path);
        }
    }
    files
}

/// Returns what follows each `crate::` in a file's code. Comments may link to anything.
fn names_used_from_the_crate(file: &Path) -> Vec<String> {
    // A macro's `$crate` is expanded in the user's code, which knows only the public names.
    let crate_path = Regex::new(r"(?:^|[^$\w])crate::(\w+|\{)").unwrap();
    let source = fs::read_to_string(file).unwrap();

    let code = source
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"));
    code.flat_map(|line| crate_path.captures_iter(line))
        .map(|found| found[1].to_owned())
        .collect()
}

#[test]
fn each_folder_uses_only_those_below_it_and_names_them_by_path() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut violations = Vec::new();

    for (folder, allowed) in MAY_USE {
        for file in files_below(&source.join(folder)) {
            for name in names_used_from_the_crate(&file) {
                if name != folder && !allowed.contains(&name.as_str()) {
                    violations.push(format!("{} uses crate::{name}", file.display()));
                }
            }
        }
    }

    assert!(violations.is_empty(), "{violations:#?}");
}
