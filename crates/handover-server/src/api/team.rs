//! The routes that show operators the team, and what its agents were sent.

use axum::Json;
use handover::{AgentInfo, Exposure, Message, Name, RouterStatus, Text, ToolCall};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::ApiError;
use crate::extract::{ApiRequest, Path};

/// The team's agents, of which the root comes first.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Team")]
pub(crate) struct TeamDescription {
    /// The digest of the agents' prompts and models, as a report gives it.
    version: Name,
    agents: Vec<AgentInfo>,
    /// The routers that learn or audit.
    routers: Vec<RouterStatus>,
}

/// Describes the team.
pub(crate) async fn describe(request: ApiRequest) -> Json<TeamDescription> {
    let team = request.state.team();
    Json(TeamDescription {
        version: team.version().clone(),
        agents: team.describe(),
        routers: team.routers(),
    })
}

/// What an agent's model was sent in one turn, before any middleware.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Prompt {
    agent: Name,
    /// The agent's current instructions, under the context of that turn.
    instructions: Option<Text>,
    /// Whether they differ from those that were sent. It is null if the record does not say.
    instructions_changed: Option<bool>,
    /// The names of the tools that were offered. If the record does not say, as
    /// `instructions_changed` shows, they are the agent's current ones.
    tools: Vec<Name>,
    messages: Vec<PromptMessage>,
}

/// A message of the thread, and whether the agent was sent it.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Shown")]
struct PromptMessage {
    exposure: Exposure,
    /// This is `user`, `assistant`, `tool` or `note`.
    role: &'static str,
    text: String,
    tool_calls: Vec<ToolCall>,
    /// The names of the attachments.
    attachments: Vec<Text>,
}

impl PromptMessage {
    fn new(exposure: Exposure, message: &Message) -> Self {
        let role = match message {
            Message::User(_) => "user",
            Message::Assistant(_) => "assistant",
            Message::Tool(_) => "tool",
            Message::Note(_) => "note",
        };
        let text = match message {
            Message::Tool(result) => result.output.to_text().into_owned(),
            _ => message.text().to_owned(),
        };
        let attachments = message.attachments().iter();

        Self {
            exposure,
            role,
            text,
            tool_calls: message.calls().to_vec(),
            attachments: attachments.map(|file| file.name.clone()).collect(),
        }
    }
}

/// The path of a request for a prompt.
#[derive(Deserialize)]
pub(crate) struct PromptPath {
    /// The thread's id.
    id: String,
    /// The `seq` of a `model.request` event.
    seq: usize,
}

/// Returns what one request to a model held, and what filters kept from it.
pub(crate) async fn prompt(
    request: ApiRequest,
    Path(PromptPath { id, seq }): Path<PromptPath>,
) -> Result<Json<Prompt>, ApiError> {
    let team = request.state.team();
    let stored = request.state.store.prompt(&id, seq).await?;

    let instructions = team.instructions(&stored.agent, &stored.context);
    let mut instructions_changed = None;
    let tools = match stored.offer {
        Some(offer) => {
            let is_same = |text: &str| offer.has_instructions(text);
            instructions_changed = Some(!instructions.as_deref().is_some_and(is_same));
            offer.tools
        }
        None => {
            let names = team.tool_names(&stored.agent);
            names.into_iter().map(Name::from).collect()
        }
    };
    let messages = stored
        .messages
        .iter()
        .map(|(exposure, message)| PromptMessage::new(*exposure, message))
        .collect();

    Ok(Json(Prompt {
        agent: stored.agent,
        instructions,
        instructions_changed,
        tools,
        messages,
    }))
}
