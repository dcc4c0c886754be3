//! Follows a page as its reader would: writes the files that it shows, and types its commands.

use std::os::unix::fs::symlink;
use std::path::Path;

use super::page::{Page, ShownFile};
use crate::support::http::free_port;
use crate::support::process::Finish;
use crate::support::sandbox::{BINARY, Sandbox};
use crate::support::{crate_path, exit};

const TUTORIAL: &str = "tutorial.md";

/// The address on which the manual's servers listen. Tests use a free port in its place.
const SERVER_ADDRESS: &str = "127.0.0.1:8700";

/// What the shell prints after each command, followed by the exit status and a line break.
const END_OF_OUTPUT: &str = "<<exit status ";

/// A command may fail only if the page shows one of these under it.
const SIGNS_OF_FAILURE: [&str; 3] = ["error", "FAIL", "went differently"];

/// One command of a `console` block.
struct Step {
    command: String,
    /// The lines that the page shows under the command.
    shown: String,
}

/// A page as one shell script, so that a variable or a server lasts from one step to the next.
struct Transcript {
    script: String,
    steps: Vec<Step>,
}

impl Transcript {
    fn of(page: &Page) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let mut transcript = Self::empty();

        for block in page.blocks() {
            let code = block.code.replace(SERVER_ADDRESS, &address);
            if let Some(file) = block.file() {
                transcript.add_file(&file, &code);
            } else if block.language == "console" {
                transcript.add_commands(&code);
            }
        }
        transcript
    }

    fn empty() -> Self {
        let programs = Path::new(BINARY).parent().unwrap().display();
        let script = format!(
            "
            exec 2>&1
            PATH='{programs}':$PATH
            trap 'kill -KILL $(jobs -p) 2> /dev/null' EXIT
            "
        );
        let steps = Vec::new();
        Self { script, steps }
    }

    fn add_file(&mut self, file: &ShownFile<'_>, contents: &str) {
        let name = file.name;
        let redirection = if file.is_addition { ">>" } else { ">" };
        let command = format!("mkdir -p $(dirname {name}); cat {redirection} {name}");
        self.script += &format!("{command} << 'END_OF_FILE'\n{contents}END_OF_FILE\n");
    }

    fn add_commands(&mut self, block: &str) {
        for step in format!("\n{block}").split("\n$ ").skip(1) {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            self.script += &format!("{command}\necho \"{END_OF_OUTPUT}$?\"\n");
            self.steps.push(Step {
                command: command.to_owned(),
                shown: shown.to_owned(),
            });
        }
    }
}

impl Step {
    /// Asserts that each line that is shown, up to its first `…`, begins a line of the output.
    fn check(&self, page: &str, output: &str, status: i32) {
        let Self { command, shown } = self;
        let report = format!("{page}: `{command}` exited with {status}, and printed:\n{output}");

        // The other statuses of `handover` report a run that waits, or that was stopped.
        if !matches!(status, exit::SUCCESS | exit::WAITING | exit::STOPPED) {
            let shows_failure = SIGNS_OF_FAILURE.iter().any(|sign| shown.contains(sign));
            assert!(shows_failure, "{report}");
        }

        for line in shown.lines() {
            let start = line.split('…').next().unwrap();
            let is_printed = output.lines().any(|printed| printed.starts_with(start));
            assert!(is_printed, "no {start:?} in {report}");
        }
    }
}

/// Checks all of a page's commands in a sandbox, and returns how many there were.
fn follow(page: &Page, sandbox: &Sandbox) -> usize {
    let Transcript { script, steps } = Transcript::of(page);
    let shell = sandbox.program("bash").args(["-c", &script]).finish();

    let mut unread = shell.stdout.as_str();
    for step in &steps {
        let Some((output, rest)) = unread.split_once(END_OF_OUTPUT) else {
            panic!("{}: the shell ended early:\n{unread}", page.name());
        };
        let (status, rest) = rest.split_once('\n').unwrap();
        step.check(page.name(), output, status.parse().unwrap());
        unread = rest;
    }
    steps.len()
}

#[test]
fn the_tutorial_leads_from_an_empty_folder_to_a_team_that_serves_customers() {
    let sandbox = Sandbox::empty();

    follow(&Page::named(TUTORIAL), &sandbox);

    // The tutorial pays three refunds, and none of them twice.
    assert_eq!(sandbox.read("refunds.log").lines().count(), 3);
    assert_eq!(
        sandbox.handover("check team.toml").assert_success().stderr,
        ""
    );
}

/// Each other page begins in a folder that holds the starter team and the examples.
#[test]
fn every_transcript_in_the_manual_is_true() {
    let mut checked_commands = 0;

    for page in Page::all() {
        if page.name() != TUTORIAL {
            let sandbox = Sandbox::starter();
            symlink(crate_path("../../examples"), sandbox.path("examples")).unwrap();
            checked_commands += follow(&page, &sandbox);
        }
    }
    assert!(checked_commands > 5);
}
