//! Mends the lines of a program's output before rmcp parses them.

use std::borrow::Cow;
use std::io;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use handover_core::mend_surrogates;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio_util::io::StreamReader;

use super::failure::MAX_MESSAGE_BYTES;

/// Returns the same output, but with U+FFFD for each half of a surrogate pair in its JSON.
pub(super) fn mended_lines(
    output: impl AsyncRead + Send + Unpin + 'static,
) -> impl AsyncRead + Send + Unpin {
    let lines = stream::try_unfold(BufReader::new(output), async |mut reader| {
        // A longer line is passed on in pieces, and the transport refuses it.
        let mut limited = (&mut reader).take(MAX_MESSAGE_BYTES as u64);
        let mut line = Vec::new();
        if limited.read_until(b'\n', &mut line).await? == 0 {
            return Ok(None);
        }
        io::Result::Ok(Some((mend(line), reader)))
    });
    StreamReader::new(lines.boxed())
}

fn mend(line: Vec<u8>) -> Bytes {
    match str::from_utf8(&line).map(mend_surrogates) {
        Ok(Cow::Owned(mended)) => mended.into(),
        _ => line.into(),
    }
}
