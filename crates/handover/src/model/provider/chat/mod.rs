//! The adapter for OpenAI's Chat Completions, and for the many servers that imitate it.

mod calls;
mod reasoning;
mod reply;
mod request;

pub(super) use self::reply::ChatReader;
pub(super) use self::request::encode;

/// The form in which a reply arrives.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Delivery {
    /// Each call and each block of reasoning is complete as it stands.
    Whole,
    /// A call or a block of reasoning may be spread over several chunks.
    Streamed,
}
