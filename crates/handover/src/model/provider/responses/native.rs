//! Rebuilds the items of a reply in the form in which the API takes them back.

use std::ops::Range;

use handover_core::Json;
use serde_json::{Value, json};

use crate::model::provider::draft::DraftCall;

/// What is kept of one output item. Its text or call is kept elsewhere, and only referred to.
pub(super) enum KeptItem {
    /// Reasoning, in the form in which it is sent back.
    Reasoning(Value),
    /// An item that only a server which stores replies could take back. That is reasoning without
    /// content, or the use of one of the provider's own tools.
    Lost,
    Message {
        id: String,
        phase: Option<String>,
        /// The place of the message's text in the text of all messages.
        text: Range<usize>,
    },
    Call {
        id: String,
        /// The position of the call among the reply's calls.
        position: usize,
    },
}

/// Returns the items to send back, if there is a reason to and the server would accept them all.
pub(super) fn native_form(items: &[KeptItem], text: &str, calls: &[DraftCall]) -> Option<Json> {
    if !items.iter().any(KeptItem::adds_to_plain_reply) || !is_in_accepted_order(items) {
        return None;
    }

    let mut input_items = Vec::with_capacity(items.len());
    for item in items {
        input_items.push(item.to_input(text, calls)?);
    }
    Json::of(&input_items).ok()
}

/// Returns whether no message follows a call, and some other item follows the last reasoning.
fn is_in_accepted_order(items: &[KeptItem]) -> bool {
    let has_message_after_call = items
        .iter()
        .skip_while(|item| !matches!(item, KeptItem::Call { .. }))
        .any(|item| matches!(item, KeptItem::Message { .. }));
    let ends_with_reasoning = matches!(items.last(), Some(KeptItem::Reasoning(_)));
    !has_message_after_call && !ends_with_reasoning
}

impl KeptItem {
    /// Returns whether the item holds something that the reply's text and calls alone do not.
    fn adds_to_plain_reply(&self) -> bool {
        match self {
            Self::Reasoning(_) => true,
            Self::Message { phase, .. } => phase.is_some(),
            Self::Lost | Self::Call { .. } => false,
        }
    }

    /// Returns the item as input for a later request, or `None` if the server would refuse it.
    fn to_input(&self, all_text: &str, calls: &[DraftCall]) -> Option<Value> {
        match self {
            Self::Reasoning(item) => Some(item.clone()),
            Self::Lost => None,
            Self::Message { id, phase, text } => {
                let text = &all_text[text.clone()];
                Some(message_input(id, phase.as_deref(), text))
            }
            Self::Call { id, position } => call_input(id, &calls[*position]),
        }
    }
}

fn message_input(id: &str, phase: Option<&str>, text: &str) -> Value {
    let part = json!({"type": "output_text", "text": text, "annotations": [], "logprobs": []});
    let mut item = json!({
        "type": "message",
        "id": id,
        "role": "assistant",
        "status": "completed",
        "content": [part],
    });
    if let Some(phase) = phase {
        item["phase"] = phase.into();
    }
    item
}

/// Returns the input item of a call, or `None` if the call has no id for its result to name.
fn call_input(item_id: &str, call: &DraftCall) -> Option<Value> {
    if call.id.is_empty() {
        return None;
    }

    let arguments = if call.arguments.trim().is_empty() {
        "{}"
    } else {
        &call.arguments
    };
    let mut item = json!({
        "type": "function_call",
        "call_id": call.id,
        "name": call.name,
        "arguments": arguments,
    });
    if !item_id.is_empty() {
        item["id"] = item_id.into();
    }
    Some(item)
}
