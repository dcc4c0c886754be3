//! `handover test`: runs conversation tests.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use handover::testing::{Runner, Test};
use handover::{CancellationToken, Code, Error};

use super::interrupt::cancel_on_signal;
use crate::args::TestArgs;
use crate::exit::Exit;
use crate::options::Options;
use crate::output;

/// Runs the tests, and prints how they did. The command fails unless each of them has passed.
pub async fn test(args: &TestArgs, options: &Options) -> Result<Exit, Error> {
    let team = options.load_team(&args.team)?.team;
    // The file is emptied at once, so that a bad path costs no tokens and no old report is left.
    let mut junit = None;
    if let Some(path) = &args.junit {
        junit = Some((create_report(path)?, path));
    }
    let tests = match args.paths.as_slice() {
        [] => Test::find([args.team.with_file_name("tests")])?,
        paths => Test::find(paths)?,
    };

    let stop = CancellationToken::new();
    let mut runner = Runner::new(&team)
        .cancel_on(stop.clone())
        .repeat(args.repeat.get())
        .min_pass_rate(args.min_pass_rate)
        .concurrency(args.concurrency.get());
    if let Some(name) = &args.judge_model {
        runner = runner.judge_named(name)?;
    }
    let result = cancel_on_signal(&stop, runner.run(&tests)).await;
    team.shutdown().await;
    let results = result?;

    if options.is_for_people() {
        output::line(&results.to_string());
    } else {
        output::json(&results);
    }
    if let Some((mut file, path)) = junit {
        let written = file.write_all(results.to_junit().as_bytes());
        written.map_err(|cause| unwritable(path, &cause))?;
    }

    if results.interrupted {
        Ok(Exit::Stopped)
    } else if results.passed {
        Ok(Exit::Success)
    } else {
        Ok(Exit::Failure)
    }
}

fn create_report(path: &Path) -> Result<File, Error> {
    // In `--junit tests/*.toml`, the first test would be taken for the report and be overwritten.
    let extension = path.extension().unwrap_or_default();
    if extension.eq_ignore_ascii_case("toml") {
        let message = format!("--junit would write XML to {}", path.display());
        let hint = "give it a file of its own, such as --junit junit.xml";
        return Err(Error::new(Code::InvalidInput, message, hint));
    }
    create(path).map_err(|cause| unwritable(path, &cause))
}

fn create(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    File::create(path)
}

fn unwritable(path: &Path, cause: &io::Error) -> Error {
    let message = format!("{} cannot be written: {cause}", path.display());
    Error::new(Code::InvalidInput, message, "give --junit another file")
}
