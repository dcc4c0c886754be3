//! The tools that a server lists on one session, kept up to date.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use handover_core::Name;
use parking_lot::Mutex;
use rmcp::model::SubscriptionFilter;
use rmcp::service::{ClientCacheConfig, ServiceError};
use rmcp::{Peer, RoleClient};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::connection::Connection;
use super::failure::Failure;
use super::remote_tool::RemoteTool;
use crate::plumbing::backoff::Backoff;

/// How long a run waits for a new list. A server that is busy with a call may take longer.
const PATIENCE: Duration = Duration::from_secs(2);
/// How long a new list is waited for at all.
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_PAGES: usize = 1000;

/// The pauses before a subscription that has ended is opened again.
const SUBSCRIPTION_BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_mins(1));

/// The time at which a server last said that its tools had changed.
#[derive(Default)]
pub(super) struct LastChange(Mutex<Option<Instant>>);

impl LastChange {
    pub fn note(&self) {
        *self.0.lock() = Some(Instant::now());
    }
}

/// One answer to `tools/list`.
pub(super) struct Listing {
    pub tools: Vec<Arc<RemoteTool>>,
    /// The names of these tools, and of those in the session's earlier lists.
    pub names_so_far: BTreeSet<Name>,
    requested_at: Instant,
    /// How long the server says that the list stays true, if it says so.
    lifetime: Option<Duration>,
}

/// A session's latest list of tools, and the means to get a newer one.
pub(super) struct ToolList {
    peer: Peer<RoleClient>,
    latest: Mutex<Arc<Listing>>,
    last_change: Arc<LastChange>,
    /// The lifetime of a list that comes without one.
    default_lifetime: Duration,
    /// This is locked during a request, so that the runs which wait share the next one.
    requesting: tokio::sync::Mutex<()>,
    _subscription: AbortOnDropHandle<()>,
}

impl ToolList {
    /// Asks a server for its tools, and begins to listen for changes.
    pub async fn start(connection: &Connection) -> Result<Arc<Self>, Failure> {
        let peer = connection.client.peer().clone();
        let last_change = Arc::clone(&connection.last_change);
        peer.set_response_cache_config(ClientCacheConfig::disabled())
            .await;

        let subscription = tokio::spawn(subscribe(peer.clone(), Arc::clone(&last_change)));
        let subscription = AbortOnDropHandle::new(subscription);
        let listing = request_listing(&peer, None).await?;

        // A program can always tell us of a change. A server at a URL may have no way to, and may
        // also have been restarted or stopped.
        let default_lifetime = match connection.child {
            Some(_) => Duration::MAX,
            None => Duration::ZERO,
        };
        Ok(Arc::new(Self {
            peer,
            latest: Mutex::new(Arc::new(listing)),
            last_change,
            default_lifetime,
            requesting: tokio::sync::Mutex::default(),
            _subscription: subscription,
        }))
    }

    pub fn latest(&self) -> Arc<Listing> {
        Arc::clone(&self.latest.lock())
    }

    /// Returns whether the server has announced a change since the latest list was asked for.
    pub fn has_changed(&self) -> bool {
        let last_change = *self.last_change.0.lock();
        last_change >= Some(self.latest().requested_at)
    }

    /// Returns whether the latest list will do for a run that came at this time.
    pub fn is_good_at(&self, time: Instant) -> bool {
        let latest = self.latest();
        let age = time.saturating_duration_since(latest.requested_at);
        age <= latest.lifetime.unwrap_or(self.default_lifetime) && !self.has_changed()
    }

    /// Asks for a new list, and waits a short while for it. A later answer is still kept.
    pub async fn refresh(self: &Arc<Self>) -> Result<(), Failure> {
        let needed_at = Instant::now();
        let list = Arc::clone(self);
        let task = tokio::spawn(async move {
            let result = timeout(LIST_TIMEOUT, list.replace_if_older(needed_at)).await;
            result.unwrap_or(Ok(()))
        });
        match timeout(PATIENCE, task).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) | Err(_) => Ok(()),
        }
    }

    async fn replace_if_older(&self, needed_at: Instant) -> Result<(), Failure> {
        let _requesting = self.requesting.lock().await;
        let latest = self.latest();
        if latest.requested_at <= needed_at {
            let listing = request_listing(&self.peer, Some(&latest)).await?;
            *self.latest.lock() = Arc::new(listing);
        }
        Ok(())
    }
}

async fn request_listing(
    peer: &Peer<RoleClient>,
    previous: Option<&Listing>,
) -> Result<Listing, Failure> {
    let requested_at = Instant::now();
    let answer = peer.list_all_tools_with_max_pages(MAX_PAGES).await?;

    let mut names_so_far = BTreeSet::new();
    let mut previous_tools = [].as_slice();
    if let Some(previous) = previous {
        names_so_far.clone_from(&previous.names_so_far);
        previous_tools = &previous.tools;
    }

    let mut tools = Vec::with_capacity(answer.items.len());
    for (index, listed) in answer.items.into_iter().enumerate() {
        // Compiling a schema takes long, and most lists are the same as the one before.
        let tool = match previous_tools.get(index) {
            Some(tool) if tool.listed == listed => Arc::clone(tool),
            _ => Arc::new(RemoteTool::new(listed)),
        };
        names_so_far.insert(tool.name.clone());
        tools.push(tool);
    }
    Ok(Listing {
        tools,
        names_so_far,
        requested_at,
        lifetime: answer.ttl_ms.map(Duration::from_millis),
    })
}

/// Listens for changes where that takes a subscription, as it does from version 2026-07-28 on.
async fn subscribe(peer: Peer<RoleClient>, last_change: Arc<LastChange>) {
    let Some(server) = peer.peer_info() else {
        return;
    };
    let tools = server.capabilities.tools.as_ref();
    let announces_changes = tools.is_some_and(|tools| tools.list_changed == Some(true));
    if !announces_changes || server.protocol_version.has_initialize() {
        return;
    }

    let filter = SubscriptionFilter::builder().tools_list_changed().build();
    let mut failures = 0;
    while !peer.is_transport_closed() {
        match peer.listen(filter.clone()).await {
            Ok(mut subscription) => {
                failures = 0;
                // The tools may have changed while no one listened.
                last_change.note();
                // The transport has noted each of these already.
                while let Ok(Some(_change)) = subscription.next().await {}
            }
            Err(ServiceError::McpError(_refusal)) => return,
            Err(_) => {}
        }
        failures += 1;
        sleep(SUBSCRIPTION_BACKOFF.pause_after(failures)).await;
    }
}
