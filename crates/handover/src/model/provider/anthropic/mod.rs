//! Anthropic's Messages.

mod reply;
mod request;

pub(super) use self::reply::Reader;
pub(super) use self::request::encode;
