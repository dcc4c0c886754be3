//! Reads the messages, files and contexts that arguments point to. Every read has a size limit.

use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use handover::{Attachment, Code, Error, Json, MAX_ATTACHMENT_BYTES, MAX_MESSAGE_BYTES};
use serde_json::Value;

/// The argument that stands for standard input.
const STDIN: &str = "-";

/// Returns the argument itself, or standard input without its last line break if it is `-`.
pub fn message(argument: &str) -> Result<String, Error> {
    if argument != STDIN {
        return Ok(argument.to_owned());
    }
    let message = text(Path::new(STDIN), MAX_MESSAGE_BYTES)?;
    Ok(message.trim_end_matches(['\r', '\n']).to_owned())
}

/// Reads the text of a file, or of standard input if `path` is `-`.
pub fn text(path: &Path, limit: usize) -> Result<String, Error> {
    let source = Source::new(path);
    let reader = source.open()?;

    handover::read_text(reader, limit).map_err(|error| match error.kind() {
        ErrorKind::FileTooLarge => Error::too_large(source, limit),
        ErrorKind::InvalidData => {
            let message = format!("{source} is not Unicode text");
            Error::new(Code::InvalidInput, message, "save it as UTF-8")
        }
        _ => source.unreadable(&error),
    })
}

/// Reads a file to send with a message. Its media type follows from its extension.
pub fn attachment(path: &Path) -> Result<Attachment, Error> {
    let source = Source::new(path);
    let mut reader = source.open()?.take(MAX_ATTACHMENT_BYTES as u64 + 1);
    let mut bytes = Vec::new();
    reader
        .read_to_end(&mut bytes)
        .map_err(|error| source.unreadable(&error))?;

    if bytes.len() > MAX_ATTACHMENT_BYTES {
        return Err(Error::too_large(source, MAX_ATTACHMENT_BYTES));
    }
    if bytes.is_empty() {
        let message = format!("{} is empty", path.display());
        return Err(Error::new(
            Code::InvalidInput,
            message,
            "attach another file",
        ));
    }

    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let media_type = mime_guess::from_path(path).first_or_octet_stream();
    Ok(Attachment::bytes(&name, media_type.essence_str(), &bytes))
}

/// Parses the value of `--context`.
pub fn context(text: &str) -> Result<Value, Error> {
    let json = Json::parse(text).map_err(invalid_context)?;
    json.read().map_err(invalid_context)
}

/// Parses the value of `--arguments`. It stays as it was written, so no number loses a digit.
pub fn arguments(text: &str) -> Result<Json, Error> {
    Json::parse(text).map_err(|cause| {
        let message = format!("--arguments is not JSON: {cause}");
        let hint = r#"pass an object, such as --arguments '{"amount": 20}'"#;
        Error::new(Code::InvalidInput, message, hint)
    })
}

fn invalid_context(cause: impl fmt::Display) -> Error {
    let message = format!("--context is not JSON: {cause}");
    let hint = r#"pass an object, such as --context '{"plan": "pro"}'"#;
    Error::new(Code::InvalidContext, message, hint)
}

/// Where input comes from. `Display` gives the name that errors use.
#[derive(Clone, Copy)]
enum Source<'a> {
    Stdin,
    File(&'a Path),
}

impl<'a> Source<'a> {
    fn new(path: &'a Path) -> Self {
        if path == Path::new(STDIN) {
            Self::Stdin
        } else {
            Self::File(path)
        }
    }

    fn open(self) -> Result<Box<dyn Read>, Error> {
        match self {
            Self::Stdin => Ok(Box::new(io::stdin())),
            Self::File(path) => {
                let file = File::open(path).map_err(|error| self.unreadable(&error))?;
                Ok(Box::new(file))
            }
        }
    }

    fn unreadable(self, cause: &io::Error) -> Error {
        let message = format!("{self} cannot be read: {cause}");
        Error::new(Code::InvalidInput, message, "check the path")
    }
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdin => f.write_str("standard input"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}
