//! The `[tools.NAME]` tables.

use std::path::Path;

use super::definitions::{Definitions, reject_ambiguous};
use super::diagnostics::Diagnostics;
use super::values::Spanned;
use super::{format, programs, urls, wording};
use crate::Tool;

/// The keys that say how a tool is reached. A table has exactly one of them.
const TRANSPORT_KEYS: &str = "`command` and `url`";

/// Loads every `[tools.NAME]` table. Commands run in `folder`.
pub(super) fn load_tools(
    file: &format::File,
    folder: &Path,
    diagnostics: &mut Diagnostics,
) -> Definitions<Tool> {
    let mut tools = Definitions::new("tools");
    for (name, table) in &file.tools {
        tools.define(name.as_str(), load_tool(name, table, folder, diagnostics));
    }
    tools
}

fn load_tool(
    name: &Spanned<String>,
    table: &format::Tool,
    folder: &Path,
    diagnostics: &mut Diagnostics,
) -> Option<Tool> {
    let mut tool = match (&table.command, &table.url) {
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

    tool = tool.description(&table.description);
    if let Some(schema) = &table.parameters {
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
        let parameters = table.parameters.as_ref().map(Spanned::get_ref);
        tool = tool.confirm(wording::question(text, parameters, diagnostics)?);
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
