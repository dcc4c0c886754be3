//! The rules by which the messages of a view enter a history.

use std::borrow::Cow;
use std::iter;

use handover_core::{
    AssistantMessage, Attachment, Json, Message, Name, Source, ToolCall, ToolResult, UserMessage,
    defuse, is_portable_tool_name, pair_results,
};

use super::{CallPart, Part, ResultPart, Role, Span, WireHistory};

/// The assistant message that goes between a tool result and a user message.
const ACKNOWLEDGEMENT: &str = "Noted.";

/// The user message that goes wherever one is needed and the view has none.
const CONTINUE: &str = "[System note] Continue the conversation.";

/// The name under which a call is sent if providers would refuse the name that it has.
const UNKNOWN_TOOL: &str = "unknown_tool";

/// A call of a reply, with the result that answers it.
struct AnsweredCall<'a> {
    call: &'a ToolCall,
    result: &'a ToolResult,
}

impl<'a> WireHistory<'a> {
    pub(super) fn add_view(&mut self, view: &'a [Cow<'a, Message>]) {
        for (index, message) in view.iter().enumerate() {
            match message.as_ref() {
                Message::User(message) => self.add_user_message(message),
                Message::Note(text) => self.add_user_parts([Part::borrowed_text(text)]),
                Message::Assistant(reply) => self.add_reply(reply, &view[index + 1..]),
                // A result is added with its call, or not at all.
                Message::Tool(_) => {}
            }
        }

        if matches!(self.last_role(), None | Some(Role::Assistant)) {
            self.add_user_parts([Part::owned_text(CONTINUE)]);
        }
    }

    fn add_user_message(&mut self, message: &'a UserMessage) {
        let mut file_parts = Vec::new();
        for file in &message.attachments {
            if let Some(contents) = file.as_text() {
                file_parts.push(Part::owned_text(format!("Attached file {}:", file.name)));
                file_parts.push(Part::borrowed_text(contents));
            } else if self.target.accepts_file(file) {
                file_parts.push(Part::File(file));
            } else {
                file_parts.push(Part::owned_text(placeholder_for(file)));
            }
        }

        let text = Part::borrowed_text(&message.text);
        self.add_user_parts(iter::once(text).chain(file_parts));
    }

    /// Adds a user message of those parts that are not blank, if there are any.
    fn add_user_parts(&mut self, parts: impl IntoIterator<Item = Part<'a>>) {
        let mut parts = parts.into_iter().filter(|part| !part.is_blank()).peekable();
        if parts.peek().is_none() {
            return;
        }

        if self.last_role() == Some(Role::Tool) && !self.target.quirks.user_after_tool {
            self.push_message(Role::Assistant, [Part::owned_text(ACKNOWLEDGEMENT)], None);
        }
        self.push_message(Role::User, parts, None);
    }

    /// Adds a reply, and the results among the messages that follow it.
    fn add_reply(&mut self, reply: &'a AssistantMessage, following: &'a [Cow<'a, Message>]) {
        let answered = answered_calls(reply, following);
        if reply.text.is_blank() && answered.is_empty() {
            return;
        }

        if self.needs_user_message_before_reply() {
            self.add_user_parts([Part::owned_text(CONTINUE)]);
        }

        let accepts_calls =
            !self.request.tools.is_empty() || self.target.quirks.calls_without_tools;
        if (accepts_calls && !self.request.retells_calls) || answered.is_empty() {
            self.add_reply_with_calls(reply, &answered);
        } else {
            self.add_reply_as_text(reply, &answered);
        }
        self.add_files_of_results(&answered);
    }

    /// Adds the files of results as a user message, the one place where every protocol takes them.
    fn add_files_of_results(&mut self, answered: &[AnsweredCall<'a>]) {
        let mut parts = Vec::new();
        for &AnsweredCall { call, result } in answered {
            for file in &result.attachments {
                let tool = portable_name(call);
                let note = format!("[System note] {tool} returned {}", defuse(&file.name));
                if let Some(contents) = file.as_text() {
                    parts.push(Part::owned_text(format!("{note}:")));
                    parts.push(Part::borrowed_text(contents));
                } else if self.target.accepts_file(file) {
                    parts.push(Part::owned_text(format!("{note}:")));
                    parts.push(Part::File(file));
                } else {
                    parts.push(Part::owned_text(format!("{note}, which you cannot open.")));
                }
            }
        }
        self.add_user_parts(parts);
    }

    fn needs_user_message_before_reply(&self) -> bool {
        match self.spans.last() {
            // A reply that is sent in the provider's own form cannot be merged with the next one.
            Some(last) => last.role == Role::Assistant && last.native.is_some(),
            None => true,
        }
    }

    fn add_reply_with_calls(&mut self, reply: &'a AssistantMessage, answered: &[AnsweredCall<'a>]) {
        let mut calls = Vec::with_capacity(answered.len());
        let mut results = Vec::with_capacity(answered.len());
        let mut are_calls_unchanged = answered.len() == reply.calls.len();

        for &AnsweredCall { call, result } in answered {
            let id = self.call_id(reply, call);
            let name = portable_name(call);
            if id != call.id || name != call.name || call.malformed.is_some() {
                are_calls_unchanged = false;
            }

            calls.push(Part::Call(CallPart {
                id: id.clone(),
                name: name.clone(),
                arguments: &call.arguments,
            }));
            results.push(Part::Result(ResultPart {
                id,
                name,
                output: &result.output,
                is_error: result.error,
            }));
        }

        // The provider's own form of a reply must agree with the results that follow it.
        let native = if are_calls_unchanged || !self.target.native_form_holds_calls() {
            self.admit_native(reply)
        } else {
            None
        };
        self.push_reply(reply, calls, native);
        if !results.is_empty() {
            self.push_message(Role::Tool, results, None);
        }
    }

    /// Retells calls and results as text, for a server or a model that calls would trip up.
    fn add_reply_as_text(&mut self, reply: &'a AssistantMessage, answered: &[AnsweredCall<'a>]) {
        let mut calls = Vec::with_capacity(answered.len());
        let mut results = Vec::with_capacity(answered.len());
        for AnsweredCall { call, result } in answered {
            let tool = &call.name;
            let call_text = format!("I called {tool} with {}.", call.arguments);
            calls.push(Part::owned_text(call_text));

            let output = result.output.to_text();
            let result_text = format!("[System note] {tool} returned: {}", defuse(&output));
            results.push(Part::owned_text(result_text));
        }

        self.push_reply(reply, calls, None);
        self.add_user_parts(results);
    }

    /// Returns the id under which a call is sent: its own if possible, and otherwise a new one.
    fn call_id(&mut self, reply: &AssistantMessage, call: &ToolCall) -> Name {
        if self.target.accepts_call_id(&call.id, &reply.model) && self.call_ids.claim(&call.id) {
            return call.id.clone();
        }
        self.call_ids.generate()
    }

    /// Returns the provider's own form of the next reply, if that may be sent back.
    ///
    /// What is sent back enters the digest, since later reasoning was made with it in view.
    fn admit_native(&mut self, reply: &'a AssistantMessage) -> Option<&'a Json> {
        let reasoning = reply.reasoning.as_ref()?;
        let would_be_merged = self.last_role() == Some(Role::Assistant);
        if would_be_merged {
            return None;
        }

        let digest = self.current_digest();
        if digest.stamp() != reasoning.stamp {
            return None;
        }
        digest.add_field(reasoning.native.as_str());
        Some(&reasoning.native)
    }

    /// Appends an assistant message of a reply's text, unless that is blank, and of these calls.
    fn push_reply(
        &mut self,
        reply: &'a AssistantMessage,
        calls: Vec<Part<'a>>,
        native: Option<&'a Json>,
    ) {
        let text = Part::borrowed_text(&reply.text);
        let parts = iter::once(text).chain(calls);
        let parts = parts.filter(|part| !part.is_blank());
        self.push_message(Role::Assistant, parts, native);
    }

    /// Appends a message, or merges it into the last one where its role may not repeat.
    fn push_message(
        &mut self,
        role: Role,
        parts: impl IntoIterator<Item = Part<'a>>,
        native: Option<&'a Json>,
    ) {
        let start = self.parts.len();
        self.parts.extend(parts);
        let end = self.parts.len();

        let may_repeat = role == Role::User && self.target.quirks.repeated_roles;
        if let Some(last) = self.spans.last_mut()
            && last.role == role
            && !may_repeat
        {
            last.parts.end = end;
            return;
        }
        self.spans.push(Span {
            role,
            parts: start..end,
            native,
        });
    }

    fn last_role(&self) -> Option<Role> {
        self.spans.last().map(|span| span.role)
    }
}

/// Returns those calls of a reply that the results directly after it answer.
///
/// The log keeps calls and results in pairs, but middleware may have broken them up.
fn answered_calls<'a>(
    reply: &'a AssistantMessage,
    following: &'a [Cow<'a, Message>],
) -> Vec<AnsweredCall<'a>> {
    let results = following
        .iter()
        .map_while(|message| match message.as_ref() {
            Message::Tool(result) => Some(result),
            _ => None,
        });

    let mut answered = Vec::with_capacity(reply.calls.len());
    for (call, result) in iter::zip(&reply.calls, pair_results(&reply.calls, results)) {
        if let Some(result) = result {
            answered.push(AnsweredCall { call, result });
        }
    }
    answered
}

fn portable_name(call: &ToolCall) -> Name {
    if is_portable_tool_name(&call.name) {
        call.name.clone()
    } else {
        UNKNOWN_TOOL.into()
    }
}

/// Returns the text that takes the place of a file which the provider does not accept.
fn placeholder_for(file: &Attachment) -> String {
    if let Source::Url(url) = &file.source {
        return format!("Attached file: {}", defuse(url));
    }
    let name = &file.name;
    format!("[System note] The user attached {name}, which you cannot open.")
}
