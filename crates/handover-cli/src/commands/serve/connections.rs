//! Accepts connections, and closes those that do nothing.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CONNECTION, RETRY_AFTER};
use axum::http::{Request, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use handover::{CancellationToken, Code, Error, Status};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::yield_now;
use tokio::time::sleep;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::task::TaskTracker;

use super::pool::{Place, Pool};

/// How long a connection may take to send a request's headers, from when it is opened or from the
/// end of its last response.
const HEADERS_TIMEOUT: Duration = Duration::from_secs(30);

/// How long a client may take nothing of what there is to send it.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

/// How long the server waits when it can neither accept a connection nor make room for one.
const ACCEPT_PAUSE: Duration = Duration::from_millis(20);

/// Serves the router until `shutdown` is cancelled, and then until the open responses have ended.
pub async fn serve(
    listener: TcpListener,
    router: Router,
    pool: Arc<Pool>,
    shutdown: CancellationToken,
) {
    let connections = TaskTracker::new();
    while let Some(socket) = shutdown.run_until_cancelled(accept(&listener, &pool)).await {
        // Without this option the connection still works, though streamed text may lag.
        let _ = socket.set_nodelay(true);

        let connection = serve_connection(socket, router.clone(), pool.admit(), shutdown.clone());
        connections.spawn(connection);
    }

    drop(listener);
    connections.close();
    connections.wait().await;
}

/// Returns the next connection. If there is no room for it, an idle one is closed first.
async fn accept(listener: &TcpListener, pool: &Pool) -> TcpStream {
    loop {
        // An error here usually means that the process has run out of files after all.
        if !pool.is_full()
            && let Ok((socket, _peer)) = listener.accept().await
        {
            return socket;
        }

        if pool.close_longest_idle() {
            yield_now().await;
        } else {
            sleep(ACCEPT_PAUSE).await;
        }
    }
}

/// Answers one connection's requests until it ends, times out or must make room.
async fn serve_connection(
    socket: impl AsyncRead + AsyncWrite + Send + 'static,
    router: Router,
    place: Arc<Place>,
    shutdown: CancellationToken,
) {
    // Only a write that cannot go on is timed, so a stream may be quiet for as long as it likes.
    let mut socket = TimeoutWriter::new(socket);
    socket.set_timeout(Some(WRITE_TIMEOUT));

    let service = service_fn(|request| respond(router.clone(), place.clone(), request));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADERS_TIMEOUT)
        .serve_connection(TokioIo::new(Box::pin(socket)), service);
    let mut connection = pin!(connection);

    // However a connection ends, that concerns only its client.
    tokio::select! {
        _ = connection.as_mut() => {}
        () = place.close.cancelled() => {}
        () = shutdown.cancelled() => {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}

async fn respond(
    router: Router,
    place: Arc<Place>,
    request: Request<Incoming>,
) -> Result<Response, Infallible> {
    let in_progress = place.begin_request();
    if place.pool.is_too_busy() && request.uri().path() != "/healthz" {
        return Ok(too_many_connections());
    }

    let response = TowerToHyperService::new(router).call(request).await?;
    Ok(response.map(|body| {
        Body::new(body.map_err(move |error| {
            // This makes the body own the request, which so lasts until the body has been sent.
            let _request = &in_progress;
            error
        }))
    }))
}

fn too_many_connections() -> Response {
    let error = Error::new(
        Code::Overloaded,
        "the server is near its limit of open files",
        "try again shortly, raise `ulimit -n`, or add a replica",
    );
    let body = json!({"status": Status::Failed, "error": error.with_retryable(true)});
    let headers = [(RETRY_AFTER, "1"), (CONNECTION, "close")];
    (StatusCode::TOO_MANY_REQUESTS, headers, Json(body)).into_response()
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::time::Duration;

    use axum::Router;
    use axum::body::Body;
    use axum::routing::get;
    use futures_util::stream;
    use handover::CancellationToken;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
    use tokio::time::{sleep, timeout};

    use super::{Pool, WRITE_TIMEOUT, serve_connection};

    const PIPE_BYTES: usize = 1024;
    const LARGE_BYTES: usize = 20 * PIPE_BYTES;
    const AN_HOUR: Duration = Duration::from_secs(3600);

    /// Opens a connection to a small app, and sends it this text.
    async fn connect_and_send(text: &str) -> DuplexStream {
        let late_word = || async {
            sleep(AN_HOUR).await;
            Ok::<_, Infallible>("finally")
        };
        let quiet_stream = async move || Body::from_stream(stream::once(late_word()));
        let router = Router::new()
            .route("/small", get(async || "hello"))
            .route("/large", get(async || "x".repeat(LARGE_BYTES)))
            .route("/slow", get(late_word))
            .route("/quiet", get(quiet_stream));

        let (mut client, socket) = duplex(PIPE_BYTES);
        let place = Pool::for_open_files(None).admit();
        let shutdown = CancellationToken::new();
        tokio::spawn(serve_connection(socket, router, place, shutdown));

        client.write_all(text.as_bytes()).await.unwrap();
        client
    }

    async fn request(path: &str) -> DuplexStream {
        connect_and_send(&format!("GET {path} HTTP/1.1\r\nhost: test\r\n\r\n")).await
    }

    /// Returns all that the server sends until it closes the connection.
    async fn read_until_closed(mut client: DuplexStream) -> String {
        let mut text = String::new();
        let read = timeout(AN_HOUR * 2, client.read_to_string(&mut text)).await;
        read.expect("the server closed the connection").unwrap();
        text
    }

    #[tokio::test(start_paused = true)]
    async fn a_connection_that_never_finishes_its_headers_is_closed() {
        for sent in ["", "GET /small HTTP/1.1\r\nho"] {
            let client = connect_and_send(sent).await;

            assert_eq!(read_until_closed(client).await, "");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_connection_that_is_idle_after_a_response_is_closed() {
        let client = request("/small").await;

        assert!(read_until_closed(client).await.ends_with("hello"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_connection_whose_response_is_not_read_is_closed() {
        let client = request("/large").await;

        sleep(WRITE_TIMEOUT * 2).await;

        assert!(read_until_closed(client).await.len() <= PIPE_BYTES);
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_reads_slowly_gets_all_of_its_response() {
        let mut client = request("/large").await;

        let mut received = 0;
        while received < LARGE_BYTES {
            sleep(WRITE_TIMEOUT * 9 / 10).await;
            let length = client.read(&mut [0; PIPE_BYTES]).await.unwrap();

            assert!(length > 0, "it was closed after {received} bytes");
            received += length;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_may_wait_long_for_a_response_or_on_a_quiet_stream() {
        for path in ["/slow", "/quiet"] {
            let client = request(path).await;

            assert!(read_until_closed(client).await.contains("finally"));
        }
    }
}
