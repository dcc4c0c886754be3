//! Small HTTP servers and a client, all on the loopback interface.

use std::io::{BufRead, BufReader, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};

use axum::Router;
use reqwest::Client;

/// A listener on a free port, for tests that write the bytes of a response themselves.
pub struct RawServer {
    listener: TcpListener,
}

impl RawServer {
    pub fn bind() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        Self { listener }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.local_addr().unwrap()
    }

    /// Returns the server's URL, with no slash at its end.
    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }

    /// Waits for the next connection.
    pub fn accept(&self) -> TcpStream {
        let (connection, _peer) = self.listener.accept().unwrap();
        connection
    }
}

/// Reads the lines of a request up to the blank one, and nothing of its body.
///
/// If the connection fails, the lines before the failure are returned.
pub fn read_head(connection: impl Read) -> Vec<String> {
    // A larger buffer would take bytes of the body with it.
    let reader = BufReader::with_capacity(1, connection);
    reader
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect()
}

/// Returns a port on which nothing listens.
pub fn free_port() -> u16 {
    RawServer::bind().address().port()
}

/// Serves `router` on a free port until the test ends, and returns its URL.
pub async fn spawn_server(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

/// Returns a client that ignores the system's proxies and certificates.
pub fn client() -> Client {
    let builder = Client::builder().tls_certs_only([]).no_proxy();
    builder.build().unwrap()
}
