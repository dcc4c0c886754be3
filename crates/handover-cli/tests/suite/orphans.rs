//! Our programs die with us, even when we are killed.

use rustix::process::{Signal, kill_process};

use crate::support::process::{Background, is_running};
use crate::support::sandbox::Sandbox;
use crate::support::wait_until;

/// The keys of a root whose tool, guardrail or MCP server is the script `program.sh`.
const TOOL: &str = "tools = ['t']\n[tools.t]\ncommand = ['sh', 'program.sh']";
const GUARDRAIL: &str = "input_guardrails = ['g']\n[guardrails.g]\ncommand = ['sh', 'program.sh']";
const MCP_SERVER: &str = "mcp = ['s']\n[mcp.s]\ncommand = ['sh', 'program.sh']";

/// A script that waits for a child, whose id it writes to the file `pid`.
const WAITS_FOR_A_CHILD: &str = "sleep 100 & echo $! > pid; wait";

fn with_program(root_table: &str, script: &str) -> Sandbox {
    let sandbox = Sandbox::with_tools(&["t"], root_table);
    sandbox.write("program.sh", script);
    sandbox
}

/// Starts a run, and kills it once its program has written the file `pid`.
fn kill_during_a_run(sandbox: &Sandbox) {
    let run = Background::spawn(&mut sandbox.command("run team.toml t"));
    wait_until(|| sandbox.read("pid").ends_with('\n'));
    assert!(is_running(sandbox.recorded_pid()));
    drop(run);
}

#[test]
fn what_a_tool_a_guardrail_or_an_mcp_server_started_dies_when_we_are_killed() {
    for root_table in [TOOL, GUARDRAIL, MCP_SERVER] {
        let sandbox = with_program(root_table, WAITS_FOR_A_CHILD);

        kill_during_a_run(&sandbox);

        wait_until(|| !is_running(sandbox.recorded_pid()));
    }
}

#[test]
fn what_a_finished_call_left_running_is_left_alone() {
    let sandbox = with_program(TOOL, "sh later.sh > /dev/null 2>&1 & echo $! | tee pid");
    sandbox.write("later.sh", "sleep 1; echo sent > mail; exec sleep 100");

    sandbox.send("t").assert_success();

    wait_until(|| sandbox.path("mail").exists());
    kill_process(sandbox.recorded_pid(), Signal::KILL).unwrap();
}

#[cfg(target_os = "linux")]
mod on_linux {
    use super::{TOOL, is_running, kill_during_a_run, wait_until, with_program};

    /// `timeout` puts itself into a new process group.
    const LEAVES_THE_GROUP: &str = "timeout 100 sh -c 'echo $$ > pid; exec sleep 100' 2>&1 | cat";

    #[test]
    fn a_child_that_left_the_process_group_dies_when_we_are_killed() {
        let sandbox = with_program(TOOL, LEAVES_THE_GROUP);

        kill_during_a_run(&sandbox);

        wait_until(|| !is_running(sandbox.recorded_pid()));
    }

    #[test]
    fn a_child_that_left_the_process_group_dies_on_a_timeout() {
        let sandbox = with_program(&format!("{TOOL}\ntimeout = '1s'"), LEAVES_THE_GROUP);

        sandbox.send("t").assert_success();

        wait_until(|| !is_running(sandbox.recorded_pid()));
    }

    #[test]
    fn a_tool_dies_if_we_are_killed_in_the_moment_that_it_starts() {
        for _ in 0..20 {
            let sandbox = with_program(TOOL, "echo $$ > pid; kill -9 $PPID; exec sleep 100");

            let run = sandbox.send("t");

            assert_eq!(run.status.code(), None);
            wait_until(|| !is_running(sandbox.recorded_pid()));
        }
    }
}
