//! The errors of the Postgres store that need no database. The command's tests cover the rest.

use std::error::Error as _;

use handover::{Code, Error, Store};
use tokio::net::TcpListener;

use crate::support::assert_lacks;

const PASSWORD: &str = "correct-horse";

/// Returns all that a logger could print of an error and its sources.
fn print_with_sources(error: &Error) -> String {
    let mut printed = String::new();
    let mut next: Option<&dyn std::error::Error> = Some(error);
    while let Some(error) = next {
        printed.push_str(&format!("{error}\n{error:?}\n"));
        next = error.source();
    }
    printed
}

#[tokio::test]
async fn a_database_that_hangs_up_gives_a_retryable_error_whose_source_has_no_password() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        let connection = listener.accept().await.unwrap();
        drop(connection);
    });

    let url = format!("postgres://user:{PASSWORD}@{address}/db?sslmode=disable");
    let error = Store::postgres(&url).await.err().unwrap();

    assert_eq!(error.code(), Code::Store);
    assert!(error.is_retryable());
    assert!(error.source().is_some());
    assert_lacks(&print_with_sources(&error), PASSWORD);
}

#[tokio::test]
async fn a_bad_url_gives_an_error_that_is_not_retryable_and_has_no_password() {
    for query in ["colour=red", "sslmode=maybe", "sslrootcert=missing.pem"] {
        let url = format!("postgres://user:{PASSWORD}@db.invalid/db?{query}");

        let error = Store::postgres(&url).await.err().unwrap();

        assert_eq!(error.code(), Code::InvalidInput);
        assert!(!error.is_retryable());
        assert_lacks(&print_with_sources(&error), PASSWORD);
    }
}
