//! OpenAI's Chat Completions, and the many servers that imitate it.

mod reply;
mod request;
mod think_tags;

pub(super) use self::reply::Reader;
pub(super) use self::request::encode;

/// The fields that go back beside a reply, for the servers that want them.
#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Native {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    reasoning_content: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    reasoning_details: Vec<serde_json::Value>,
}
