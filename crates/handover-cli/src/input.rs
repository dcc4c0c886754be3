//! Reading what the user points to, never without a limit.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use handover::{Attachment, Code, Error, Json, MAX_ATTACHMENT_BYTES, MAX_MESSAGE_BYTES};

/// A file, or standard input for `-`.
fn bytes(path: &Path, limit: usize) -> Result<Vec<u8>, Error> {
    let is_stdin = path == Path::new("-");
    let source: io::Result<Box<dyn Read>> = if is_stdin {
        Ok(Box::new(io::stdin()))
    } else {
        File::open(path).map(|it| Box::new(it) as _)
    };
    let mut bytes = Vec::new();
    match source.and_then(|source| source.take(limit as u64 + 1).read_to_end(&mut bytes)) {
        Ok(length) if length > limit => Err(Error::too_large(name(path), limit)),
        Ok(_) => Ok(bytes),
        Err(error) => Err(Error::new(
            Code::InvalidInput,
            format!("{} cannot be read: {error}", name(path)),
            "check the path",
        )),
    }
}

fn name(path: &Path) -> String {
    if path == Path::new("-") {
        "standard input".into()
    } else {
        path.display().to_string()
    }
}

pub fn text(path: &Path, limit: usize) -> Result<String, Error> {
    match encoding_rs::UTF_8.decode(&bytes(path, limit)?) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Error::new(
            Code::InvalidInput,
            format!("{} is not Unicode text", name(path)),
            "save it as UTF-8",
        )),
    }
}

/// The argument itself, or standard input for `-`.
pub fn message(argument: &str) -> Result<String, Error> {
    if argument != "-" {
        return Ok(argument.into());
    }
    Ok(text(Path::new("-"), MAX_MESSAGE_BYTES)?
        .trim_end_matches(['\r', '\n'])
        .into())
}

pub fn attachment(path: &Path) -> Result<Attachment, Error> {
    let (bytes, name) = (
        bytes(path, MAX_ATTACHMENT_BYTES)?,
        path.file_name().unwrap_or_default().to_string_lossy(),
    );
    if bytes.is_empty() {
        return Err(Error::new(
            Code::InvalidInput,
            format!("{} is empty", path.display()),
            "attach another file",
        ));
    }
    Ok(Attachment::bytes(
        &name,
        mime_guess::from_path(path)
            .first_or_octet_stream()
            .essence_str(),
        &bytes,
    ))
}

pub fn context(json: &str) -> Result<serde_json::Value, Error> {
    let hint = r#"pass an object, such as --context '{"plan": "pro"}'"#;
    Json::parse(json)
        .and_then(|json| json.read())
        .map_err(|error| {
            Error::new(
                Code::InvalidContext,
                format!("--context is not JSON: {error}"),
                hint,
            )
        })
}
