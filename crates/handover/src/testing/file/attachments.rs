//! The files that a test attaches to a message or to a result.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use handover_core::{Attachment, Code, Error, MAX_ATTACHMENT_BYTES, Source};

use super::format;
use crate::team_file::values::StringOr;

/// Returns the file that a test names or spells out. A path starts at `folder`.
pub(super) fn load(
    written: &StringOr<format::Attachment>,
    folder: &Path,
) -> Result<Attachment, Error> {
    match written {
        StringOr::String(path) => read(&folder.join(path)),
        StringOr::Table(table) => spelt_out(table),
    }
}

fn read(path: &Path) -> Result<Attachment, Error> {
    let bytes = read_up_to(path, MAX_ATTACHMENT_BYTES + 1).map_err(|cause| {
        let message = format!("{} cannot be read: {cause}", path.display());
        let hint = "check the path, which starts at the test's folder";
        Error::new(Code::InvalidInput, message, hint)
    })?;
    if bytes.len() > MAX_ATTACHMENT_BYTES {
        return Err(Error::too_large(path.display(), MAX_ATTACHMENT_BYTES));
    }

    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Ok(Attachment::bytes(&name, &media_type_of(&name), &bytes))
}

fn read_up_to(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut file = File::open(path)?.take(limit as u64);
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn spelt_out(table: &format::Attachment) -> Result<Attachment, Error> {
    let media_type = match &table.media_type {
        Some(media_type) => media_type.clone(),
        None => media_type_of(&table.name),
    };
    let source = match (&table.text, &table.base64, &table.url) {
        (Some(text), None, None) => Source::Text(text.into()),
        (None, Some(base64), None) => Attachment::parse(&table.name, &media_type, base64)?.source,
        (None, None, Some(url)) => Source::Url(url.into()),
        _ => {
            let message = format!("the contents of `{}` are not clear", table.name);
            let hint = "give exactly one of `text`, `base64` and `url`, or write only a path";
            return Err(Error::new(Code::InvalidInput, message, hint));
        }
    };
    Ok(Attachment {
        name: table.name.as_str().into(),
        media_type: media_type.into(),
        source,
    })
}

fn media_type_of(name: &str) -> String {
    let guess = mime_guess::from_path(name).first_or_octet_stream();
    guess.essence_str().to_owned()
}
