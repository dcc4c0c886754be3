//! Reading text that a person wrote, with a limit on its size.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use handover_core::{Code, Error};

/// Reads `source` to its end as UTF-8, or as UTF-16 if it begins with that byte order mark.
///
/// Reading stops just past `limit` bytes, so an endless source is safe.
///
/// # Errors
///
/// The error's kind is [`ErrorKind::FileTooLarge`] if the source has more than `limit` bytes, and
/// [`ErrorKind::InvalidData`] if the bytes are not text. Any other error is the source's own.
///
/// # Examples
///
/// ```
/// use std::io::{ErrorKind, repeat};
///
/// let utf16: &[u8] = b"\xff\xfeH\0i\0";
/// assert_eq!(handover::read_text(utf16, 1024)?, "Hi");
///
/// let error = handover::read_text(repeat(b'a'), 1024).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::FileTooLarge);
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn read_text(source: impl Read, limit: usize) -> io::Result<String> {
    let past_limit = (limit as u64).saturating_add(1);
    let mut bytes = Vec::new();
    source.take(past_limit).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        let too_large = Error::too_large("it", limit);
        return Err(io::Error::new(ErrorKind::FileTooLarge, too_large.message()));
    }

    let (text, _encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let message = "it is not Unicode text";
        return Err(io::Error::new(ErrorKind::InvalidData, message));
    }
    Ok(text.into_owned())
}

/// Reads the file at `path` with [`read_text`]. An error names the file and says what to do.
pub fn read_text_file(path: &Path, limit: usize) -> Result<String, Error> {
    let file = File::open(path).map_err(|error| unreadable(path, error))?;
    read_text(file, limit).map_err(|error| unreadable(path, error))
}

fn unreadable(path: &Path, cause: io::Error) -> Error {
    let message = format!("{} cannot be read: {cause}", path.display());
    let hint = match cause.kind() {
        ErrorKind::InvalidData => "save it as UTF-8",
        _ => "check the path",
    };
    Error::new(Code::InvalidInput, message, hint).with_source(cause)
}
