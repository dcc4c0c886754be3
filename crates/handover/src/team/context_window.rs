//! Middleware that keeps requests within a budget of tokens.

use std::borrow::Cow;

use async_trait::async_trait;
use handover_core::{Message, ModelError, Reply, cut_for_tokens, shorten_result};

use crate::model::{BYTES_PER_TOKEN, Request};
use crate::team::{Middleware, NextModel};

/// The room for the note that ends a shortened result.
const NOTE_TOKENS: usize = 50;

/// A `ContextWindow` is middleware that leaves whole old exchanges out of a request that is too long.
///
/// It drops about half the budget at a time, so that the start of the request stays the same for
/// many turns and the provider's prompt cache keeps hitting. It never drops the current exchange,
/// but it shortens tools' results that could not fit otherwise, with a note that says so.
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

    /// Returns the tokens that are left for a request's messages.
    fn room(self, request: &Request<'_>) -> usize {
        self.budget.saturating_sub(request.estimated_fixed_tokens())
    }

    /// Shortens each result that would fill the window by itself, and so push all history out.
    fn shorten_oversized_results(self, request: &mut Request<'_>) {
        let room = self.room(request);
        for message in &mut request.messages {
            if message.estimated_tokens() > room {
                shorten(message, room / 2);
            }
        }
    }

    /// Shares the room among the results, if the current exchange does not fit by itself.
    fn share_room_among_results(self, request: &mut Request<'_>) {
        let messages = request.messages.iter().map(Cow::as_ref);
        let room = self.room(request);
        let needed: usize = messages.clone().map(Message::estimated_tokens).sum();
        if needed <= room {
            return;
        }

        let results = messages.filter(|message| message.as_result().is_some());
        let of_results: usize = results.clone().map(Message::estimated_tokens).sum();
        let share = room.saturating_sub(needed - of_results) / results.count().max(1);
        for message in &mut request.messages {
            shorten(message, share.saturating_sub(NOTE_TOKENS));
        }
    }

    /// Returns how many messages to drop from the start of a request.
    fn messages_to_drop(self, request: &Request<'_>) -> usize {
        let mut messages = request.messages.iter().map(Cow::as_ref);
        let room = self.room(request);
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

/// Shortens a message to about this many tokens, if it is a longer result.
fn shorten(message: &mut Cow<'_, Message>, tokens: usize) {
    if let Some(result) = message.as_result()
        && let Some(shortened) = shorten_result(result, tokens * BYTES_PER_TOKEN)
    {
        *message = Cow::Owned(Message::Tool(shortened));
    }
}

#[async_trait]
impl Middleware for ContextWindow {
    async fn model_call(
        &self,
        mut request: Request<'_>,
        next: NextModel<'_>,
    ) -> Result<Reply, ModelError> {
        self.shorten_oversized_results(&mut request);
        let cut = self.messages_to_drop(&request);
        request.messages.drain(..cut);
        self.share_room_among_results(&mut request);
        next.run(request).await
    }
}
