//! Properties that hold for all teams, replies and filters, checked on random ones.
//!
//! Each case comes from a seed, which a failing assertion names.

mod conversations;
mod mangled_logs;
mod oracle;
mod valid_requests;
