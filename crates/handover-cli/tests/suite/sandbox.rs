//! A folder with the starter team in it, and the binary run there.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_handover");

pub struct Sandbox(tempfile::TempDir);

#[derive(Debug)]
pub struct Finished {
    pub exit: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn new() -> Self {
        let sandbox = Self::empty();
        sandbox.handover(&["init"]).exits(0);
        sandbox
    }

    /// A team whose root `a` calls the tool that the user's message names, and then says its result.
    pub fn with_tools(tools: &[&str], rest_of_the_team: &str) -> Self {
        let sandbox = Self::empty();
        let rules = |tool| {
            let arguments = r#"{ message = "hello" }"#;
            format!(
                "[[reply]]\nwhen = '^{tool}$'\ncall = '{tool}'\narguments = {arguments}\n[[reply]]\nafter = '{tool}'\nsay = '{{{{ result }}}}'\n"
            )
        };
        sandbox.write(
            "script.toml",
            &(tools.iter().map(rules).collect::<String>() + "[[reply]]\nsay = 'Hello.'"),
        );
        sandbox.write(
            "team.toml",
            &format!("model = 'script:script.toml'\n[agents.a]\n{rest_of_the_team}"),
        );
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: &str) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn program(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(self.0.path())
            .env_clear()
            .envs(std::env::vars().filter(|(name, _)| name == "PATH"));
        command
            .env("HF_HUB_OFFLINE", "1")
            .env("HANDOVER_CACHE", self.path("cache"));
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.program(BINARY, args)
    }

    pub fn start(&self, args: &[&str]) -> Child {
        self.command(args).spawn().unwrap()
    }

    pub fn handover(&self, args: &[&str]) -> Finished {
        finish(self.start(args))
    }

    pub fn with_input(&self, args: &[&str], input: &str) -> Finished {
        let mut child = self.start(args);
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        finish(child)
    }

    /// Sends a message to the thread `t`, with `--json`.
    pub fn send(&self, message: &str) -> Finished {
        self.handover(&["run", "team.toml", message, "--thread", "t", "--json"])
    }

    /// Runs a command on the thread `t`, with `--json`.
    pub fn on_thread(&self, command: &str, more: &[&str]) -> Finished {
        self.handover(&[&[command, "team.toml", "--thread", "t", "--json"], more].concat())
    }
}

/// A process that is killed when this is dropped.
pub struct Background(pub Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

pub fn finish(child: Child) -> Finished {
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Finished {
        exit: output.status.code().unwrap_or(-1),
        stdout,
        stderr,
    }
}

impl Finished {
    #[track_caller]
    pub fn exits(self, exit: i32) -> Self {
        assert_eq!(self.exit, exit, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn complains(self, words: &str) -> Self {
        assert!(
            self.stderr.contains(words),
            "no {words:?} in:\n{}",
            self.stderr
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn events(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// The result of the first call.
    pub fn result(&self) -> Value {
        self.json()["steps"][0]["tool_results"][0]["output"].take()
    }
}

#[track_caller]
pub fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(30),
            "it never happened"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Whether a process is at work. One that is dead but not yet reaped is not.
pub fn is_running(pid: &str) -> bool {
    let state = Command::new("ps")
        .args(["-o", "stat=", "-p", pid.trim()])
        .output()
        .unwrap()
        .stdout;
    state
        .trim_ascii()
        .first()
        .is_some_and(|state| *state != b'Z')
}

/// What `.ci/run` provides for the ignored tests.
pub fn provided(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is set"))
}
