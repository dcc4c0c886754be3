//! The manual says what the product does. Its Rust examples are doc tests of the library.

mod exchanges;
mod links;
mod page;
mod toml_blocks;
mod transcripts;
mod views;
