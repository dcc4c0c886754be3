//! Kills our running programs if this process dies without the chance to, as under `SIGKILL`.
//!
//! The watchdog is one shell script, which starts with our first program. It reads from a pipe that
//! only this process writes to, so its input ends exactly when this process does. Linux's own
//! parent-death signal would not do: it follows a thread, and does not reach grandchildren.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{self, Command, Stdio};
use std::sync::Once;

use parking_lot::Mutex;
use tokio::process::{Child, ChildStderr};

const SHELL: &str = "/bin/sh";
const SCRIPT: &str = include_str!("watchdog.sh");

static WATCHDOG: Mutex<Watchdog> = Mutex::new(Watchdog {
    process: None,
    watched: BTreeSet::new(),
});

/// Starts a program, which is killed with this process for as long as the [`Watch`] is kept.
///
/// The program leads a process group of its own, and its standard error is a pipe.
pub(super) fn spawn_watched(
    mut command: tokio::process::Command,
) -> io::Result<(Child, Option<Watch>)> {
    let (reader, writer) = io::pipe()?;
    let writer = File::from(OwnedFd::from(writer));
    let stderr = ChildStderr::from_std(OwnedFd::from(reader).into())?;

    // The program runs before we learn its id. Until then, the watchdog knows it by this pipe.
    let _starting = Watch::new(format!("pipe_{}", writer.metadata()?.ino()));
    let mut child = command.process_group(0).stderr(writer).spawn()?;
    let running = child.id().map(|id| Watch::new(format!("group_{id}")));

    child.stderr = Some(stderr);
    Ok((child, running))
}

/// A program's place on the watchdog's list.
///
/// Drop it as soon as the program has been reaped, since its id may then be given to another.
pub(super) struct Watch {
    name: String,
}

impl Watch {
    fn new(name: String) -> Self {
        let mut watchdog = WATCHDOG.lock();
        watchdog.watched.insert(name.clone());
        watchdog.announce("add", &name);
        Self { name }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut watchdog = WATCHDOG.lock();
        watchdog.watched.remove(&self.name);
        watchdog.announce("remove", &self.name);
    }
}

struct Watchdog {
    process: Option<process::Child>,
    /// Our copy of the list, for a watchdog that takes the place of one that was killed.
    watched: BTreeSet<String>,
}

impl Watchdog {
    /// Tells the watchdog of a change to `watched`, and starts one if none is running.
    fn announce(&mut self, action: &str, name: &str) {
        static WARNING: Once = Once::new();

        if let Some(process) = &mut self.process
            && send(process, action, name).is_ok()
        {
            return;
        }

        // Programs still run without a watchdog, as they must in a container that has no shell.
        if let Err(error) = self.restart() {
            WARNING.call_once(|| {
                tracing::warn!(
                    %error,
                    "{SHELL} could not be started, so commands may outlive a crash of this process"
                );
            });
        }
    }

    fn restart(&mut self) -> io::Result<()> {
        // The old one goes first, since it would take the closing of its pipe for our death.
        if let Some(mut old) = self.process.take() {
            let _ = old.kill();
            let _ = old.wait();
        }

        let process = self.process.insert(start_script()?);
        for name in &self.watched {
            send(process, "add", name)?;
        }
        Ok(())
    }
}

/// Starts the script with none of our keys, files or folders.
fn start_script() -> io::Result<process::Child> {
    let mut command = Command::new(SHELL);
    command
        .args(["-c", SCRIPT, "watchdog"])
        .env_clear()
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        // In a group of its own, it survives a signal to ours.
        .process_group(0);
    if let Some(path) = std::env::var_os("PATH") {
        command.env("PATH", path);
    }
    command.spawn()
}

fn send(process: &mut process::Child, action: &str, name: &str) -> io::Result<()> {
    let has_exited = process.try_wait()?.is_some();
    match &mut process.stdin {
        // The line goes in one write, so that our death cannot leave half an id in the pipe.
        Some(pipe) if !has_exited => pipe.write_all(format!("{action} {name}\n").as_bytes()),
        _ => Err(io::ErrorKind::BrokenPipe.into()),
    }
}
