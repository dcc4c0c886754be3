//! Reads from a request what the model should do next.

use common::WORK;
use serde::Deserialize;
use serde_json::value::RawValue;

/// ADK-style libraries have this one tool for all transfers. Its argument names the receiver.
const GENERIC_TRANSFER: &str = "transfer_to_agent";

/// An `Action` is what the model does in one turn.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    /// Transfers to billing by calling this tool.
    Transfer { tool: &'a str, arguments: &'a str },
    /// Calls `lookup_invoice`.
    LookUp,
    /// Gives the workload's answer.
    Answer,
}

/// The parts of a Chat Completions request that decide the reply.
#[derive(Deserialize)]
pub struct Request<'a> {
    #[serde(borrow)]
    messages: Vec<Message<'a>>,
    tools: Option<Vec<Tool>>,
    stream: Option<bool>,
}

#[derive(Deserialize)]
struct Message<'a> {
    role: &'a str,
    /// A string or a list of parts. It is only searched, so it stays JSON.
    #[serde(borrow)]
    content: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Tool {
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
}

impl Request<'_> {
    pub fn is_streamed(&self) -> bool {
        self.stream == Some(true)
    }

    /// Decides the reply. The tools on offer tell billing from triage.
    pub fn next_action(&self) -> Action<'_> {
        if self.tool_names().any(|name| name == "lookup_invoice") {
            if self.has_invoice() {
                return Action::Answer;
            }
            return Action::LookUp;
        }

        let Some(tool) = self.tool_names().find(|name| leads_to_billing(name)) else {
            return Action::Answer;
        };
        let arguments = match tool {
            GENERIC_TRANSFER => r#"{"agent_name":"billing"}"#,
            _ => "{}",
        };
        Action::Transfer { tool, arguments }
    }

    fn tool_names(&self) -> impl Iterator<Item = &str> {
        let tools = self.tools.as_deref().unwrap_or_default();
        tools.iter().map(|tool| tool.function.name.as_str())
    }

    /// Returns `true` if a tool has returned the invoice since the user's last message.
    fn has_invoice(&self) -> bool {
        self.messages
            .iter()
            .rev()
            .take_while(|message| !message.is_from_user())
            .any(|message| message.role == "tool" && message.contains(&WORK.invoice))
    }
}

impl Message<'_> {
    fn is_from_user(&self) -> bool {
        // ADK-style libraries retell other agents' turns as "For context" user messages.
        self.role == "user" && !self.contains("For context")
    }

    fn contains(&self, text: &str) -> bool {
        self.content
            .is_some_and(|content| content.get().contains(text))
    }
}

fn leads_to_billing(tool: &str) -> bool {
    let is_transfer = tool.starts_with("transfer_to") || tool.starts_with("handoff_to");
    tool == GENERIC_TRANSFER || (is_transfer && tool.contains("billing"))
}
