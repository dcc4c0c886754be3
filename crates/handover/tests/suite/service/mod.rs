//! What a service that embeds a team relies on.

mod handles;
mod middleware;
mod options;
