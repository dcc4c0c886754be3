//! `handover test`, `handover threads to-test` and `handover replay`.

mod command;
mod replay;

use std::net::TcpListener;

use crate::support::sandbox::Sandbox;

/// A test of the starter team that fails.
const WRONG: &str = "[[turn]]\nuser = 'Hello'\nagent = 'billing'";

/// Has the team send its notices to a listener, which is returned.
fn listen_for_notices(sandbox: &Sandbox) -> TcpListener {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    sandbox.prepend("team.toml", &format!("notify = 'http://{address}'"));
    listener
}
