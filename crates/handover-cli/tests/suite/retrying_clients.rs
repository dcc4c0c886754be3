//! Other people's clients, with their default retries, against a server that is slow, fails or is
//! killed. The scripts are in `tests/clients`.

use std::process::{Child, Stdio};
use std::thread;

use rustix::process::Signal;

use crate::support::cluster::Cluster;
use crate::support::http::free_port;
use crate::support::process::Finished;
use crate::support::sandbox::Sandbox;
use crate::support::server::{APP_TOKEN, Server};
use crate::support::{crate_path, provided, wait_until};

/// The refund takes three seconds to return after it has paid.
const TEAM: &str = "
    model = 'script:script.toml'
    [agents.billing]
    tools = ['refund']
    [tools.refund]
    command = ['sh', '-c', 'echo paid >> refunds.log; sleep 3; echo refunded']
";

const CALLS_REFUND: &str = "
    [[reply]]
    when = '(?i)refund'
    call = 'refund'
";

/// Without these rules the model fails once the refund has returned.
const ANSWERS: &str = "
    [[reply]]
    after = 'refund'
    say = 'Done.'

    [[reply]]
    say = 'Hello.'
";

/// A client's script, with the words that choose how it sends its request.
#[derive(Clone, Copy, Debug)]
struct Client(&'static str, &'static str);

const PYTHON: &str = "openai_retries.py";
const NODE: &str = "retries.cjs";

const CLIENTS: [Client; 12] = [
    Client(PYTHON, "plain"),
    Client(PYTHON, "plain named"),
    Client(PYTHON, "streamed"),
    Client(PYTHON, "streamed named"),
    Client(PYTHON, "plain responses"),
    Client(PYTHON, "streamed responses"),
    Client(NODE, "openai plain"),
    Client(NODE, "vercel plain"),
    Client(NODE, "vercel plain named"),
    Client(NODE, "vercel streamed"),
    Client(NODE, "vercel plain responses"),
    Client(NODE, "vercel streamed responses"),
];

/// A team with a refund, and the port on which it is served.
struct Billing {
    sandbox: Sandbox,
    port: u16,
    store: String,
}

impl Billing {
    fn new(rules: &[&str]) -> Self {
        let sandbox = Sandbox::empty();
        sandbox.write("team.toml", TEAM);
        sandbox.write("script.toml", &rules.concat());
        Self {
            sandbox,
            port: free_port(),
            store: "threads.db".into(),
        }
    }

    fn serve(&self) -> Server {
        let arguments = format!("serve team.toml --listen 127.0.0.1:{}", self.port);
        let mut command = self.sandbox.command(&arguments);
        command.args(["--store", &self.store]);
        Server::start(command.env("HANDOVER_TOKEN", APP_TOKEN))
    }

    fn start(&self, Client(script, words): Client, more_words: &[&str]) -> Child {
        let interpreter = match script {
            PYTHON => provided("HANDOVER_TEST_PYTHON"),
            _ => "node".to_owned(),
        };
        let mut command = self.sandbox.program(interpreter);
        command
            .arg(crate_path("tests/clients").join(script))
            .args([&format!("http://127.0.0.1:{}", self.port), APP_TOKEN])
            .args(words.split(' '))
            .args(more_words)
            .env("NODE_PATH", provided("HANDOVER_TEST_NODE_MODULES"))
            .stdin(Stdio::null());
        command.spawn().unwrap()
    }

    fn refunds(&self) -> usize {
        self.sandbox.read("refunds.log").lines().count()
    }
}

/// Runs a scenario for each client, two at a time.
fn for_each(clients: &[Client], scenario: fn(Client)) {
    for pair in clients.chunks(2) {
        thread::scope(|scope| {
            for client in pair {
                scope.spawn(|| scenario(*client));
            }
        });
    }
}

#[test]
#[ignore = "needs the openai packages"]
fn a_run_that_outlasts_the_clients_timeout_pays_once() {
    // The Vercel AI SDK has no timeout of its own, and does not retry after its caller's.
    for_each(&CLIENTS[..7], |client| {
        let billing = Billing::new(&[CALLS_REFUND, ANSWERS]);
        let _server = billing.serve();

        let finished = Finished::wait_for(billing.start(client, &["impatient"]));

        finished.assert_success().assert_stdout_has("answer: Done.");
        assert_eq!(billing.refunds(), 1, "{client:?}");
    });
}

/// Kills the server once the refund has paid, and starts another in its place.
fn assert_a_kill_pays_once(billing: &Billing, client: Client) {
    let server = billing.serve();
    let script = billing.start(client, &[]);
    wait_until(|| billing.refunds() == 1);

    server.signal(Signal::KILL);
    server.wait();
    let _restarted = billing.serve();

    let finished = Finished::wait_for(script);
    finished.assert_success().assert_stdout_has("answer: Done.");
    assert_eq!(billing.refunds(), 1, "{client:?}");

    let list = format!("threads list --json --store '{}'", billing.store);
    let threads = billing.sandbox.handover(&list).stdout;
    assert_eq!(threads.matches("\"id\"").count(), 1, "{client:?}");
}

#[test]
#[ignore = "needs the openai packages and the Vercel AI SDK"]
fn a_server_that_is_killed_and_restarted_in_a_run_pays_once() {
    for_each(&CLIENTS, |client| {
        assert_a_kill_pays_once(&Billing::new(&[CALLS_REFUND, ANSWERS]), client);
    });
}

#[test]
#[ignore = "needs the openai package and Postgres"]
fn a_server_on_postgres_that_is_killed_in_a_run_pays_once() {
    for_each(&CLIENTS[..2], |client| {
        let cluster = Cluster::start();
        let mut billing = Billing::new(&[CALLS_REFUND, ANSWERS]);
        billing.store = cluster.url();

        assert_a_kill_pays_once(&billing, client);
    });
}

#[test]
#[ignore = "needs the openai packages and the Vercel AI SDK"]
fn a_run_that_fails_after_its_tool_is_not_retried() {
    for_each(&CLIENTS, |client| {
        let billing = Billing::new(&[CALLS_REFUND]);
        let _server = billing.serve();

        let finished = Finished::wait_for(billing.start(client, &[]));

        finished
            .assert_success()
            .assert_stdout_has("failed after 1 request");
        assert_eq!(billing.refunds(), 1, "{client:?}");
    });
}

#[test]
#[ignore = "needs @ag-ui/client"]
fn regenerating_and_editing_with_the_ag_ui_client_pays_once() {
    let billing = Billing::new(&[CALLS_REFUND, ANSWERS]);
    let _server = billing.serve();

    let script = billing.start(Client("ag-ui-edits.cjs", ""), &[]);

    Finished::wait_for(script).assert_success();
    assert_eq!(billing.refunds(), 1);
}
