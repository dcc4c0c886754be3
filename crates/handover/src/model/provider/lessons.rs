//! What a server's refusal teaches about its model.
//!
//! The wording of a refusal only suggests a lesson. It is kept once a request that follows it has
//! succeeded, so a wrong guess costs one request and changes nothing.

use std::mem::discriminant;

use handover_core::{Code, Error, Rejection, ToolChoice};

use super::anthropic::{DEFAULT_MAX_TOKENS, ROOM_FOR_ANSWER};
use super::encode::Outgoing;
use super::{Protocol, Quirks};
use crate::model::ProviderFailure;
use crate::model::failure::MUST_ALTERNATE;

const TOKEN_LIMIT_FIELDS: &[&str] = &["max_tokens", "max_completion_tokens", "max_output_tokens"];
const OUTPUT_SCHEMA_FIELDS: &[&str] = &["response_format", "json_schema", "output_config"];

/// The phrases of a refusal that is about a field's value, which is for the team's author to mend.
const OUT_OF_RANGE: &[&str] = &[
    "range",
    "between",
    "maximum",
    "minimum",
    "less than",
    "greater than",
    "too large",
    "<=",
    ">=",
];

/// A smaller number in a refusal is not taken for a model's limit on the tokens of a reply.
const MIN_TOKEN_CAP: u32 = 1024;

/// A `Dialect` is the form in which one model is sent requests.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub(super) protocol: Protocol,
    pub(super) quirks: Quirks,
    /// The most tokens that a reply may be allowed, where that is known.
    pub(super) token_cap: Option<u32>,
}

/// A `Lesson` is one change to a [`Dialect`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lesson {
    UseResponses,
    NoReasoningWithTools,
    NoRepeatedRoles,
    NoEncryptedReasoning,
    NoTemperature,
    NoStreamOptions,
    NoForcedToolChoice,
    NoOutputSchema,
    NoCacheControl,
    ThoughtSignatures,
    ReasoningContent(bool),
    MaxCompletionTokens(bool),
    /// The model writes no more tokens than this.
    TokenCap(u32),
    /// Our default limit for Claude's replies does not fit beside this request.
    SmallerDefaultLimit,
}

impl Lesson {
    /// Returns the lessons that a failure of this request suggests, the likeliest first.
    pub(super) fn suggested_by(failure: &ProviderFailure, sent: &Outgoing<'_>) -> Vec<Self> {
        let Dialect {
            protocol, quirks, ..
        } = sent.dialect;
        let is_chat = protocol == Protocol::Chat;
        let names = |phrases: &[&str]| failure.is_refusal_that_mentions(phrases);

        let forces_a_call = matches!(
            sent.tool_choice(),
            ToolChoice::Required | ToolChoice::Tool(_)
        );
        let asks_for_reasoning = protocol == Protocol::Responses && quirks.encrypted_reasoning;
        let asks_for_usage = is_chat && sent.is_streamed && quirks.stream_options;

        let mut lessons = Vec::new();
        if is_chat && names(&["/responses", "responses api"]) {
            lessons.push(Self::UseResponses);
        }
        if quirks.repeated_roles && names(&[MUST_ALTERNATE]) {
            lessons.push(Self::NoRepeatedRoles);
        }
        if asks_for_reasoning && names(&["include", "encrypted"]) {
            lessons.push(Self::NoEncryptedReasoning);
        }
        if sent.temperature().is_some() && names(&["temperature"]) && !names(OUT_OF_RANGE) {
            lessons.push(Self::NoTemperature);
        }
        if asks_for_usage && names(&["stream_options"]) {
            lessons.push(Self::NoStreamOptions);
        }
        if forces_a_call && names(&["tool_choice", "tool choice"]) {
            lessons.push(Self::NoForcedToolChoice);
        }
        if sent.output_schema().is_some() && names(OUTPUT_SCHEMA_FIELDS) {
            lessons.push(Self::NoOutputSchema);
        }
        if quirks.cache_control && names(&["cache_control"]) {
            lessons.push(Self::NoCacheControl);
        }
        if is_chat && !quirks.thought_signatures && names(&["thought_signature"]) {
            lessons.push(Self::ThoughtSignatures);
        }
        if is_chat && names(&["reasoning_content"]) {
            lessons.push(Self::ReasoningContent(!quirks.reasoning_content));
        }
        if names(TOKEN_LIMIT_FIELDS) {
            lessons.extend(Self::about_token_limit(failure, sent));
        }
        lessons
    }

    fn about_token_limit(failure: &ProviderFailure, sent: &Outgoing<'_>) -> Option<Self> {
        let Dialect {
            protocol, quirks, ..
        } = sent.dialect;
        let is_our_default = protocol == Protocol::Anthropic && sent.max_tokens().is_none();
        let limit = if is_our_default {
            sent.capped(DEFAULT_MAX_TOKENS)
        } else {
            sent.max_tokens()?
        };

        // A limit that depends on the length of this request says nothing about the next.
        let is_about_context = failure.rejection() == Some(Rejection::TooLong)
            || failure.is_refusal_that_mentions(&["context", "prompt", "input tokens"]);
        let caps = failure
            .numbers()
            .filter(|number| (MIN_TOKEN_CAP..limit).contains(number));
        if !is_about_context && let Some(cap) = caps.max() {
            return Some(Self::TokenCap(cap));
        }
        if is_our_default && limit > ROOM_FOR_ANSWER {
            return Some(Self::SmallerDefaultLimit);
        }

        let is_about_value = is_about_context || failure.is_refusal_that_mentions(OUT_OF_RANGE);
        if protocol == Protocol::Chat && !is_about_value {
            return Some(Self::MaxCompletionTokens(!quirks.max_completion_tokens));
        }
        None
    }

    pub(super) fn apply(self, dialect: &mut Dialect) {
        let quirks = &mut dialect.quirks;
        match self {
            Self::UseResponses => dialect.protocol = Protocol::Responses,
            Self::NoReasoningWithTools => quirks.reasoning_with_tools = false,
            Self::NoRepeatedRoles => quirks.repeated_roles = false,
            Self::NoEncryptedReasoning => quirks.encrypted_reasoning = false,
            Self::NoTemperature => quirks.temperature = false,
            Self::NoStreamOptions => quirks.stream_options = false,
            Self::NoForcedToolChoice => quirks.forced_tool_choice = false,
            Self::NoOutputSchema => quirks.output_schema = false,
            Self::NoCacheControl => quirks.cache_control = false,
            Self::ThoughtSignatures => quirks.thought_signatures = true,
            Self::ReasoningContent(is_set) => quirks.reasoning_content = is_set,
            Self::MaxCompletionTokens(is_set) => quirks.max_completion_tokens = is_set,
            Self::TokenCap(cap) => dialect.token_cap = Some(cap),
            Self::SmallerDefaultLimit => dialect.token_cap = Some(ROOM_FOR_ANSWER),
        }
    }

    /// Returns whether the lesson holds for later requests too.
    pub(super) fn is_lasting(self) -> bool {
        self != Self::SmallerDefaultLimit
    }

    /// Returns whether two lessons change the same thing, in the same way or not.
    pub(super) fn has_same_subject_as(self, other: Self) -> bool {
        discriminant(&self) == discriminant(&other)
    }

    /// Returns the setting of a team file that does the same.
    pub(super) fn setting(self) -> String {
        match self {
            Self::UseResponses => r#"protocol = "responses""#.into(),
            Self::NoReasoningWithTools => "quirks.reasoning_with_tools = false".into(),
            Self::NoRepeatedRoles => "quirks.repeated_roles = false".into(),
            Self::NoEncryptedReasoning => "quirks.encrypted_reasoning = false".into(),
            Self::NoTemperature => "quirks.temperature = false".into(),
            Self::NoStreamOptions => "quirks.stream_options = false".into(),
            Self::NoForcedToolChoice => "quirks.forced_tool_choice = false".into(),
            Self::NoOutputSchema => "quirks.output_schema = false".into(),
            Self::NoCacheControl => "quirks.cache_control = false".into(),
            Self::ThoughtSignatures => "quirks.thought_signatures = true".into(),
            Self::ReasoningContent(is_set) => format!("quirks.reasoning_content = {is_set}"),
            Self::MaxCompletionTokens(is_set) => format!("quirks.max_completion_tokens = {is_set}"),
            Self::TokenCap(cap) => format!("max_tokens = {cap}"),
            Self::SmallerDefaultLimit => format!("max_tokens = {ROOM_FOR_ANSWER}"),
        }
    }

    /// Returns the warning that tells a team's author of the lesson.
    pub(super) fn to_warning(self) -> Error {
        let setting = self.setting();
        let owner = match self {
            Self::TokenCap(_) | Self::SmallerDefaultLimit => "its agents",
            _ => "its provider",
        };
        Error::new(
            Code::Provider,
            format!("it refused a request, and took it as if `{setting}` were set"),
            format!("set that for {owner}, to spare each process the refused request"),
        )
    }
}

/// The lessons that are being tried out on one request. Each is tried once.
#[derive(Default)]
pub(super) struct Trial {
    lessons: Vec<Lesson>,
    has_left_responses: bool,
}

impl Trial {
    pub(super) fn lessons(&self) -> &[Lesson] {
        &self.lessons
    }

    /// Changes the trial after a failure. Returns whether there is anything new to send.
    pub(super) fn adapt(&mut self, failure: &ProviderFailure, sent: &Outgoing<'_>) -> bool {
        for lesson in Lesson::suggested_by(failure, sent) {
            if !self.has_tried(lesson) {
                self.lessons.push(lesson);
                return true;
            }
        }

        // A gateway may pass on OpenAI's advice to use Responses, and not offer that API itself.
        // OpenAI's other remedy is to stay on Chat without reasoning.
        let is_final = !failure.is_retryable() && failure.rejection() != Some(Rejection::TooLong);
        let switch = self
            .lessons
            .iter()
            .position(|lesson| *lesson == Lesson::UseResponses);
        if is_final && let Some(position) = switch {
            self.lessons.truncate(position);
            self.lessons.push(Lesson::NoReasoningWithTools);
            self.has_left_responses = true;
            return true;
        }
        false
    }

    fn has_tried(&self, lesson: Lesson) -> bool {
        if lesson == Lesson::UseResponses && self.has_left_responses {
            return true;
        }
        self.lessons
            .iter()
            .any(|tried| tried.has_same_subject_as(lesson))
    }
}
