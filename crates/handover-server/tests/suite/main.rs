//! Tests of the server over real sockets.
//!
//! The tests with official clients, a browser and Postgres are in the command's suite.

mod access;
mod authentication;
mod bad_requests;
mod busy_threads;
mod chat_clients;
mod incidents;
mod operations;
mod recovery;
mod support;
mod threads;
mod trouble;
mod unread_responses;
