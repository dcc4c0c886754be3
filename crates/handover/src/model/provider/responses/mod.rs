//! The adapter for OpenAI's Responses. It keeps no state on the server.

mod native;
mod reply;
mod request;

pub(super) use self::reply::ResponsesReader;
pub(super) use self::request::encode;
