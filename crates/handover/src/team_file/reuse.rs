//! Keeps the routers and MCP servers of a team file from one load to the next.
//!
//! They are slow to set up, and an MCP server may hold state.

use std::collections::HashMap;
use std::path::Path;

use super::routers::RouterSettings;
use crate::{McpServer, Router};

/// The parts of one loaded team that a later load may take over.
#[derive(Default)]
pub(super) struct Parts {
    routers: Vec<(RouterSettings, Router)>,
    /// The MCP servers, by name.
    servers: HashMap<String, McpServer>,
}

/// A `Reuse` gives one load the parts of the load before, and collects those of the new team.
pub(super) struct Reuse<'a> {
    earlier: &'a Parts,
    used: Parts,
}

impl<'a> Reuse<'a> {
    pub(super) fn new(earlier: &'a Parts) -> Self {
        Self {
            earlier,
            used: Parts::default(),
        }
    }

    /// Returns the earlier router that has these settings, or else a new one.
    pub(super) fn router(&mut self, settings: RouterSettings, folder: &Path) -> Router {
        let mut earlier = self.earlier.routers.iter();
        let router = match earlier.find(|(other, _)| *other == settings) {
            Some((_, router)) => router.clone(),
            None => settings.new_router(folder),
        };
        self.used.routers.push((settings, router.clone()));
        router
    }

    /// Has a server share the process or the sessions of the earlier one, if it is reached alike.
    pub(super) fn server(&mut self, name: &str, mut server: McpServer) -> McpServer {
        if let Some(earlier) = self.earlier.servers.get(name) {
            server = server.reuse(earlier);
        }
        self.used.servers.insert(name.to_owned(), server.clone());
        server
    }

    /// Returns the parts of the new team.
    pub(super) fn into_parts(self) -> Parts {
        self.used
    }
}
