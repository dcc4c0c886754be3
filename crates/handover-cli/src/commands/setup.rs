//! The subcommands that help to get started: `init`, `schema` and `completions`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use handover::{Code, Error, TeamFile};

use crate::args::Cli;
use crate::exit::Exit;
use crate::output;

/// The starter team, after a line that tells editors where its schema is.
const TEAM: &str = concat!(
    "#:schema ./team.schema.json\n",
    include_str!("../../starter/team.toml")
);
const SCRIPT: &str = include_str!("../../starter/script.toml");
const INVOICES: &str = include_str!("../../starter/invoices.csv");
const LOOKUP_TOOL: &str = include_str!("../../starter/lookup-invoice.sh");
const REFUND_TOOL: &str = include_str!("../../starter/refund.sh");
const TEST: &str = include_str!("../../starter/tests/refund.toml");

/// `handover init`: writes the starter team into `folder`, unless that would overwrite a file.
pub fn init(folder: &Path) -> Result<Exit, Error> {
    let schema = schema_text();
    let files = [
        ("team.toml", TEAM),
        ("team.schema.json", &schema),
        ("script.toml", SCRIPT),
        ("invoices.csv", INVOICES),
        ("lookup-invoice.sh", LOOKUP_TOOL),
        ("refund.sh", REFUND_TOOL),
        ("tests/refund.toml", TEST),
    ];

    for (name, _contents) in files {
        let path = folder.join(name);
        if path.exists() {
            let message = format!("{} already exists; nothing was written", path.display());
            let hint = "name a new folder: handover init DIR";
            return Err(Error::new(Code::WrongState, message, hint));
        }
    }

    for (name, contents) in files {
        create_file(folder, name, contents).map_err(|error| {
            let message = format!("{} cannot be written: {error}", folder.display());
            Error::new(Code::InvalidInput, message, "choose another folder")
        })?;
    }

    let team_file = folder.join("team.toml");
    let tests = folder.join("tests");
    let question = "I was charged twice for March.";
    output::line("Wrote a support team with a scripted model, which needs no key. Try it:\n");
    output::line(&format!(
        "  handover run {} \"{question}\"",
        team_file.display()
    ));
    output::line(&format!(
        "  handover test {} {}",
        team_file.display(),
        tests.display()
    ));
    Ok(Exit::Success)
}

fn create_file(folder: &Path, name: &str, contents: &str) -> io::Result<()> {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap_or(folder))?;
    let mut file = File::create_new(path)?;
    file.write_all(contents.as_bytes())
}

/// `handover schema`: prints the JSON Schema of a team file.
pub fn schema() -> Exit {
    output::text(&schema_text());
    Exit::Success
}

fn schema_text() -> String {
    format!("{:#}\n", TeamFile::schema())
}

/// `handover completions`: prints the completion script for `shell`.
pub fn completions(shell: Shell) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "handover", &mut script);
    output::text(&String::from_utf8_lossy(&script));
    Exit::Success
}
