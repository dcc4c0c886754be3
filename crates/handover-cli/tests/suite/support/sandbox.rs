//! A temporary folder in which the binary is run.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use handover::{Store, Team, TeamFile};
use rustix::process::Pid;
use tempfile::TempDir;

use super::process::{Finish, Finished};

/// The path of the binary under test.
pub const BINARY: &str = env!("CARGO_BIN_EXE_handover");

/// A temporary folder that is the working directory of the commands that it starts.
///
/// Those commands get none of the test's environment but `PATH`, so they see no real key or store.
pub struct Sandbox {
    folder: TempDir,
}

impl Sandbox {
    /// Creates a sandbox with no files.
    pub fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { folder }
    }

    /// Creates a sandbox with the team that `handover init` writes.
    pub fn starter() -> Self {
        let sandbox = Self::empty();
        sandbox.handover("init").assert_success();
        sandbox
    }

    /// Creates a sandbox whose team has the root `a`, with `root_table` after `[agents.a]`.
    ///
    /// If a message is the name of one of `tools`, the model calls that tool and then says its
    /// result. It answers any other message with a greeting.
    pub fn with_tools(tools: &[&str], root_table: &str) -> Self {
        let mut script = String::new();
        for tool in tools {
            script.push_str(&rules_that_call(tool));
        }
        script.push_str("[[reply]]\nsay = 'Hello.'");
        let team = format!("model = 'script:script.toml'\n[agents.a]\n{root_table}");

        let sandbox = Self::empty();
        sandbox.write("script.toml", &script);
        sandbox.write("team.toml", &team);
        sandbox
    }

    /// Creates a sandbox whose root has one tool, `t`, which is defined by `tool_table`.
    ///
    /// The message "t" makes the model call that tool.
    pub fn with_one_tool(tool_table: &str) -> Self {
        Self::with_tools(&["t"], &format!("tools = ['t']\n[tools.t]\n{tool_table}"))
    }

    /// Creates a sandbox with a copy of `examples/shop`.
    pub fn shop() -> Self {
        let sandbox = Self::empty();
        for file in super::list_folder(&super::crate_path("../../examples/shop")) {
            let name = file.file_name().unwrap().to_str().unwrap();
            if file.is_file() {
                fs::copy(&file, sandbox.path(name)).unwrap();
            }
        }
        sandbox
    }

    /// Creates a sandbox whose only agent calls the model server at `base_url`, with no retries.
    pub fn with_provider(base_url: &str) -> Self {
        let team = format!(
            "
            model = 'mock/model'
            providers.mock = {{ base_url = '{base_url}', retries = 0 }}
            [agents.a]
            "
        );

        let sandbox = Self::empty();
        sandbox.write("team.toml", &team);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: &str) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// Returns a file's text, or the empty string if there is no such file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Adds lines to the start of a file.
    pub fn prepend(&self, name: &str, lines: &str) {
        self.write(name, &format!("{lines}\n{}", self.read(name)));
    }

    /// Replaces the first `old` in a file, which must have one, with `new`.
    #[track_caller]
    pub fn replace(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        super::assert_contains(&text, old);
        self.write(name, &text.replacen(old, new, 1));
    }

    /// Adds keys to the table of the starter team's root.
    pub fn add_to_triage(&self, keys: &str) {
        let header = "[agents.triage]";
        self.replace("team.toml", header, &format!("{header}\n{keys}"));
    }

    /// Loads the team, for a test that also uses the library.
    pub fn team(&self) -> Team {
        TeamFile::load(self.path("team.toml")).unwrap().team
    }

    /// Opens the store that the commands use.
    pub fn store(&self) -> Store {
        Store::sqlite(self.path(".handover/threads.db")).unwrap()
    }

    /// Returns the process id that a tool or a server wrote to the file `pid`.
    pub fn recorded_pid(&self) -> Pid {
        let number = self.read("pid").trim().parse().unwrap();
        Pid::from_raw(number).unwrap()
    }

    /// Prepares any program to run here, with pipes for its input and output.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.folder.path())
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap())
            .env("HF_HUB_OFFLINE", "1")
            .env("HANDOVER_CACHE", self.path("cache"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// Prepares a shell script to run here.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.program("sh");
        command.args(["-c", script]);
        command
    }

    /// Prepares the binary. `arguments` is split into words by a shell's rules for quotes.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(shlex::split(arguments).unwrap());
        command
    }

    /// Starts the binary, and does not wait for it.
    pub fn spawn(&self, arguments: &str) -> Child {
        self.command(arguments).spawn().unwrap()
    }

    /// Runs the binary to its end.
    pub fn handover(&self, arguments: &str) -> Finished {
        self.command(arguments).finish()
    }

    /// Sends a message to the thread `t`, with `--json`.
    pub fn send(&self, message: &str) -> Finished {
        let mut command = self.command("run team.toml --thread t --json");
        command.arg(message).finish()
    }

    /// Runs a subcommand on the thread `t`, with `--json`. The team file is added after its name.
    pub fn on_thread(&self, subcommand: &str) -> Finished {
        let (name, arguments) = subcommand.split_once(' ').unwrap_or((subcommand, ""));
        self.handover(&format!("{name} team.toml --thread t --json {arguments}"))
    }
}

/// Returns script rules that call `tool` when the message is its name, and then say its result.
fn rules_that_call(tool: &str) -> String {
    const RULES: &str = "
        [[reply]]
        when = '^TOOL$'
        call = 'TOOL'
        arguments = { message = 'hello' }

        [[reply]]
        after = 'TOOL'
        say = '{{ result }}'
    ";
    RULES.replace("TOOL", tool)
}
