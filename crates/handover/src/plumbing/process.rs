//! Child processes, for command tools, command guardrails and MCP servers.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use handover_core::Error;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

/// The environment variables of handover itself that may hold a credential.
const OWN_SECRETS: [&str; 6] = [
    "PGPASSWORD",
    "OTEL_EXPORTER_OTLP_HEADERS",
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
    "HANDOVER_STORE",
    "HANDOVER_TOKEN",
    "HANDOVER_OPERATOR_TOKEN",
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
/// team's keys.
#[derive(Clone, Debug)]
pub struct Program {
    executable: PathBuf,
    arguments: Vec<OsString>,
    folder: Option<PathBuf>,
    env: Vec<(String, String)>,
    /// The variables that the program inherits although they hold keys.
    passed_secrets: Vec<String>,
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
            passed_secrets: Vec::new(),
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

    /// Lets the program inherit a variable although it holds one of the team's keys.
    #[must_use]
    pub fn pass_env(mut self, name: &str) -> Self {
        self.passed_secrets.push(name.into());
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
        let path = self.path();
        let mut command = Command::new(&path);
        command
            .args(&self.arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        #[cfg(unix)]
        command.process_group(0);
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }

        for secret in secrets.iter().map(String::as_str).chain(OWN_SECRETS) {
            let is_passed = self.passed_secrets.iter().any(|passed| passed == secret);
            if !is_passed {
                command.env_remove(secret);
            }
        }
        command.envs(self.env.iter().cloned());
        command.envs(env.iter().copied());

        match command.spawn() {
            Ok(inner) => Ok(Child { inner }),
            Err(error) => Err(format!(
                "`{}` could not be started: {error}",
                path.display()
            )),
        }
    }
}

/// A running program. Dropping it kills the program and all that the program has started.
pub(crate) struct Child {
    inner: tokio::process::Child,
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
        let is_running = matches!(self.inner.try_wait(), Ok(None));
        !is_running
    }

    /// Gives the program `grace` to exit by itself, and then kills it and waits until it is gone.
    #[cfg(feature = "mcp")]
    pub async fn stop(mut self, grace: Duration) {
        let leader = self.inner.id();
        let _ = tokio::time::timeout(grace, self.inner.wait()).await;

        // Even a program that has exited may have left others running.
        kill_group(leader);
        let _ = self.inner.kill().await;
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // There is an id only until the child is reaped, so it cannot be another process's by now.
        kill_group(self.inner.id());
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

/// Kills the process group that the process with the id `leader` started.
#[cfg(unix)]
fn kill_group(leader: Option<u32>) {
    use rustix::process::{Pid, Signal, kill_process_group};

    if let Some(leader) = leader
        && let Some(group) = Pid::from_raw(leader.cast_signed())
    {
        // This fails if the group is gone already.
        let _ = kill_process_group(group, Signal::KILL);
    }
}

/// Does nothing. Without process groups, only the child itself is killed.
#[cfg(not(unix))]
fn kill_group(_leader: Option<u32>) {}
