//! `handover serve` as a child process.

use std::io::{BufRead, BufReader};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use reqwest::RequestBuilder;
use rustix::process::Signal;
use serde_json::json;

use super::http::client;
use super::process::{Background, send_signal};
use super::sandbox::Sandbox;

pub const APP_TOKEN: &str = "app-token";
pub const OPERATOR_TOKEN: &str = "operator-token";

/// Prepares `handover serve` for a sandbox's team, on a free port and with the two tokens above.
pub fn serve_command(sandbox: &Sandbox) -> Command {
    let mut command = sandbox.command("serve team.toml --listen 127.0.0.1:0");
    command
        .env("HANDOVER_TOKEN", APP_TOKEN)
        .env("HANDOVER_OPERATOR_TOKEN", OPERATOR_TOKEN);
    command
}

/// A server that is ready for requests. It is killed when this value is dropped.
pub struct Server {
    process: Background,
    /// The server's address, with no slash at its end.
    pub url: String,
    /// The link that signs an operator in to the web page.
    pub link: String,
    /// All that the server printed up to that link.
    pub start_message: String,
    later_messages: Arc<Mutex<String>>,
}

impl Server {
    /// Starts a server, and waits until it is ready.
    pub fn start(command: &mut Command) -> Self {
        Self::wait_until_ready(Background::spawn(command))
    }

    /// Waits for a server that has been spawned to print its start message.
    pub fn wait_until_ready(mut process: Background) -> Self {
        let mut stderr = BufReader::new(process.child.stderr.take().unwrap());
        let mut start_message = String::new();
        while !start_message.contains("\nopen ") {
            let length = stderr.read_line(&mut start_message).unwrap();
            assert!(length > 0, "the server did not start: {start_message}");
        }

        // A pipe that nobody reads would fill up and block the server.
        let later_messages = Arc::new(Mutex::new(String::new()));
        let messages = later_messages.clone();
        thread::spawn(move || {
            for line in stderr.lines().map_while(Result::ok) {
                messages.lock().push_str(&format!("{line}\n"));
            }
        });

        Self {
            process,
            url: rest_of_line(&start_message, "listening on "),
            link: rest_of_line(&start_message, "open "),
            start_message,
            later_messages,
        }
    }

    /// Returns what the server has printed since its start message.
    pub fn later_messages(&self) -> String {
        self.later_messages.lock().clone()
    }

    /// Prepares the request with which an application sends a message to the thread `t`.
    pub fn message_request(&self, text: &str) -> RequestBuilder {
        client()
            .post(format!("{}/threads/t/messages", self.url))
            .bearer_auth(APP_TOKEN)
            .json(&json!({"text": text}))
    }

    #[cfg(target_os = "linux")]
    pub fn pid(&self) -> u32 {
        self.process.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        send_signal(&self.process.child, signal);
    }

    /// Waits for the server to end.
    pub fn wait(mut self) -> ExitStatus {
        self.process.child.wait().unwrap()
    }
}

/// Returns what follows `prefix` on the first line that starts with it.
fn rest_of_line(text: &str, prefix: &str) -> String {
    let rest = text.lines().find_map(|line| line.strip_prefix(prefix));
    rest.unwrap().to_owned()
}
