//! The checks of the attachments that are kept beside the log.

use handover_core::Text;

use super::support::{acquire, append, assert_append_refused, batch};
use crate::store::backend::{Backend, Batch, StoredAttachment};

pub(super) async fn attachments_are_stored_with_their_batch_or_not_at_all(backend: &dyn Backend) {
    let lease = acquire(backend, "t").await;

    assert_append_refused(backend, &lease, batch_with(7, &["refused"])).await;
    append(backend, &lease, batch_with(0, &["first", "second"])).await;
    // The same file may be sent again.
    append(backend, &lease, batch_with(1, &["first"])).await;

    assert_eq!(read(backend, "t", "first").await, Some(contents("first")));
    assert_eq!(read(backend, "t", "second").await, Some(contents("second")));
    assert_eq!(read(backend, "t", "refused").await, None);
    assert_eq!(read(backend, "other", "first").await, None);
    assert!(backend.keeps_attachments());
}

pub(super) async fn a_deleted_thread_has_no_attachments(backend: &dyn Backend) {
    let kept = acquire(backend, "kept").await;
    append(backend, &kept, batch_with(0, &["same"])).await;
    let deleted = acquire(backend, "deleted").await;
    append(backend, &deleted, batch_with(0, &["same"])).await;

    backend.delete(&deleted).await.expect("deleting works");
    let successor = acquire(backend, "deleted").await;
    append(backend, &successor, batch(0, &["1"])).await;

    assert_eq!(read(backend, "deleted", "same").await, None);
    assert_eq!(read(backend, "kept", "same").await, Some(contents("same")));
}

fn contents(digest: &str) -> Text {
    digest.repeat(10_000).into()
}

fn batch_with(at: usize, digests: &[&str]) -> Batch {
    let mut batch = batch(at, &["1"]);
    for &digest in digests {
        batch.attachments.push(StoredAttachment {
            digest: digest.into(),
            base64: contents(digest),
        });
    }
    batch
}

async fn read(backend: &dyn Backend, thread: &str, digest: &str) -> Option<Text> {
    let attachment = backend.attachment(thread, digest).await;
    attachment.expect("reading an attachment works")
}
