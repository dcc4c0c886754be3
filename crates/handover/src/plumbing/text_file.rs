//! Reads a file that a person wrote.

use std::io::Read;
use std::path::Path;

use handover_core::{Code, Error};

/// UTF-8, or UTF-16 after its byte order mark.
pub(crate) fn read(path: &Path, limit: usize) -> Result<String, Error> {
    let invalid = |why: &str, hint| {
        Error::new(
            Code::InvalidInput,
            format!("{} cannot be read: {why}", path.display()),
            hint,
        )
    };
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| invalid(&error.to_string(), "check the path"))? > limit {
        return Err(invalid(
            Error::too_large("it", limit).message(),
            "check the path",
        ));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(invalid("it is not Unicode text", "save it as UTF-8")),
    }
}
