//! The adapter for Anthropic's Messages.

mod reply;
mod request;

pub(super) use self::reply::AnthropicReader;
pub(super) use self::request::encode;
