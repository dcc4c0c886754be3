//! The adapter for Anthropic's Messages.

mod blocks;
mod reply;
mod request;

pub(super) use self::reply::AnthropicReader;
pub(super) use self::request::{DEFAULT_MAX_TOKENS, ROOM_FOR_ANSWER, encode};
