//! The four adapters, against a server that we control and against recorded replies.

mod crossing;
mod failures;
mod recorded;
mod requests;
mod rules;
mod server;
mod speak;

use handover::Protocol;

const PROTOCOLS: [Protocol; 4] = [
    Protocol::Chat,
    Protocol::Responses,
    Protocol::Anthropic,
    Protocol::Gemini,
];
