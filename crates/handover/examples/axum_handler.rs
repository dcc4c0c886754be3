//! Serves a team from an axum handler of your own, and streams its events to the client.
//!
//! `chat` is all the glue. The rest plays a client that asks for a refund, is told that the thread
//! is busy when it writes again, and then disconnects in the middle of the payment. The run
//! finishes all the same.

use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use futures_util::StreamExt;
use handover::{Agent, Code, EventKind, Reply, Script, Store, Team};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::{TcpListener, TcpStream};

#[derive(Clone)]
struct App {
    team: Team,
    store: Store,
}

async fn chat(State(app): State<App>, Path(id): Path<String>, message: String) -> Response {
    let thread = app.team.thread(&app.store, &id);
    match thread.send(message).start().await {
        Ok(run) => {
            let events = run.map(|event| Event::default().json_data(event.redacted()));
            Sse::new(events).into_response()
        }
        Err(refusal) => match refusal.code() {
            Code::Busy => StatusCode::CONFLICT.into_response(),
            Code::InvalidInput | Code::TooLarge => StatusCode::BAD_REQUEST.into_response(),
            _ => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        },
    }
}

async fn refund() -> &'static str {
    println!("server: the payment has begun");
    tokio::time::sleep(Duration::from_millis(500)).await;
    println!("server: the payment is done");
    "refunded"
}

type AnyError = Box<dyn std::error::Error>;

#[tokio::main]
async fn main() -> Result<(), AnyError> {
    let replies = [
        Reply::call("refund", "{}"),
        Reply::say("Your money is on its way."),
    ];
    let team = Team::builder(Script::new().agent("billing", replies))
        .root(Agent::new("billing").tool(refund))
        .build()?;
    let store = Store::memory();

    let app = App {
        team,
        store: store.clone(),
    };
    let routes = Router::new()
        .route("/chat/{id}", post(chat))
        .with_state(app);
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?.to_string();
    tokio::spawn(axum::serve(listener, routes).into_future());

    let mut response = post_message(&address, "Please refund me.").await?;
    while let Some(line) = response.next_line().await? {
        if line.contains("tool.start") {
            break;
        }
    }

    let mut second_response = post_message(&address, "Hello?").await?;
    let status_line = second_response.next_line().await?.unwrap_or_default();
    println!("client: a second message gets {status_line}");
    assert!(status_line.contains("409"));

    drop(response);
    println!("client: disconnected");

    let answer = wait_for_answer(&store).await?;
    println!("thread: {answer}");
    assert_eq!(answer, "Your money is on its way.");
    Ok(())
}

/// Posts a message to the thread `t1`, and returns the lines of the response.
async fn post_message(
    address: &str,
    message: &str,
) -> Result<Lines<BufReader<TcpStream>>, AnyError> {
    let length = message.len();
    let head = format!("POST /chat/t1 HTTP/1.1\r\nHost: {address}\r\nContent-Length: {length}");
    let mut connection = TcpStream::connect(address).await?;
    connection
        .write_all(format!("{head}\r\n\r\n{message}").as_bytes())
        .await?;
    Ok(BufReader::new(connection).lines())
}

/// Follows the thread `t1` until its run has finished, and returns the answer.
async fn wait_for_answer(store: &Store) -> Result<String, AnyError> {
    let mut events = store.follow("t1", 0).await?;
    while let Some(event) = events.next().await? {
        if let EventKind::RunFinish {
            output: Some(output),
            ..
        } = event.kind
        {
            return Ok(output.as_str().into());
        }
    }
    Err("the thread was deleted".into())
}
