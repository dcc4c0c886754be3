//! Serves a [`handover`] team over HTTP, as an axum [`Router`](axum::Router).
//!
//! The router has the thread API, an OpenAI-compatible model, an AG-UI endpoint, metrics, and a web
//! page for operators.
//!
//! ```no_run
//! use std::env;
//! use std::time::Duration;
//!
//! use handover::{Agent, Model, Store, Team};
//! use handover_server::{Server, Tokens};
//! use tokio::net::TcpListener;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let model = Model::named("openai/gpt-6-luna")?;
//! let team = Team::builder(model).root(Agent::new("support")).build()?;
//! let tokens = Tokens::new(&env::var("APP_TOKEN")?, &env::var("OPERATOR_TOKEN")?)?;
//! let server = Server::builder(team, Store::memory(), tokens).start();
//!
//! let app = axum::Router::new().nest("/support", server.router());
//! let listener = TcpListener::bind("127.0.0.1:8700").await?;
//! axum::serve(listener, app.into_make_service()).await?;
//!
//! server.drain(Duration::from_secs(25)).await;
//! # Ok(())
//! # }
//! ```
//!
//! [`Tokens`] admits the requests that carry one of two secret tokens, or a token that was minted
//! for one customer or operator. To use your application's own sign-in instead, implement
//! [`Authenticator`].

mod api;
mod auth;
mod background;
mod chat;
mod clock;
mod conversation;
mod error;
mod extract;
mod openapi;
mod page;
mod routes;
mod runs;
mod server;
mod sse;
mod state;
mod telemetry;
mod unread;
mod upkeep;

pub use self::auth::{Authenticator, Identity, Role, Tokens};
pub use self::server::{Server, ServerBuilder};

/// The Rust examples on the manual's page about the server run as doc tests.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/server.md")]
struct Manual;
