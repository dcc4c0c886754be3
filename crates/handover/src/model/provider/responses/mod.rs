//! OpenAI's Responses, used without state on the server.

mod reply;
mod request;

pub(super) use self::reply::Reader;
pub(super) use self::request::encode;
