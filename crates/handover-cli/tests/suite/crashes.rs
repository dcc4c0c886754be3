//! The real binary on real SQLite, killed, raced, interrupted and out of room.

use std::process::Child;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::sandbox::*;

const TEAM: &str = r#"
model = "script:script.toml"
agents.triage = { handoffs = ["billing"] }
agents.billing = { tools = ["look", "pay"], handoffs = [{ to = "technical", view = "no_tools" }] }
agents.technical = {}
tools.look = { command = ["sleep", "0.01"], idempotent = true }
tools.pay = { command = ["sh", "-c", "sleep 0.01; echo $HANDOVER_CONTEXT >> payments; sleep 0.01"] }
"#;
const SCRIPT: &str = r#"reply = [
  { agent = "triage", call = "transfer_to_billing" },
  { agent = "billing", call = "look" },
  { agent = "billing", after = "look", call = "pay" },
  { agent = "billing", after = "pay", call = "transfer_to_technical" },
  { agent = "technical", say = "Done." },
]"#;

#[test]
fn two_hundred_kills_lose_no_message_repeat_no_payment_and_keep_the_path() {
    let it = Sandbox::empty();
    it.write("team.toml", TEAM);
    it.write("script.toml", SCRIPT);
    let send = |id: &str, form| {
        it.start(&[
            "run",
            "team.toml",
            "Pay.",
            "--thread",
            id,
            "--key",
            "k",
            "--context",
            &json!({"thread": id}).to_string(),
            form,
        ])
    };
    let story = |outcome: Value| {
        (
            outcome["status"].clone(),
            outcome["path"].clone(),
            outcome["usage_by"].clone(),
        )
    };
    let undisturbed = story(finish(send("calm", "--json")).exits(0).json());

    let (mut rng, mut lifetime, mut killed) = (
        fastrand::Rng::with_seed(1),
        Duration::from_millis(100),
        Vec::new(),
    );
    for id in (0..).map(|number: u32| number.to_string()) {
        let (start, mut child) = (Instant::now(), send(&id, "--events"));
        std::thread::sleep(lifetime.mul_f64(rng.f64()));
        child.kill().unwrap();
        let died = finish(child);
        // The moments follow the machine's speed, so that they cover a whole run.
        match died.exit {
            -1 => lifetime = lifetime.mul_f64(1.02),
            _ => lifetime = start.elapsed(),
        }
        killed.extend((died.exit == -1).then(|| (id, died.stdout.contains("run.start"))));
        if killed.len() == 200 {
            break;
        }
    }

    let mut unknown_outcomes = 0;
    for (id, was_acknowledged) in &killed {
        // An acknowledged message is not sent again: it has to be there.
        let again = if *was_acknowledged {
            it.start(&["resume", "team.toml", "--thread", id, "--json"])
        } else {
            send(id, "--json")
        };
        let outcome = finish(again).exits(0);
        let is_unknown = outcome.stdout.contains("outcome_unknown");
        let payments = it.read("payments").matches(&format!("\"{id}\"")).count();
        assert!(
            payments == 1 || payments == 0 && is_unknown,
            "thread {id} paid {payments} times"
        );
        assert_eq!(story(outcome.json()), undisturbed);
        unknown_outcomes += usize::from(is_unknown);
    }
    assert!(unknown_outcomes > 0, "some kills fell into a payment");
}

#[test]
fn eight_processes_race_to_approve_one_refund_and_it_is_paid_once() {
    let it = Sandbox::new();
    for round in 1..=3 {
        it.send("Refund it.").exits(3);
        let racers: Vec<_> = (0..8)
            .map(|_| it.start(&["approve", "team.toml", "--thread", "t", "--json"]))
            .collect();
        let (winners, losers): (Vec<_>, Vec<_>) = racers
            .into_iter()
            .map(finish)
            .partition(|racer| racer.exit == 0);
        assert_eq!(
            (winners.len(), it.read("refunds.log").lines().count()),
            (1, round)
        );
        assert!(
            losers
                .iter()
                .all(|loser| loser.json()["error"]["code"] == "not_pending"),
            "{losers:?}"
        );
    }
}

#[test]
fn processes_that_start_together_share_one_new_store() {
    let it = Sandbox::new();
    let runs: Vec<_> = (0..8)
        .map(|_| it.start(&["run", "team.toml", "My invoice?"]))
        .collect();
    runs.into_iter().for_each(|run| drop(finish(run).exits(0)));
    assert_eq!(it.handover(&["threads", "list"]).stdout.lines().count(), 9);
}

#[test]
fn ctrl_c_or_cancel_leaves_a_valid_thread_and_no_child() {
    let stops: [fn(&Sandbox, &Child); 2] = [
        |_, child| kill_process(Pid::from_child(child), Signal::INT).unwrap(),
        |it, _| {
            assert_eq!(
                it.on_thread("cancel", &[]).exits(4).json()["status"],
                "cancelled"
            )
        },
    ];
    for stop in stops {
        let it = Sandbox::with_tools(
            &["t"],
            "tools = ['t']\n[tools.t]\ncommand = ['sh', '-c', 'sleep 60 & echo $! > pid; wait']",
        );
        let child = it.start(&["run", "team.toml", "t", "--thread", "t", "--json"]);
        wait_until(|| it.read("pid").ends_with('\n'));
        assert_eq!(it.send("Hello?").exits(1).json()["error"]["code"], "busy");
        stop(&it, &child);
        assert_eq!(finish(child).exits(4).result()["code"], "outcome_unknown");
        wait_until(|| !is_running(&it.read("pid")));
        it.send("Hello?").exits(0);
    }
}

#[test]
fn a_full_disk_gives_a_clear_error_and_loses_nothing_that_was_acknowledged() {
    let it = Sandbox::new();
    it.send("My invoice?").exits(0);
    let before = it.handover(&["threads", "export", "t"]).stdout;
    // A limit on the size of files makes writes fail as on a full disk.
    let cramped = format!(
        "trap '' XFSZ; ulimit -f 128; head -c 900000 /dev/zero | tr '\\0' a | {BINARY} run team.toml - --thread t"
    );
    finish(it.program("sh", &["-c", &cramped]).spawn().unwrap())
        .exits(1)
        .complains("the disk may be full");
    assert_eq!(it.handover(&["threads", "export", "t"]).stdout, before);
    it.send("And April?").exits(0);
}
