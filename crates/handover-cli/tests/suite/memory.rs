//! A server's memory follows the request, and not the thread. Linux reports it in `/proc`.

use std::fs;

use futures_util::future::join_all;
use handover::log::Entry;
use handover::{Attachment, Message, Record, Store, UserMessage};
use reqwest::StatusCode;

use crate::support::http::client;
use crate::support::sandbox::Sandbox;
use crate::support::server::{APP_TOKEN, Server, serve_command};

const MIB: usize = 1024 * 1024;

fn start_server(sandbox: &Sandbox) -> Server {
    Server::start(serve_command(sandbox).args(["--store", "db"]))
}

/// Returns the most bytes that a server has had in memory so far.
fn peak_memory(server: &Server) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM:"));
    let kib = line.unwrap().split_whitespace().nth(1).unwrap();
    kib.parse::<usize>().unwrap() * 1024
}

async fn send_greetings(server: &Server, count: usize) {
    for _ in 0..count {
        let response = server.message_request("Hello.").send().await.unwrap();
        assert_eq!(response.status(), StatusCode::OK);
    }
}

#[tokio::test]
async fn twenty_reads_at_once_of_a_thread_with_large_images_load_none_of_them() {
    const IMAGE_BYTES: usize = 10 * MIB;
    let sandbox = Sandbox::starter();
    let mut messages = Vec::new();
    for shade in 0..8 {
        let photo = Attachment::bytes("photo.png", "image/png", &vec![shade; IMAGE_BYTES]);
        messages.push(Message::User(UserMessage::new("Look.").attach(photo)));
    }
    let log = [Record::new(0, Entry::Imported { messages })];
    let store = Store::sqlite(sandbox.path("db")).unwrap();
    store.import("t", &log).await.unwrap();
    let server = start_server(&sandbox);
    let idle = peak_memory(&server);

    let url = format!("{}/threads/t?last=1", server.url);
    let reads = (0..20).map(|_| client().get(&url).bearer_auth(APP_TOKEN).send());
    for response in join_all(reads).await {
        assert_eq!(response.unwrap().status(), StatusCode::OK);
    }

    let growth = peak_memory(&server) - idle;
    assert!(growth < IMAGE_BYTES, "{growth}");
}

#[tokio::test]
async fn a_long_thread_does_not_fragment_the_heap() {
    let sandbox = Sandbox::starter();
    let server = start_server(&sandbox);
    send_greetings(&server, 1).await;
    let at_first = peak_memory(&server);

    send_greetings(&server, 1600).await;

    // The thread needs about 7 MiB. A heap that grows with its square has ten times that.
    let growth = peak_memory(&server) - at_first;
    assert!(growth < 20 * MIB, "{growth}");
}
