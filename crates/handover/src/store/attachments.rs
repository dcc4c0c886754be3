//! Keeps large attachments beside the log, so that reading a thread does not read its files.
//!
//! A record then holds a [`Source::Stored`], whose contents are read only to send or export them.

use handover_core::{Attachment, Error, Message, Record, Source, Text};

use super::Store;
use super::backend::{Batch, StoredAttachment};
use super::threads::check_id;

/// The most characters of Base64 that stay in the log.
const MAX_INLINE_BYTES: usize = 8 * 1024;

impl Store {
    /// Reads the contents of a message's [stored](Source::Stored) attachments from its thread.
    ///
    /// Call this on a message from a [`Snapshot`](super::Snapshot) or a [`Prompt`](super::Prompt)
    /// if you need its files, or before you send it to another thread.
    pub async fn load_attachments(&self, thread: &str, message: &mut Message) -> Result<(), Error> {
        check_id(thread)?;
        for attachment in message.attachments_mut() {
            self.load_attachment(thread, attachment).await?;
        }
        Ok(())
    }

    /// Turns a stored record back into the one that was appended.
    pub(super) async fn load_record(&self, thread: &str, record: Record) -> Result<Record, Error> {
        let attachments = record.entry.attachments();
        if !attachments.into_iter().any(Attachment::is_stored) {
            return Ok(record);
        }

        let mut entry = record.entry;
        for attachment in entry.attachments_mut() {
            self.load_attachment(thread, attachment).await?;
        }
        Ok(Record::new(record.at, entry))
    }

    /// Returns a batch of these records, with their large attachments set apart if the backend can
    /// keep those.
    pub(crate) fn encode(&self, records: &[Record]) -> Batch {
        let keeps_attachments = self.inner.backend.keeps_attachments();
        let mut batch = Batch::default();
        for record in records {
            let mut attachments = record.entry.attachments().into_iter();
            let line = if keeps_attachments && attachments.any(|file| large_base64(file).is_some())
            {
                set_apart(record, &mut batch.attachments).encode()
            } else {
                record.encode()
            };
            batch.records.push(line);
        }
        batch
    }

    async fn load_attachment(
        &self,
        thread: &str,
        attachment: &mut Attachment,
    ) -> Result<(), Error> {
        let Source::Stored { digest, .. } = &attachment.source else {
            return Ok(());
        };
        let Some(base64) = self.inner.backend.attachment(thread, digest).await? else {
            return Err(Error::damaged(format!(
                "an attachment of `{thread}` is missing"
            )));
        };
        attachment.source = Source::Base64(base64);
        Ok(())
    }
}

/// Refuses a log from outside that refers to attachments which it does not hold.
pub(super) fn check_loaded(log: &[Record]) -> Result<(), Error> {
    for attachment in log.iter().flat_map(|record| record.entry.attachments()) {
        attachment.check_loaded()?;
    }
    Ok(())
}

/// Returns a copy of a record that only refers to its large attachments, and adds those to a list.
fn set_apart(record: &Record, list: &mut Vec<StoredAttachment>) -> Record {
    let mut entry = record.entry.clone();
    for attachment in entry.attachments_mut() {
        if let Some(stored) = set_apart_file(attachment)
            && list.iter().all(|listed| listed.digest != stored.digest)
        {
            list.push(stored);
        }
    }
    Record::new(record.at, entry)
}

/// Takes the contents out of a file if it is large, and leaves a reference to them.
pub(super) fn set_apart_file(attachment: &mut Attachment) -> Option<StoredAttachment> {
    let base64 = large_base64(attachment)?.clone();
    let digest = Source::digest_of(&base64);
    attachment.source = Source::Stored {
        digest: digest.clone(),
        bytes: attachment.size(),
    };
    Some(StoredAttachment { digest, base64 })
}

fn large_base64(attachment: &Attachment) -> Option<&Text> {
    match &attachment.source {
        // A caller can put any text here, and Postgres takes no NUL outside of JSON.
        Source::Base64(text) if text.len() > MAX_INLINE_BYTES && !text.contains('\0') => Some(text),
        _ => None,
    }
}
