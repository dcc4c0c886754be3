//! The server's listening socket.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use handover::{Code, Error};
use tokio::net::{self, TcpListener, TcpSocket};

/// The most connections that may wait to be accepted.
const BACKLOG: u32 = 4096;

/// Listens on `HOST:PORT`. The returned address has the real port, even if port 0 was asked for.
pub async fn bind(address: &str) -> Result<(TcpListener, SocketAddr), Error> {
    try_bind(address).await.map_err(|error| {
        let message = format!("cannot listen on {address}: {error}");
        Error::new(
            Code::InvalidInput,
            message,
            "give --listen a free HOST:PORT",
        )
    })
}

async fn try_bind(address: &str) -> io::Result<(TcpListener, SocketAddr)> {
    let mut resolved = net::lookup_host(address).await?;
    let address = resolved.next().ok_or(ErrorKind::AddrNotAvailable)?;

    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    // On Unix this lets a restarted server have its port at once. On Windows it would let another
    // process take over a port that is in use.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;

    let listener = socket.listen(BACKLOG)?;
    let bound_address = listener.local_addr()?;
    Ok((listener, bound_address))
}

/// Raises the soft limit on open files to the hard limit.
///
/// Each streamed run has two sockets, and the usual soft limit is 1,024 files.
#[cfg(unix)]
pub fn raise_open_file_limit() {
    use rustix::process::{Resource, getrlimit, setrlimit};

    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;

    // If the system refuses, the server still works with fewer connections.
    let _ = setrlimit(Resource::Nofile, limit);
}

/// Returns how many files and sockets the process may have open, if there is a limit.
#[cfg(unix)]
pub fn open_file_limit() -> Option<u64> {
    use rustix::process::{Resource, getrlimit};

    getrlimit(Resource::Nofile).current
}

/// Returns how many files and sockets the process may have open, if there is a limit.
#[cfg(not(unix))]
pub fn open_file_limit() -> Option<u64> {
    None
}
