//! The commands that help to get started: `init`, `schema` and `completions`.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use handover::{Code, Error, TeamFile};

use crate::args::Cli;
use crate::output::{self, Exit};

const TEAM: &str = include_str!("../starter/team.toml");
const FILES: [(&str, &str); 4] = [
    ("script.toml", include_str!("../starter/script.toml")),
    ("invoices.csv", include_str!("../starter/invoices.csv")),
    (
        "lookup-invoice.sh",
        include_str!("../starter/lookup-invoice.sh"),
    ),
    ("refund.sh", include_str!("../starter/refund.sh")),
];

pub fn init(dir: &Path) -> Result<Exit, Error> {
    let (team, schema) = (
        format!("#:schema ./team.schema.json\n{TEAM}"),
        schema_text(),
    );
    let files = [
        &[("team.toml", team.as_str()), ("team.schema.json", &schema)][..],
        &FILES,
    ]
    .concat();
    if let Some(taken) = files
        .iter()
        .map(|(name, _)| dir.join(name))
        .find(|path| path.exists())
    {
        let message = format!("{} already exists; nothing was written", taken.display());
        return Err(Error::new(
            Code::WrongState,
            message,
            "name a new folder: handover init DIR",
        ));
    }
    let write = |(name, contents): &(&str, &str)| {
        File::create_new(dir.join(name))?.write_all(contents.as_bytes())
    };
    fs::create_dir_all(dir)
        .and_then(|()| files.iter().try_for_each(write))
        .map_err(|error| {
            Error::new(
                Code::InvalidInput,
                format!("{} cannot be written: {error}", dir.display()),
                "choose another folder",
            )
        })?;
    let team = dir.join("team.toml");
    output::line(&format!(
        "Wrote a support team with a scripted model, which needs no key. Try it:\n\n  handover run {} \"I was charged twice for March.\"",
        team.display()
    ));
    Ok(Exit::Success)
}

fn schema_text() -> String {
    format!("{:#}\n", TeamFile::schema())
}

pub fn schema() -> Exit {
    output::text(&schema_text());
    Exit::Success
}

pub fn completions(shell: Shell) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "handover", &mut script);
    output::text(&String::from_utf8_lossy(&script));
    Exit::Success
}
