//! `handover init`.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use handover::{Code, Error};

use crate::output::{self, Exit};

const FILES: [(&str, &str); 5] = [
    ("team.toml", include_str!("../starter/team.toml")),
    ("script.toml", include_str!("../starter/script.toml")),
    ("invoices.csv", include_str!("../starter/invoices.csv")),
    ("lookup-invoice.sh", include_str!("../starter/lookup-invoice.sh")),
    ("refund.sh", include_str!("../starter/refund.sh")),
];

pub fn init(dir: &Path) -> Result<Exit, Error> {
    if let Some(taken) = FILES.iter().map(|(name, _)| dir.join(name)).find(|path| path.exists()) {
        let message = format!("{} already exists; nothing was written", taken.display());
        return Err(Error::new(Code::WrongState, message, "name a new folder: handover init DIR"));
    }
    let write = |(name, contents): &(&str, &str)| File::create_new(dir.join(name))?.write_all(contents.as_bytes());
    fs::create_dir_all(dir).and_then(|()| FILES.iter().try_for_each(write)).map_err(|error| {
        Error::new(Code::InvalidInput, format!("{} cannot be written: {error}", dir.display()), "choose another folder")
    })?;
    let team = dir.join("team.toml");
    output::line(&format!(
        "Wrote a support team with a scripted model, which needs no key. Try it:\n\n  handover run {} \"I was charged twice for March.\"",
        team.display()
    ));
    Ok(Exit::Success)
}
