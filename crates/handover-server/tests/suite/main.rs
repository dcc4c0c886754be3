//! The server, over real sockets. Tests with official clients, a browser and Postgres are in the command's suite.

mod access;
mod chat_clients;
mod operations;
mod support;
mod threads;
