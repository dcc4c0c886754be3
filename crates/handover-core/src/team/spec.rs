//! An agent as its author described it, before anything is checked.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::ContextFn;
use crate::filter::Filter;
use crate::team::schema::Schema;
use crate::team::tool::ToolSpec;
use crate::text::{Name, Text};

/// An `AgentSpec` describes one agent. Its guardrails are given by name.
#[derive(Clone, Default)]
#[expect(missing_docs, reason = "described on the builder, `handover::Agent`")]
#[expect(
    clippy::struct_excessive_bools,
    reason = "`Member` resolves these once they are checked"
)]
pub struct AgentSpec {
    pub id: Name,
    pub aliases: Vec<Name>,
    pub description: Option<Text>,
    pub instructions: Instructions,
    pub revision: Text,
    /// The name of the agent's first-choice model.
    pub model: Name,
    /// The names of the models to try when those before them have failed.
    pub fallback_models: Vec<Name>,
    /// The settings for those models, in any form. They count only for the team's version.
    pub model_settings: Text,
    pub output: Option<Schema>,

    pub tools: Vec<Arc<ToolSpec>>,
    /// Whether the agent has further tools, which the driver must ask a source for.
    pub has_tool_sources: bool,
    /// Whether the result of one of its tools may transfer the conversation, to any agent.
    pub has_transferring_tools: bool,
    pub on_arrival: Option<Arc<ToolSpec>>,
    pub delegates: Vec<DelegateSpec>,
    pub handoffs: Vec<HandoffSpec>,
    pub router: Option<RouterSpec>,

    pub input_guardrails: Vec<Name>,
    /// Those of the input guardrails that are cheap enough to check a whole conversation.
    pub history_guardrails: Vec<Name>,
    pub output_guardrails: Vec<Name>,
    pub tool_guardrails: Vec<ToolGuardrail>,
    pub result_guardrails: Vec<Name>,

    pub max_turns: Option<usize>,
    pub max_handoffs: Option<usize>,
    pub after_answer: AfterAnswer,
    pub must_route: bool,
    pub fallback: Option<Name>,
    pub human: bool,
}

impl AgentSpec {
    /// Returns the description, or else the first sentence of fixed instructions.
    pub fn summary(&self) -> Option<Text> {
        if let Some(description) = &self.description {
            return Some(description.clone());
        }
        match &self.instructions {
            Instructions::Fixed(text) => first_sentence(text).map(Text::from),
            Instructions::Computed(_) => None,
        }
    }
}

/// A `RouterSpec` says what the machine must know of an agent's router.
#[derive(Clone, Copy, Debug)]
pub struct RouterSpec {
    /// Whether the router of the root is also asked about the messages that other agents hold.
    pub reads_later_messages: bool,
    /// Whether the router learns from the log, which must then say what the models could choose.
    pub learns: bool,
}

/// An agent's system prompt.
#[derive(Clone)]
pub enum Instructions {
    /// The prompt is the same in every run.
    Fixed(Text),
    /// The prompt is worked out from the context when the agent is reached.
    Computed(ContextFn<String>),
}

impl Default for Instructions {
    fn default() -> Self {
        Self::Fixed(Text::default())
    }
}

/// Who gets the next message once an agent has answered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AfterAnswer {
    /// The agent that answered keeps the thread.
    #[default]
    Stay,
    /// The thread goes back to the root.
    Return,
}

/// A `HandoffSpec` describes a handoff that an agent may make.
#[derive(Clone, Default)]
#[expect(missing_docs, reason = "described on the builder, `handover::Handoff`")]
pub struct HandoffSpec {
    pub to: Name,
    pub tool_name: Option<Name>,
    pub description: Option<Text>,
    pub note: Option<Text>,
    pub filter: Filter,
    pub input: Option<Schema>,
    pub condition: Option<ContextFn<bool>>,
    pub hand_back: bool,
    pub approval: bool,
}

/// A `DelegateSpec` describes an agent that another may give a task to.
#[derive(Clone, Default)]
#[expect(
    missing_docs,
    reason = "described on the builder, `handover::Delegate`"
)]
pub struct DelegateSpec {
    pub to: Name,
    pub tool_name: Option<Name>,
    pub description: Option<Text>,
    pub task: Option<Schema>,
    pub approval: bool,
}

/// A `ToolGuardrail` puts a guardrail on an agent's calls.
#[derive(Clone, Debug)]
pub struct ToolGuardrail {
    /// The guardrail's name.
    pub guardrail: Name,
    /// The tools that it covers. If this is empty, it covers all calls, including transfers.
    pub tools: Vec<Name>,
}

impl ToolGuardrail {
    pub(crate) fn covers(&self, tool: &Name) -> bool {
        self.tools.is_empty() || self.tools.contains(tool)
    }
}

/// Returns the text up to its first full stop or blank line.
fn first_sentence(text: &str) -> Option<&str> {
    let paragraph = text.trim().split("\n\n").next()?;
    if paragraph.is_empty() {
        return None;
    }

    for (start, mark) in paragraph.match_indices(['.', '!', '?', '。']) {
        let (sentence, rest) = paragraph.split_at(start + mark.len());
        // A dot inside a word or a number ends nothing. Chinese puts no space after its full stop.
        if mark == "。" || rest.starts_with(char::is_whitespace) {
            return Some(sentence);
        }
    }
    Some(paragraph)
}
