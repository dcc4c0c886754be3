//! The earlier names of the methods that runs use, until `run` and `team` have moved off them.

use handover_core::{Error, Event, Record, ThreadState};
use tokio_util::sync::CancellationToken;

use super::{CachedThread, DeltaPublisher, Head, Lease, Store};

pub(crate) struct Warm {
    pub thread: ThreadState,
    pub bytes: usize,
}

impl Store {
    pub(crate) fn backend(&self) -> &Self {
        self
    }

    pub(crate) async fn records(
        &self,
        thread: &str,
        from: usize,
    ) -> Result<(Vec<Record>, usize), Error> {
        let tail = self.read_log(thread, from).await?;
        Ok((tail.records, tail.bytes))
    }

    pub(crate) fn enrol(&self, lease: &Lease, cancel: CancellationToken) {
        self.register_run(lease, cancel);
    }

    pub(crate) fn dismiss(&self, lease: &Lease) {
        self.unregister_run(lease);
    }

    pub(crate) async fn load(&self, lease: &Lease) -> Result<Warm, Error> {
        let loaded = self.load_thread(lease).await?;
        Ok(Warm {
            thread: loaded.state,
            bytes: loaded.log_bytes,
        })
    }

    pub(crate) fn keep_warm(&self, lease: &Lease, warm: Warm) {
        self.cache_thread(
            lease,
            CachedThread {
                state: warm.thread,
                log_bytes: warm.bytes,
            },
        );
    }

    pub(crate) fn announce(&self, thread: &str, head: Head) {
        self.publish_head(thread, head);
    }

    pub(crate) fn followers(&self, thread: &str) -> Option<DeltaPublisher> {
        self.delta_publisher(thread)
    }
}

impl DeltaPublisher {
    pub(crate) fn tell(&self, request_seq: usize, delta: &Event) {
        self.publish(request_seq, delta);
    }
}
