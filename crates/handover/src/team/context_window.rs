//! Middleware that keeps requests within a budget of tokens.

use std::borrow::Cow;

use async_trait::async_trait;
use handover_core::{Message, ModelError, Reply, cut_for_tokens};

use crate::model::Request;
use crate::team::{Middleware, NextModel};

/// An estimate on the high side, as in [`Message::estimated_tokens`].
const BYTES_PER_TOKEN: usize = 3;

/// A `ContextWindow` is middleware that leaves whole old exchanges out of a request that is too long.
///
/// It drops about half the budget at a time, so that the start of the request stays the same for
/// many turns and the provider's prompt cache keeps hitting. It never drops the current exchange.
/// Tokens are estimated on the high side, at three bytes each.
#[derive(Clone, Copy, Debug)]
pub struct ContextWindow {
    budget: usize,
}

impl ContextWindow {
    /// Creates a window of this many tokens, for instructions, tools and messages together.
    pub fn new(tokens: usize) -> Self {
        Self { budget: tokens }
    }

    /// Returns how many messages to drop from the start of a request.
    fn messages_to_drop(self, request: &Request<'_>) -> usize {
        let mut messages = request.messages.iter().map(Cow::as_ref);
        let room = self.budget.saturating_sub(fixed_tokens(request));
        let needed: usize = messages.clone().map(Message::estimated_tokens).sum();
        let excess = needed.saturating_sub(room);
        if excess == 0 {
            return 0;
        }

        // Cuts are whole steps from the thread's start, so they stay put as the thread grows.
        let step = (room / 2).max(1);
        if let Some(cut) = cut_for_tokens(messages.clone(), excess.next_multiple_of(step)) {
            return cut;
        }
        let current_exchange = messages.rposition(|message| matches!(message, Message::User(_)));
        current_exchange.unwrap_or(0)
    }
}

/// Estimates the tokens of a request's instructions and tools.
fn fixed_tokens(request: &Request<'_>) -> usize {
    let mut bytes = request.instructions.len();
    for tool in &request.tools {
        bytes += tool.name.len() + tool.description.len() + tool.parameters.json().as_str().len();
    }
    bytes / BYTES_PER_TOKEN
}

#[async_trait]
impl Middleware for ContextWindow {
    async fn model_call(
        &self,
        mut request: Request<'_>,
        next: NextModel<'_>,
    ) -> Result<Reply, ModelError> {
        let cut = self.messages_to_drop(&request);
        request.messages.drain(..cut);
        next.run(request).await
    }
}
