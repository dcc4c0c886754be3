//! Child processes: command tools, command guardrails and MCP servers.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use handover_core::Error;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

/// Variables of handover's own that may hold a credential.
const OWN_SECRETS: [&str; 6] = [
    "PGPASSWORD",
    "OTEL_EXPORTER_OTLP_HEADERS",
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
    "HANDOVER_STORE",
    "HANDOVER_TOKEN",
    "HANDOVER_OPERATOR_TOKEN",
];

/// How long to wait for the rest of a program's output once it has exited.
const LINGER: Duration = Duration::from_millis(250);

/// A program and its arguments. It is run without a shell, and without the variables that hold the team's keys.
#[derive(Clone, Debug)]
pub struct Program {
    words: Vec<OsString>,
    folder: Option<PathBuf>,
    env: Vec<(String, String)>,
    passed: Vec<String>,
}

impl Program {
    /// The program, and then its arguments.
    pub fn new(words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self {
            words: words.into_iter().map(Into::into).collect(),
            folder: None,
            env: Vec::new(),
            passed: Vec::new(),
        }
    }

    /// The folder to run it in. A relative path to the program starts there too.
    #[must_use]
    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// Sets an environment variable for it.
    #[must_use]
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Lets it have a variable that would be withheld because it holds one of the team's keys.
    #[must_use]
    pub fn pass_env(mut self, name: &str) -> Self {
        self.passed.push(name.into());
        self
    }

    /// Returns the path of the file to run. A bare name is returned as it is, and is looked up in
    /// `PATH` when the program starts.
    pub fn path(&self) -> PathBuf {
        let program = Path::new(self.words.first().map_or("".as_ref(), OsString::as_os_str));
        match &self.folder {
            Some(folder) if program.components().count() > 1 => {
                std::path::absolute(folder.join(program)).unwrap_or_else(|_| program.into())
            }
            _ => program.into(),
        }
    }

    /// Starts it with piped input and output, in a process group of its own.
    pub(crate) fn spawn(&self, secrets: &[String], env: &[(&str, &str)]) -> Result<Child, String> {
        let mut command = Command::new(self.path());
        command.args(self.words.iter().skip(1));
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        let secrets = secrets.iter().map(String::as_str).chain(OWN_SECRETS);
        for name in secrets.filter(|name| !self.passed.iter().any(|passed| passed == name)) {
            command.env_remove(name);
        }
        command
            .envs(self.env.iter().cloned())
            .envs(env.iter().copied());
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        #[cfg(unix)]
        command.process_group(0);
        command
            .spawn()
            .map(Child)
            .map_err(|error| format!("`{}` could not be started: {error}", self.path().display()))
    }
}

/// A running program. Dropping it kills the program and all that the program started.
pub(crate) struct Child(pub tokio::process::Child);

pub(crate) struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Child {
    /// Gives it a moment to leave by itself, and then kills it and waits until it is gone.
    #[cfg(feature = "mcp")]
    pub async fn stop(mut self, grace: Duration) {
        let group = self.0.id();
        let _ = tokio::time::timeout(grace, self.0.wait()).await;
        kill_group(group);
        let _ = self.0.kill().await;
    }

    /// Writes its input and waits for its end. Output past `limit` is an error.
    pub async fn communicate(mut self, input: &str, limit: usize) -> io::Result<Output> {
        let (stdin, stdout, stderr) = (
            self.0.stdin.take(),
            self.0.stdout.take(),
            self.0.stderr.take(),
        );
        let write = async {
            if let Some(mut stdin) = stdin {
                // A program need not read its input.
                let _ = stdin.write_all(input.as_bytes()).await;
            }
            Ok(())
        };
        let (mut output, mut complaint) = (Vec::new(), Vec::new());
        let read = async {
            let Some(stdout) = stdout else { return Ok(()) };
            match stdout
                .take(limit as u64 + 1)
                .read_to_end(&mut output)
                .await?
            {
                length if length > limit => Err(io::Error::other(
                    Error::too_large("its output", limit).message(),
                )),
                _ => Ok(()),
            }
        };
        let status = {
            let mut pipes = pin!(async {
                tokio::try_join!(write, read, last_words(stderr, &mut complaint)).map(drop)
            });
            tokio::select! {
                closed = &mut pipes => {
                    closed?;
                    self.0.wait().await?
                }
                // Something that it left running may keep the pipes open.
                status = self.0.wait() => tokio::time::timeout(LINGER, pipes).await.unwrap_or(Ok(())).and(status)?,
            }
        };
        let [stdout, stderr] =
            [output, complaint].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ok(Output {
            status,
            stdout,
            stderr,
        })
    }
}

/// Reads a stream to its end and keeps the last of it, which is where a program says why it failed.
pub(crate) async fn last_words(
    stream: Option<impl AsyncRead + Unpin>,
    tail: &mut Vec<u8>,
) -> io::Result<()> {
    const KEPT: usize = 2000;
    let Some(mut stream) = stream else {
        return Ok(());
    };
    tail.reserve(4 * KEPT);
    while stream.read_buf(tail).await? > 0 {
        tail.drain(..tail.len().saturating_sub(KEPT));
    }
    Ok(())
}

impl Drop for Child {
    fn drop(&mut self) {
        // There is an id only until the child is reaped, so it cannot be another process's by now.
        kill_group(self.0.id());
    }
}

#[cfg(unix)]
fn kill_group(leader: Option<u32>) {
    use rustix::process::{Pid, Signal, kill_process_group};
    if let Some(group) = leader.and_then(|id| Pid::from_raw(id.cast_signed())) {
        let _ = kill_process_group(group, Signal::KILL);
    }
}

/// Without process groups, only the child itself is killed.
#[cfg(not(unix))]
fn kill_group(_: Option<u32>) {}
