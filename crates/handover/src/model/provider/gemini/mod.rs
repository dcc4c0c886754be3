//! Google's `generateContent`.

mod reply;
mod request;

pub(super) use self::reply::Reader;
pub(super) use self::request::encode;

/// The thought signatures of a reply, each of which goes back on the part that it came on.
#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Signatures {
    text: Option<String>,
    calls: Vec<Option<String>>,
}
