//! The `[tools.NAME]` tables.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use super::definitions::{Definitions, reject_ambiguous};
use super::diagnostics::Diagnostics;
use super::supplied::Supplied;
use super::values::Spanned;
use super::{format, programs, urls, wording};
use crate::Tool;

/// The keys that say how a tool is reached. A table has exactly one of them.
const TRANSPORT_KEYS: &str = "`command` and `url`";

/// Loads every `[tools.NAME]` table, and the supplied tools. Commands run in `folder`.
pub(super) fn load_tools(
    file: &format::File,
    folder: &Path,
    supplied: &Supplied,
    diagnostics: &mut Diagnostics,
) -> Definitions<Tool> {
    let mut tools = Definitions::new("tools");
    for (name, tool) in &supplied.tools {
        tools.define(name, Some(tool.clone()));
    }
    for (name, table) in &file.tools {
        let tool = match supplied.tools.get(name.as_str()) {
            Some(tool) => configure(tool.clone(), table, diagnostics),
            None => load_tool(name, table, folder, diagnostics),
        };
        tools.define(name.as_str(), tool);
    }
    tools
}

fn load_tool(
    name: &Spanned<String>,
    table: &format::Tool,
    folder: &Path,
    diagnostics: &mut Diagnostics,
) -> Option<Tool> {
    let tool = match (&table.command, &table.url) {
        (Some(command), None) => {
            let program = programs::load(command, folder, diagnostics)?;
            let program = programs::with_environment(program, &table.env, &table.pass_env);
            Tool::command(name.as_str(), program)
        }
        (None, Some(url)) => {
            let (address, headers) = urls::load(url, &table.headers, diagnostics);
            let tool = Tool::url(name.as_str(), &address, headers);
            diagnostics.check(url.span(), tool)?
        }
        (Some(_), Some(_)) | (None, None) => {
            reject_ambiguous(name, TRANSPORT_KEYS, diagnostics);
            return None;
        }
    };
    configure(tool, table, diagnostics)
}

/// Applies all that a table says of a tool, other than how the tool is reached.
pub(super) fn configure(
    mut tool: Tool,
    table: &format::Tool,
    diagnostics: &mut Diagnostics,
) -> Option<Tool> {
    if !table.description.is_empty() {
        tool = tool.description(&table.description);
    }
    if let Some(schema) = &table.parameters
        && can_take(&tool, schema.get_ref())
    {
        let with_schema = tool.try_parameters(schema.get_ref().clone());
        tool = diagnostics.check(schema.span(), with_schema)?;
    }
    if let Some(timeout) = table.timeout {
        tool = tool.timeout(timeout.into());
    }
    if table.idempotent {
        tool = tool.idempotent();
    }
    if table.repeatable {
        tool = tool.repeatable();
    }
    if table.approval {
        tool = tool.needs_approval();
    }
    if let Some(text) = &table.confirm {
        let parameters = table.parameters.is_some().then(|| schema_of(&tool));
        tool = tool.confirm(wording::question(text, parameters.as_ref(), diagnostics)?);
    }
    if let Some(part) = table.sets.clone() {
        tool = tool.sets(part);
    }
    if table.show {
        tool = tool.show();
    }
    if table.transfers {
        tool = tool.may_transfer();
    }
    Some(tool)
}

/// Returns whether a tool can work with the arguments of this schema.
///
/// A function that has other parameters than the program which it replaces must keep its own.
fn can_take(tool: &Tool, schema: &Value) -> bool {
    let own_schema = schema_of(tool);
    let own_names = argument_names(&own_schema);
    let takes_anything = own_names.is_empty() && own_schema["additionalProperties"] != false;
    takes_anything || own_names == argument_names(schema)
}

fn schema_of(tool: &Tool) -> Value {
    tool.spec().parameters.json().read().unwrap_or_default()
}

fn argument_names(schema: &Value) -> BTreeSet<&String> {
    let properties = schema["properties"].as_object();
    properties.map_or_else(BTreeSet::new, |properties| properties.keys().collect())
}
