//! Makes any view, whoever wrote it, into a history that the receiving provider accepts. The thread stays as it is.
//!
//! Each choice here depends only on what came before it, so a longer view gives a request that extends the last one
//! and the provider's prompt cache hits.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use handover_core::{
    AssistantMessage, Attachment, Json, Message, Name, Source, Text, ToolResult, UserMessage,
    defuse, is_portable_tool_name,
};
use xxhash_rust::xxh3::Xxh3;

use super::{Protocol, Quirks};
use crate::Request;

/// Stands between a tool result and a user message.
const ACKNOWLEDGEMENT: &str = "Noted.";
/// Stands wherever a user message is needed and there is none.
const CONTINUE: &str = "[System note] Continue the conversation.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    User,
    Assistant,
    Tool,
}

pub(super) enum Part<'a> {
    /// Never blank.
    Text(Cow<'a, Text>),
    /// Never a text file, and always of a kind that the provider takes.
    File(&'a Attachment),
    Call {
        id: Name,
        name: Name,
        arguments: &'a Json,
    },
    Result {
        id: Name,
        name: Name,
        result: &'a ToolResult,
    },
}

/// One message for the wire. It has at least one part, and its texts come before its calls.
pub(super) struct Turn<'h, 'a> {
    pub role: Role,
    pub parts: &'h [Part<'a>],
    /// What the adapter kept of this reply, if it may go back to the provider.
    pub native: Option<&'a Json>,
}

/// Who receives the history.
pub(super) struct Receiver<'a> {
    pub provider: &'a str,
    pub model: &'a str,
    pub protocol: Protocol,
    pub quirks: Quirks,
}

/// It begins with a user turn and ends with a user or tool turn. Each call is answered in the next turn, under an id
/// that no other call has.
pub(super) struct History<'a> {
    receiver: Receiver<'a>,
    request: &'a Request<'a>,
    parts: Vec<Part<'a>>,
    turns: Vec<(Role, Range<usize>, Option<&'a Json>)>,
    ids: BTreeSet<Name>,
    /// The digest of the parts up to an index. It is made only if there is reasoning to tie to it.
    digest: Option<(Box<Xxh3>, usize)>,
}

impl<'a> History<'a> {
    pub fn new(request: &'a Request<'a>, receiver: Receiver<'a>) -> Self {
        let size = request.messages.len() + 2;
        let (parts, turns) = (Vec::with_capacity(size), Vec::with_capacity(size));
        let mut history = Self {
            receiver,
            request,
            parts,
            turns,
            ids: BTreeSet::new(),
            digest: None,
        };
        for (index, message) in request.messages.iter().enumerate() {
            match &**message {
                Message::User(message) => history.add_user_message(message),
                Message::Note(text) => history.add_user_parts([Part::Text(Cow::Borrowed(text))]),
                Message::Assistant(reply) => {
                    history.add_exchange(reply, &request.messages[index + 1..])
                }
                Message::Tool(_) => {}
            }
        }
        if history
            .last_role()
            .is_none_or(|role| role == Role::Assistant)
        {
            history.add_user_parts([text(CONTINUE)]);
        }
        history
    }

    pub fn turns(&self) -> impl DoubleEndedIterator<Item = Turn<'_, 'a>> {
        self.turns.iter().map(|(role, parts, native)| Turn {
            role: *role,
            parts: &self.parts[parts.clone()],
            native: *native,
        })
    }

    /// About the size of the request's body.
    pub fn size_hint(&self) -> usize {
        let size = |part: &Part<'_>| match part {
            Part::Text(text) => text.quoted().get().len(),
            Part::File(Attachment {
                source: Source::Base64(data) | Source::Url(data) | Source::Text(data),
                ..
            }) => data.len(),
            Part::Call { arguments, .. } => 64 + arguments.as_str().len() * 5 / 4,
            Part::Result { result, .. } => 64 + result.output.as_str().len() * 5 / 4,
        };
        let tools = self
            .request
            .tools
            .iter()
            .map(|tool| tool.description.len() + tool.parameters.json().as_str().len());
        512 + self.request.instructions.len()
            + self
                .parts
                .iter()
                .map(size)
                .chain(tools)
                .map(|it| it + 96)
                .sum::<usize>()
    }

    /// Stands for the agent, the model, its instructions and tools, and the history so far. Reasoning goes back only
    /// where this is what it was when the reasoning was made: providers check that, and another agent's never matches.
    pub fn stamp(&mut self) -> Name {
        let (digest, fed) = self.digest.get_or_insert_with(|| {
            let (
                mut digest,
                Request {
                    agent,
                    instructions,
                    tools,
                    ..
                },
            ) = (Box::new(Xxh3::new()), self.request);
            let Receiver {
                provider,
                model,
                protocol,
                ..
            } = self.receiver;
            digest.update(&[protocol as u8]);
            feed(&mut digest, &[agent, provider, model, instructions]);
            tools.iter().for_each(|it| {
                feed(
                    &mut digest,
                    &[&it.name, &it.description, it.parameters.json().as_str()],
                )
            });
            (digest, 0)
        });
        for part in &self.parts[std::mem::replace(fed, self.parts.len())..] {
            match part {
                Part::Text(text) => feed(digest, &[text]),
                Part::File(Attachment {
                    source: Source::Base64(it) | Source::Url(it) | Source::Text(it),
                    ..
                }) => feed(digest, &[it]),
                Part::Call {
                    id,
                    name,
                    arguments,
                } => feed(digest, &[id, name, arguments.as_str()]),
                Part::Result { id, result, .. } => feed(digest, &[id, result.output.as_str()]),
            }
        }
        format!("{:016x}", digest.digest()).into()
    }

    fn last_role(&self) -> Option<Role> {
        self.turns.last().map(|(role, ..)| *role)
    }

    fn push_turn(
        &mut self,
        role: Role,
        parts: impl IntoIterator<Item = Part<'a>>,
        native: Option<&'a Json>,
    ) {
        let start = self.parts.len();
        self.parts.extend(parts);
        let may_repeat = role == Role::User && self.receiver.quirks.repeated_roles;
        match self.turns.last_mut() {
            Some((last, parts, _)) if *last == role && !may_repeat => parts.end = self.parts.len(),
            _ => self.turns.push((role, start..self.parts.len(), native)),
        }
    }

    fn add_user_parts(&mut self, parts: impl IntoIterator<Item = Part<'a>>) {
        let mut parts = parts
            .into_iter()
            .filter(|part| !matches!(part, Part::Text(text) if text.is_blank()))
            .peekable();
        if parts.peek().is_none() {
            return;
        }
        if self.last_role() == Some(Role::Tool) && !self.receiver.quirks.user_after_tool {
            self.push_turn(Role::Assistant, [text(ACKNOWLEDGEMENT)], None);
        }
        self.push_turn(Role::User, parts, None);
    }

    fn add_user_message(&mut self, message: &'a UserMessage) {
        let mut files = Vec::new();
        for file in &message.attachments {
            let name = &file.name;
            match &file.source {
                Source::Text(contents) => {
                    files.extend([
                        text(&format!("Attached file {name}:")),
                        Part::Text(Cow::Borrowed(contents)),
                    ]);
                }
                _ if self.receiver.takes(file) => files.push(Part::File(file)),
                Source::Url(url) => files.push(text(&format!("Attached file: {}", defuse(url)))),
                Source::Base64(_) => {
                    files.push(text(&format!(
                        "[System note] The user attached {name}, which you cannot open."
                    )));
                }
            }
        }
        self.add_user_parts(std::iter::once(Part::Text(Cow::Borrowed(&message.text))).chain(files));
    }

    /// Adds a reply and the results that follow it. Middleware may have broken pairs, so they are matched again.
    fn add_exchange(&mut self, reply: &'a AssistantMessage, following: &'a [Cow<'a, Message>]) {
        let results = following.iter().map_while(|message| match &**message {
            Message::Tool(result) => Some(Some(result)),
            _ => None,
        });
        let mut free: Vec<_> = results.collect();
        let mut take_result = |id: &Name| {
            free.iter_mut()
                .find_map(|slot| slot.take_if(|result| result.id == *id))
        };
        let pairs: Vec<_> = reply
            .calls
            .iter()
            .filter_map(|call| Some((call, take_result(&call.id)?)))
            .collect();
        let said = (!reply.text.is_blank()).then_some(Part::Text(Cow::Borrowed(&reply.text)));
        if said.is_none() && pairs.is_empty() {
            return;
        }
        // A reply that goes back in its own form cannot take in the next one.
        if self
            .turns
            .last()
            .is_none_or(|(role, _, native)| *role == Role::Assistant && native.is_some())
        {
            self.add_user_parts([text(CONTINUE)]);
        }
        if self.request.tools.is_empty()
            && !self.receiver.quirks.calls_without_tools
            && !pairs.is_empty()
        {
            let calls = pairs
                .iter()
                .map(|(call, _)| text(&format!("I called {} with {}.", call.name, call.arguments)));
            self.push_turn(Role::Assistant, said.into_iter().chain(calls), None);
            return self.add_user_parts(pairs.iter().map(|(call, result)| {
                text(&format!(
                    "[System note] {} returned: {}",
                    call.name,
                    defuse(&result.output.to_text())
                ))
            }));
        }

        // Behind a gateway, one provider's models are of many makers.
        let (provider, model) = reply.model.split_once('/').unwrap_or_default();
        let is_own = |id: &&Name| {
            provider == self.receiver.provider
                && (model == self.receiver.model || is_portable_id(id))
        };
        let own_ids: Vec<_> = pairs
            .iter()
            .map(|(call, _)| Some(&call.id).filter(is_own))
            .collect();
        let (mut calls, mut results) = (Vec::new(), Vec::new());
        let mut is_as_written = pairs.len() == reply.calls.len();
        for ((call, result), own_id) in pairs.into_iter().zip(own_ids) {
            let id = self.distinct_id(own_id);
            let name = if is_portable_tool_name(&call.name) {
                call.name.clone()
            } else {
                "unknown_tool".into()
            };
            is_as_written &= id == call.id && name == call.name && call.malformed.is_none();
            calls.push(Part::Call {
                id: id.clone(),
                name: name.clone(),
                arguments: &call.arguments,
            });
            results.push(Part::Result { id, name, result });
        }
        // These two keep the whole reply, calls and all; the others only what goes beside it.
        let holds_calls = matches!(
            self.receiver.protocol,
            Protocol::Anthropic | Protocol::Responses
        );
        let fits = self.last_role() != Some(Role::Assistant) && (is_as_written || !holds_calls);
        let native = reply
            .reasoning
            .as_ref()
            .filter(|it| fits && it.stamp == self.stamp())
            .map(|it| &it.native);
        if let (Some(native), Some((digest, _))) = (native, &mut self.digest) {
            feed(digest, &[native.as_str()]);
        }
        self.push_turn(Role::Assistant, said.into_iter().chain(calls), native);
        if !results.is_empty() {
            self.push_turn(Role::Tool, results, None);
        }
    }

    /// The provider's own id if it is still free; else nine letters and digits, which every provider accepts.
    fn distinct_id(&mut self, own: Option<&Name>) -> Name {
        let made_up = (self.ids.len()..).map(|number| Name::from(format!("h{number:08}")));
        let mut candidates = own
            .filter(|id| !id.is_empty())
            .cloned()
            .into_iter()
            .chain(made_up);
        candidates
            .find(|id| self.ids.insert(id.clone()))
            .unwrap_or_default()
    }
}

impl Receiver<'_> {
    fn takes(&self, file: &Attachment) -> bool {
        let is_common_image = matches!(
            &*file.media_type,
            "image/png" | "image/jpeg" | "image/gif" | "image/webp"
        );
        let is_allowed = if file.is_image() {
            self.quirks.images
        } else {
            self.quirks.files
        };
        is_allowed
            && match self.protocol {
                Protocol::Chat => file.is_image() || matches!(file.source, Source::Base64(_)),
                Protocol::Anthropic => is_common_image || file.media_type == "application/pdf",
                Protocol::Responses | Protocol::Gemini => true,
            }
    }
}

impl<'h> Turn<'h, '_> {
    /// Its texts as one, for protocols whose messages hold a single string.
    pub fn joined_text(&self) -> Option<Cow<'h, Text>> {
        let mut texts = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(&**text),
            _ => None,
        });
        let first = texts.next()?;
        if self.parts.len() == 1 {
            return Some(Cow::Borrowed(first));
        }
        let rest: String = texts.flat_map(|text| ["\n\n", text]).collect();
        Some(if rest.is_empty() {
            Cow::Borrowed(first)
        } else {
            Cow::Owned(format!("{first}{rest}").into())
        })
    }

    pub fn has_files(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::File(_)))
    }
}

fn is_portable_id(id: &str) -> bool {
    id.len() <= 40
        && id
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-')
}

fn text(text: &str) -> Part<'static> {
    Part::Text(Cow::Owned(text.into()))
}

fn feed(digest: &mut Xxh3, fields: &[&str]) {
    for field in fields {
        digest.update(&(field.len() as u64).to_le_bytes());
        digest.update(field.as_bytes());
    }
}
