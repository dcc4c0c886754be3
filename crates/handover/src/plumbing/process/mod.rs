//! Child processes, for command tools, command guardrails and MCP servers.

#[cfg(not(unix))]
mod portable;
#[cfg(unix)]
mod tree;
#[cfg(unix)]
mod watchdog;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use handover_core::Error;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

#[cfg(not(unix))]
use self::portable::{Watch, kill_tree, spawn_watched};
#[cfg(unix)]
use self::{
    tree::kill_tree,
    watchdog::{Watch, spawn_watched},
};

/// The environment variables of handover itself that may hold a credential.
const OWN_SECRETS: [&str; 6] = [
    "PGPASSWORD",
    "OTEL_EXPORTER_OTLP_HEADERS",
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
    "HANDOVER_STORE",
    "HANDOVER_TOKEN",
    "HANDOVER_OPERATOR_TOKEN",
];

/// All that an isolated program inherits unasked. The official MCP SDKs pass on the same variables.
#[cfg(all(feature = "mcp", not(windows)))]
const SAFE_VARIABLES: &[&str] = &["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"];
#[cfg(all(feature = "mcp", windows))]
const SAFE_VARIABLES: &[&str] = &[
    "APPDATA",
    "COMSPEC",
    "HOMEDRIVE",
    "HOMEPATH",
    "LOCALAPPDATA",
    "PATH",
    "PATHEXT",
    "PROCESSOR_ARCHITECTURE",
    "PROGRAMDATA",
    "PROGRAMFILES",
    "PROGRAMFILES(X86)",
    "PROGRAMW6432",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "USERNAME",
    "USERPROFILE",
    "WINDIR",
];

/// How long to wait for the rest of a program's output once the program has exited.
const OUTPUT_GRACE: Duration = Duration::from_millis(250);
/// How many bytes are kept from the end of a program's standard error.
const STDERR_TAIL_BYTES: usize = 2000;
/// The size of the buffer that standard error is read through.
const STDERR_BUFFER_BYTES: usize = 4 * STDERR_TAIL_BYTES;

/// A program and its arguments.
///
/// The program is run without a shell, and does not inherit the environment variables that hold the
/// team's keys. An MCP server inherits only a few basic ones, such as `PATH` and `HOME`.
///
/// On Unix, a running program dies with this process, even if this process is killed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    executable: PathBuf,
    arguments: Vec<OsString>,
    folder: Option<PathBuf>,
    env: Vec<(String, String)>,
    /// The variables that the program inherits although they would be withheld.
    passed_variables: Vec<String>,
}

impl Program {
    /// Creates a program from its name or path, followed by its arguments.
    pub fn new(words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let mut words = words.into_iter().map(Into::into);
        let executable: OsString = words.next().unwrap_or_default();
        Self {
            executable: executable.into(),
            arguments: words.collect(),
            folder: None,
            env: Vec::new(),
            passed_variables: Vec::new(),
        }
    }

    /// Sets the folder to run the program in. A relative path to the program starts there too.
    #[must_use]
    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// Sets an environment variable for the program.
    #[must_use]
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Lets the program inherit a variable that would be withheld, such as one of the team's keys.
    #[must_use]
    pub fn pass_env(mut self, name: &str) -> Self {
        self.passed_variables.push(name.into());
        self
    }

    /// Returns the path of the file to run. A bare name is returned as it is, and is looked up in
    /// `PATH` when the program starts.
    pub fn path(&self) -> PathBuf {
        let is_bare_name = self.executable.components().count() <= 1;
        if !is_bare_name
            && let Some(folder) = &self.folder
            && let Ok(path) = std::path::absolute(folder.join(&self.executable))
        {
            return path;
        }
        self.executable.clone()
    }

    /// Starts the program with piped input and output, in a process group of its own.
    ///
    /// The program does not inherit the variables in `secrets`, and is given those in `env`.
    pub(crate) fn spawn(&self, secrets: &[String], env: &[(&str, &str)]) -> Result<Child, String> {
        let mut command = Command::new(self.path());
        for secret in secrets.iter().map(String::as_str).chain(OWN_SECRETS) {
            command.env_remove(secret);
        }
        self.start(command, env)
    }

    /// Starts the program like [`spawn`](Self::spawn), but lets it inherit only a few safe
    /// variables. This is for programs that others wrote.
    #[cfg(feature = "mcp")]
    pub(crate) fn spawn_isolated(&self, secrets: &[String]) -> Result<Child, String> {
        let mut command = Command::new(self.path());
        command.env_clear();
        for name in SAFE_VARIABLES {
            if !secrets.iter().any(|secret| secret == name) {
                inherit(&mut command, name);
            }
        }
        self.start(command, &[])
    }

    /// Applies the program's own settings and `env` to `command`, and starts it.
    fn start(&self, mut command: Command, env: &[(&str, &str)]) -> Result<Child, String> {
        command
            .args(&self.arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true);
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }

        for name in &self.passed_variables {
            inherit(&mut command, name);
        }
        command.envs(self.env.iter().cloned());
        command.envs(env.iter().copied());

        match spawn_watched(command) {
            Ok((inner, watch)) => Ok(Child { inner, watch }),
            Err(error) => Err(format!(
                "`{}` could not be started: {error}",
                self.path().display()
            )),
        }
    }
}

/// Passes one of our environment variables on, if it is set.
fn inherit(command: &mut Command, name: &str) {
    if let Some(value) = std::env::var_os(name) {
        command.env(name, value);
    }
}

/// A running program. Dropping it kills the program and all that the program has started.
pub(crate) struct Child {
    inner: tokio::process::Child,
    /// Has the program killed if this process dies. It ends when the program does.
    watch: Option<Watch>,
}

/// The standard streams of a running program.
pub(crate) struct Pipes {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

/// How a program ended, and what it wrote.
pub(crate) struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    /// The end of the program's standard error.
    pub stderr: String,
}

impl Child {
    /// Takes the program's standard streams, which can be done only once.
    pub fn take_pipes(&mut self) -> io::Result<Pipes> {
        let already_taken = || io::Error::other("it has no pipes");
        Ok(Pipes {
            stdin: self.inner.stdin.take().ok_or_else(already_taken)?,
            stdout: self.inner.stdout.take().ok_or_else(already_taken)?,
            stderr: self.inner.stderr.take().ok_or_else(already_taken)?,
        })
    }

    /// Writes `input` to the program, and waits until the program ends. More than `limit` bytes of
    /// output are an error.
    pub async fn communicate(mut self, input: &str, limit: usize) -> io::Result<Output> {
        let pipes = self.take_pipes()?;
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();

        let exchange = async {
            tokio::try_join!(
                write_input(pipes.stdin, input),
                read_output(pipes.stdout, &mut stdout, limit),
                read_tail(pipes.stderr, &mut stderr),
            )?;
            Ok(())
        };
        let status = self.wait_with(exchange).await?;

        Ok(Output {
            status,
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            stderr: String::from_utf8_lossy(&stderr).into_owned(),
        })
    }

    /// Waits until the program exits, while `exchange` writes and reads its pipes.
    async fn wait_with(
        &mut self,
        exchange: impl Future<Output = io::Result<()>>,
    ) -> io::Result<ExitStatus> {
        let mut exchange = pin!(exchange);
        tokio::select! {
            result = &mut exchange => {
                result?;
                self.inner.wait().await
            }
            status = self.inner.wait() => {
                // Something that the program left running may keep the pipes open for ever.
                if let Ok(result) = tokio::time::timeout(OUTPUT_GRACE, exchange).await {
                    result?;
                }
                status
            }
        }
    }

    /// Returns whether the program has exited, or can no longer be asked.
    #[cfg(feature = "mcp")]
    pub fn has_exited(&mut self) -> bool {
        let leader = self.inner.id();
        if matches!(self.inner.try_wait(), Ok(None)) {
            return false;
        }
        self.kill_remains(leader);
        true
    }

    /// Gives the program `grace` to exit by itself, and then kills it and waits until it is gone.
    #[cfg(feature = "mcp")]
    pub async fn stop(mut self, grace: Duration) {
        let leader = self.inner.id();
        let _ = tokio::time::timeout(grace, self.inner.wait()).await;

        self.kill_remains(leader);
        let _ = self.inner.kill().await;
    }

    /// Kills what is left of the program. Even one that has exited may have left others running.
    fn kill_remains(&mut self, leader: Option<u32>) {
        if let Some(leader) = leader {
            kill_tree(leader);
        }
        self.watch = None;
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // There is an id only until the child is reaped, so it cannot be another process's by now.
        self.kill_remains(self.inner.id());
    }
}

/// Writes a program's input, and then closes the pipe.
async fn write_input(mut stdin: ChildStdin, input: &str) -> io::Result<()> {
    // A program need not read its input, so a broken pipe is no error.
    let _ = stdin.write_all(input.as_bytes()).await;
    Ok(())
}

/// Reads a program's standard output to its end, or fails once there is more than `limit` of it.
async fn read_output(stdout: ChildStdout, output: &mut Vec<u8>, limit: usize) -> io::Result<()> {
    let length = stdout.take(limit as u64 + 1).read_to_end(output).await?;
    if length > limit {
        let error = Error::too_large("its output", limit);
        return Err(io::Error::other(error.message()));
    }
    Ok(())
}

/// Reads a program's standard error to its end, and keeps only the last of it in `tail`. That is
/// where a program says why it failed.
pub(crate) async fn read_tail(mut stderr: ChildStderr, tail: &mut Vec<u8>) -> io::Result<()> {
    tail.reserve(STDERR_BUFFER_BYTES);
    while stderr.read_buf(tail).await? > 0 {
        let excess = tail.len().saturating_sub(STDERR_TAIL_BYTES);
        tail.drain(..excess);
    }
    Ok(())
}
