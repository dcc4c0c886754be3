//! A tool that an MCP server lists, as a [`Tool`] of ours.

use std::sync::{Arc, Weak};

use handover_core::{Name, Schema};
use serde_json::Value;

use super::server::Server;
use crate::plumbing::schema;
use crate::tool::{Call, Secrets, Tool, ToolError, ToolOutput};

/// The longest name of a tool that all providers accept.
const MAX_NAME_LENGTH: usize = 64;

/// One of a server's tools.
pub(super) struct RemoteTool {
    /// The server's name for the tool. The model may be shown another.
    pub name: Name,
    /// The tool, with the default settings.
    pub tool: Tool,
}

impl RemoteTool {
    pub fn new(listed: &rmcp::model::Tool, server: &Arc<Server>) -> Self {
        let name = Name::from(&*listed.name);
        // The server holds its sessions and they hold their tools, so this must not be an `Arc`.
        let server = Arc::downgrade(server);

        let remote_name = name.clone();
        let tool = Tool::with_handler(&portable_name(&name), move |call, secrets| {
            forward(server.clone(), remote_name.clone(), call, secrets)
        });
        let tool = tool
            .with_schema(Ok(argument_schema(listed)))
            .description(listed.description.as_deref().unwrap_or_default());
        Self { name, tool }
    }
}

/// Sends a call to the server, on the session that belongs to the call's context.
async fn forward(
    server: Weak<Server>,
    remote_name: Name,
    call: Call,
    secrets: Secrets,
) -> Result<ToolOutput, ToolError> {
    let Some(server) = server.upgrade() else {
        return Err(ToolError::Failed("its server was stopped".into()));
    };
    let session = server.session(&call.context, &secrets).await?;
    session.call(&remote_name, &call).await
}

fn argument_schema(listed: &rmcp::model::Tool) -> Schema {
    let mut fields = (*listed.input_schema).clone();
    fields.shift_remove("$schema");
    let json = Value::Object(fields);

    match schema::compile_arguments(json.clone()) {
        Ok(schema) => schema,
        // If we cannot check the arguments, the server still does.
        Err(_) => Schema::new(json.into(), |_| Ok(())),
    }
}

/// Returns a name that all providers accept. MCP allows others too, such as `issues.list`.
fn portable_name(name: &str) -> String {
    let mut portable = String::new();
    if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        portable.push('_');
    }
    for character in name.chars() {
        let is_allowed = character.is_ascii_alphanumeric() || character == '-';
        portable.push(if is_allowed { character } else { '_' });
    }
    portable.truncate(MAX_NAME_LENGTH);
    portable
}

#[cfg(test)]
mod tests {
    use super::portable_name;

    #[test]
    fn a_name_is_changed_only_as_far_as_providers_require() {
        assert_eq!(portable_name("get-sum_2"), "get-sum_2");
        assert_eq!(portable_name("issues.list"), "issues_list");
        assert_eq!(portable_name("2fa"), "_2fa");
        assert_eq!(portable_name(&"é".repeat(100)), "_".repeat(64));
    }
}
