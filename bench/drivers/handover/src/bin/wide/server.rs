//! Runs `handover serve` as a process of its own, and talks to it.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{ChildStderr, Command, Stdio};
use std::{fs, thread};

use common::{Result, WORK, check_answer};
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};

use crate::TEAM_FILE;
use crate::process::KillOnDrop;

const TOKEN: &str = "operator";

const MEGABYTES_PER_KIB: f64 = 1.024e-3;

/// A `Server` is a running `handover serve`, with a client that has the operator's token.
pub struct Server {
    pid: u32,
    url: String,
    client: Client,
    _process: KillOnDrop,
}

impl Server {
    /// Serves the team file in `folder`. `store` is a path within that folder, or a URL.
    pub fn start(binary: &Path, folder: &Path, store: &str) -> Result<Self> {
        let mut child = Command::new(binary.canonicalize()?)
            .args(["serve", TEAM_FILE])
            .args(["--listen", "127.0.0.1:0"])
            .args(["--store", store])
            .current_dir(folder)
            .env("HANDOVER_OPERATOR_TOKEN", TOKEN)
            .stderr(Stdio::piped())
            .spawn()?;

        let mut log = BufReader::new(child.stderr.take().ok_or("no output")?);
        let url = wait_for_url(&mut log)?;
        thread::spawn(|| forward_errors(log));

        Ok(Self {
            pid: child.id(),
            url,
            client: Client::builder().no_proxy().build()?,
            _process: KillOnDrop(child),
        })
    }

    /// Returns the link that opens the web page as the operator.
    pub fn page_link(&self) -> String {
        format!("{}/#token={TOKEN}", self.url)
    }

    /// Gets a path, and reads the whole response.
    pub async fn get(&self, path: &str) -> Result<()> {
        let url = format!("{}{path}", self.url);
        let response = self.client.get(url).bearer_auth(TOKEN).send().await?;
        response.error_for_status()?.bytes().await?;
        Ok(())
    }

    /// Returns a request that posts to a path. It has no body yet.
    pub fn post(&self, path: &str) -> RequestBuilder {
        let url = format!("{}{path}", self.url);
        self.client.post(url).bearer_auth(TOKEN)
    }

    /// Returns a request that posts a message to a thread. It has no body yet.
    pub fn message_request(&self, thread: &str) -> RequestBuilder {
        self.post(&format!("/threads/{thread}/messages"))
    }

    /// Returns a request that posts the workload's question to a thread.
    pub fn question_request(&self, thread: &str) -> RequestBuilder {
        let body = json!({"text": WORK.question});
        self.message_request(thread).json(&body)
    }

    /// Returns the CPU time that the server's threads have used so far.
    pub fn cpu_ms(&self) -> Result<f64> {
        let mut nanoseconds = 0.0;
        for task in fs::read_dir(format!("/proc/{}/task", self.pid))? {
            // The first field is the time that the thread has spent on a core.
            let statistics = fs::read_to_string(task?.path().join("schedstat"))?;
            let first_field = statistics.split(' ').next().unwrap_or_default();
            nanoseconds += first_field.parse::<f64>()?;
        }
        Ok(nanoseconds / 1e6)
    }

    /// Returns the peak of the server's resident memory.
    pub fn peak_megabytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid))?;
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .ok_or("no peak")?;

        let kib: f64 = peak.trim().trim_end_matches(" kB").parse()?;
        Ok(kib * MEGABYTES_PER_KIB)
    }
}

/// Sends a message's request, and returns an error unless it gets the workload's answer.
pub async fn send_and_check(request: RequestBuilder) -> Result<()> {
    let outcome: Value = request.send().await?.json().await?;
    match outcome["output"].as_str() {
        Some(answer) => check_answer(answer),
        None => Err(outcome.to_string().into()),
    }
}

/// Reads the server's log up to the line that gives the server's URL.
fn wait_for_url(log: &mut impl BufRead) -> Result<String> {
    for line in log.lines() {
        if let Some(url) = line?.strip_prefix("listening on ") {
            return Ok(url.to_owned());
        }
    }
    Err("it did not start".into())
}

/// Reads the rest of the server's log, so that the pipe never fills, and shows only the errors.
fn forward_errors(log: BufReader<ChildStderr>) {
    for line in log.lines() {
        let Ok(line) = line else {
            return;
        };
        if line.starts_with("error") {
            eprintln!("{line}");
        }
    }
}
