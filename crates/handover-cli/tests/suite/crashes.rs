//! The real binary on real SQLite, while it is killed, raced, interrupted and out of disk space.

use std::process::Child;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use crate::support::process::{Finish, Finished, is_running, send_signal};
use crate::support::sandbox::{BINARY, Sandbox};
use crate::support::{exit, wait_until};

/// The number of runs that are killed.
const KILLS: usize = 200;

/// The number of processes that start at once in a race.
const RACERS: usize = 8;

/// A team whose tool `pay` appends the run's context to the file `payments`.
const PAYING_TEAM: &str = r#"
    model = "script:script.toml"

    [agents.triage]
    handoffs = ["billing"]

    [agents.billing]
    tools = ["look", "pay"]
    handoffs = [{ to = "technical", view = "no_tools" }]

    [agents.technical]

    [tools.look]
    command = ["sleep", "0.01"]
    idempotent = true

    [tools.pay]
    command = ["sh", "-c", "sleep 0.01; echo $HANDOVER_CONTEXT >> payments; sleep 0.01"]
"#;

const PAYING_SCRIPT: &str = r#"
    reply = [
      { agent = "triage", call = "transfer_to_billing" },
      { agent = "billing", call = "look" },
      { agent = "billing", after = "look", call = "pay" },
      { agent = "billing", after = "pay", call = "transfer_to_technical" },
      { agent = "technical", say = "Done." },
    ]
"#;

/// Starts a run of the paying team, with the thread's id as its context.
fn start_payment(sandbox: &Sandbox, thread: &str, output_option: &str) -> Child {
    let context = json!({"thread": thread});
    sandbox.spawn(&format!(
        "run team.toml Pay. --thread {thread} --key k --context '{context}' {output_option}"
    ))
}

/// A run whose process was killed before it ended.
struct KilledRun {
    thread: String,
    /// Whether the process had reported that the message was stored.
    was_acknowledged: bool,
}

/// Starts runs and kills each at a random moment, until [`KILLS`] of them have died unfinished.
fn kill_runs(sandbox: &Sandbox) -> Vec<KilledRun> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut killed = Vec::new();
    let mut started = 0;

    // This estimate follows the machine's speed, so that the moments cover a whole run.
    let mut run_time = Duration::from_millis(100);

    while killed.len() < KILLS {
        let thread = started.to_string();
        started += 1;

        let start = Instant::now();
        let mut child = start_payment(sandbox, &thread, "--events");
        thread::sleep(run_time.mul_f64(random.f64()));
        child.kill().unwrap();
        let run = Finished::wait_for(child);

        let ended_by_itself = run.status.code().is_some();
        if ended_by_itself {
            run_time = start.elapsed();
        } else {
            run_time = run_time.mul_f64(1.02);
            killed.push(KilledRun {
                thread,
                was_acknowledged: run.stdout.contains("run.start"),
            });
        }
    }
    killed
}

/// Finishes a killed run as its client would.
fn recover(sandbox: &Sandbox, run: &KilledRun) -> Finished {
    if run.was_acknowledged {
        // An acknowledged message is not sent again, so the store has to hold it.
        sandbox.handover(&format!("resume team.toml --thread {} --json", run.thread))
    } else {
        Finished::wait_for(start_payment(sandbox, &run.thread, "--json"))
    }
}

#[test]
fn two_hundred_kills_lose_no_message_repeat_no_payment_and_keep_the_path() {
    let sandbox = Sandbox::empty();
    sandbox.write("team.toml", PAYING_TEAM);
    sandbox.write("script.toml", PAYING_SCRIPT);
    let undisturbed = start_payment(&sandbox, "undisturbed", "--json");
    let expected = Finished::wait_for(undisturbed).assert_success().json();

    let killed_runs = kill_runs(&sandbox);

    let mut unknown_outcomes = 0;
    for run in &killed_runs {
        let recovered = recover(&sandbox, run).assert_success();
        let thread = &run.thread;

        let quoted_id = format!("\"{thread}\"");
        let payments = sandbox.read("payments").matches(&quoted_id).count();
        if recovered.stdout.contains("outcome_unknown") {
            unknown_outcomes += 1;
            assert!(payments <= 1, "thread {thread} paid {payments} times");
        } else {
            assert_eq!(payments, 1, "the payments of thread {thread}");
        }

        let outcome = recovered.json();
        for field in ["status", "path", "usage_by"] {
            assert_eq!(outcome[field], expected[field], "thread {thread}");
        }
    }
    assert!(unknown_outcomes > 0, "no kill fell into a payment");
}

/// Starts [`RACERS`] copies of a command before it waits for any of them.
fn race(sandbox: &Sandbox, arguments: &str) -> Vec<Finished> {
    let children: Vec<Child> = (0..RACERS).map(|_| sandbox.spawn(arguments)).collect();
    children.into_iter().map(Finished::wait_for).collect()
}

#[test]
fn eight_processes_race_to_approve_one_refund_and_it_is_paid_once() {
    let sandbox = Sandbox::starter();

    for round in 1..=3 {
        sandbox.send("Refund it.").assert_exit(exit::WAITING);

        let racers = race(&sandbox, "approve team.toml --thread t --json");

        let (winners, losers): (Vec<_>, Vec<_>) =
            racers.iter().partition(|racer| racer.status.success());
        assert_eq!(winners.len(), 1);
        assert_eq!(sandbox.read("refunds.log").lines().count(), round);
        for loser in losers {
            assert_eq!(loser.error_code(), "not_pending", "{loser:?}");
        }
    }
}

#[test]
fn processes_that_start_together_share_one_new_store() {
    let sandbox = Sandbox::starter();

    for run in race(&sandbox, "run team.toml 'My invoice?'") {
        run.assert_success();
    }

    let table = sandbox.handover("threads list").stdout;
    let rows = table.lines().skip(1);
    assert_eq!(rows.count(), RACERS);
}

/// A run on the thread `t`, which is inside a tool that has started a long-lived process.
struct RunInATool {
    sandbox: Sandbox,
    child: Child,
}

impl RunInATool {
    fn start() -> Self {
        let tool = "command = ['sh', '-c', 'sleep 60 & echo $! > pid; wait']";
        let sandbox = Sandbox::with_one_tool(tool);
        let child = sandbox.spawn("run team.toml t --thread t --json");
        wait_until(|| sandbox.read("pid").ends_with('\n'));

        let refusal = sandbox.send("Hello?").assert_exit(exit::FAILURE);
        assert_eq!(refusal.error_code(), "busy");
        Self { sandbox, child }
    }

    /// Asserts that the run is cancelled, the tool's process is gone, and the thread goes on.
    fn assert_stops_cleanly(self) {
        let run = Finished::wait_for(self.child).assert_exit(exit::STOPPED);
        assert_eq!(run.first_tool_result()["code"], "outcome_unknown");

        wait_until(|| !is_running(self.sandbox.recorded_pid()));
        self.sandbox.send("Hello?").assert_success();
    }
}

#[test]
fn ctrl_c_leaves_a_valid_thread_and_no_child() {
    let run = RunInATool::start();

    send_signal(&run.child, Signal::INT);

    run.assert_stops_cleanly();
}

#[test]
fn cancel_from_another_process_leaves_a_valid_thread_and_no_child() {
    let run = RunInATool::start();

    let cancelled = run.sandbox.on_thread("cancel").assert_exit(exit::STOPPED);

    assert_eq!(cancelled.json()["status"], "cancelled");
    run.assert_stops_cleanly();
}

#[test]
fn a_full_disk_gives_a_clear_error_and_loses_nothing_that_was_acknowledged() {
    let sandbox = Sandbox::starter();
    sandbox.send("My invoice?").assert_success();
    let log_before = sandbox.handover("threads export t").stdout;

    // A limit on the size of files makes writes fail as they do on a full disk.
    let send_a_large_message = format!(
        r"
        trap '' XFSZ
        ulimit -f 128
        head -c 900000 /dev/zero | tr '\0' a | {BINARY} run team.toml - --thread t
        "
    );
    let failure = sandbox.shell(&send_a_large_message).finish();

    failure
        .assert_exit(exit::FAILURE)
        .assert_stderr_has("the disk may be full");
    assert_eq!(sandbox.handover("threads export t").stdout, log_before);
    sandbox.send("And April?").assert_success();
}
