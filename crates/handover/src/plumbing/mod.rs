//! What any program needs and no handoff is particular about: time, ids, HTTP, processes and files.

pub(crate) mod backoff;
pub(crate) mod clock;
pub(crate) mod http;
pub(crate) mod id;
pub(crate) mod process;
pub(crate) mod schema;
pub(crate) mod terminal;
#[cfg(feature = "router")]
pub(crate) mod text_file;
