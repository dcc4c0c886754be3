//! Tests of the server over real sockets.
//!
//! The tests with official clients, a browser and Postgres are in the command's suite.

mod access;
mod ag_ui_edits;
mod ag_ui_interrupts;
mod ag_ui_parts;
mod authentication;
mod bad_requests;
mod bursts;
mod busy_threads;
mod chat_clients;
mod confirmations;
mod customers;
mod incidents;
mod joined_messages;
mod named_chats;
mod operations;
mod operators;
mod other_sites;
mod page_routes;
mod phrases;
mod recovery;
mod redacted_errors;
mod responses;
mod routers;
mod strangers;
mod support;
mod threads;
mod tokens;
mod trouble;
mod unnamed_chats;
mod unread_responses;
