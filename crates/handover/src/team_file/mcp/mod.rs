//! The `[mcp.NAME]` tables, and the servers in the `mcp_file`.

mod address;
mod format;
mod json_file;
mod variables;

use std::path::Path;

use serde_json::{Map, Value};

use self::address::Address;
pub(super) use self::format::Mcp;
use self::json_file::Entry;
use super::definitions::Definitions;
use super::diagnostics::Diagnostics;
use super::format::File;
use super::values::{Span, StringOr};
use super::wording;
use crate::McpServer;

/// Loads the servers of a team file. Relative paths start at `folder`.
pub(super) fn load_servers(
    file: &File,
    folder: &Path,
    diagnostics: &mut Diagnostics,
) -> Definitions<McpServer> {
    let mut servers = Definitions::new("mcp");
    let mut entries = Map::new();
    if let Some(path) = &file.mcp_file {
        let read = json_file::read(&folder.join(path.as_str()));
        let Some(read) = diagnostics.check(path.span(), read) else {
            // Any server may be in that file, so a use of one is no second mistake.
            for name in listed_names(file) {
                servers.define(name, None);
            }
            return servers;
        };
        entries = read;
    }

    let mut load = |name: &str, table: &Mcp, span: Span| {
        let entry = load_entry(name, table, &entries, span.clone(), diagnostics)?;
        let address = Address {
            name,
            entry: &entry,
            table,
            span,
            folder,
        };
        let server = address.load(diagnostics)?;
        apply_settings(server, table, diagnostics)
    };

    if let Some(path) = &file.mcp_file {
        for name in entries.keys() {
            let has_table = file.mcp.keys().any(|other| other.as_str() == name);
            // Other clients share the file, so an entry that no agent lists is not looked at.
            let mut server = None;
            if !has_table && listed_names(file).any(|listed| listed == name) {
                server = load(name, &Mcp::default(), path.span());
            }
            servers.define(name, server);
        }
    }
    for (name, table) in &file.mcp {
        servers.define(name.as_str(), load(name.as_str(), table, name.span()));
    }
    servers
}

/// Returns the names of the servers that agents list.
fn listed_names(file: &File) -> impl Iterator<Item = &str> {
    let uses = file.agents.values().flat_map(|agent| &agent.mcp);
    uses.map(|entry| match entry.get_ref() {
        StringOr::String(name) => name.as_str(),
        StringOr::Table(table) => table.server.as_str(),
    })
}

/// Returns the entry in the `mcp_file` that a table adds to, or else an empty one.
///
/// Returns `None` if the server is disabled, or if its entry is not valid.
fn load_entry(
    name: &str,
    table: &Mcp,
    entries: &Map<String, Value>,
    span: Span,
    diagnostics: &mut Diagnostics,
) -> Option<Entry> {
    let entry = match entries.get(name) {
        Some(json) if !table.has_address() => {
            diagnostics.check(span.clone(), Entry::parse(name, json))?
        }
        _ => Entry::default(),
    };
    if table.disabled.unwrap_or(entry.disabled) {
        return None;
    }

    for key in entry.ignored_keys() {
        let message = format!("`{key}` of `{name}` in `mcp_file` is ignored");
        let hint = format!("put settings such as `allow` and `timeout` into [mcp.{name}]");
        diagnostics.warn(span.clone(), message, &hint);
    }
    Some(entry)
}

fn apply_settings(
    mut server: McpServer,
    table: &Mcp,
    diagnostics: &mut Diagnostics,
) -> Option<McpServer> {
    server = server
        .needs_approval(&table.approval)
        .idempotent(&table.idempotent)
        .repeatable(&table.repeatable)
        .show(&table.show);
    for (tool, text) in &table.confirm {
        server = server.confirm(tool, wording::question(text, None, diagnostics)?);
    }
    for (tool, part) in &table.sets {
        server = server.sets(tool, part.clone());
    }
    if let Some(tools) = &table.allow {
        server = server.allow(tools);
    }
    if let Some(prefix) = &table.prefix {
        server = server.prefix(prefix);
    }
    if table.send_context {
        server = server.send_context();
    }
    if let Some(timeout) = table.timeout {
        server = server.timeout(timeout.into());
    }
    Some(server)
}
