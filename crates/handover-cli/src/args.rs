//! The grammar of the command line.
//!
//! The doc comments of [`Cli`], of the variants and of the fields are the text of `--help`, so they
//! speak to the user.

use std::env;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use clap_complete::Shell;
use handover::store::Since;
use handover::testing::Words;
use handover::{Decider, Status, WhenBusy};
use handover_server::Server;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::commands::ReportArgs;
use crate::options::Options;

const EXIT_STATUS_HELP: &str = "Exit status: 0 completed; 1 failed, or another error; \
    2 bad usage or team file; 3 suspended or with_human; 4 blocked, turn_limit or cancelled.";

/// The environment variables that may hold the user's login name, in the order of preference.
const LOGIN_VARIABLES: [&str; 3] = ["USER", "LOGNAME", "USERNAME"];

const BUSY_POLICIES: [&str; 4] = ["reject", "queue", "interrupt", "join"];

/// Run a team of agents that hand a conversation to each other.
#[derive(Parser)]
#[command(name = "handover", version, after_help = EXIT_STATUS_HELP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    #[command(flatten)]
    pub options: Options,
}

/// The subcommands of `handover`.
#[derive(Subcommand)]
pub enum Command {
    /// Answer one message
    Run(RunArgs),
    /// Hold a conversation in the terminal
    Chat(ChatArgs),
    /// Approve or deny a thread's pending calls, and go on
    Approve(ApproveArgs),
    /// Finish an interrupted or failed run
    Resume(Target),
    /// Stop a thread's current run, or deny what is pending
    Cancel(Target),
    /// Answer as the person who holds a thread
    Reply(ReplyArgs),
    /// Make an agent a thread's active one; it answers what a person left unanswered
    Reassign(ReassignArgs),
    /// Note that a thread's incidents have been dealt with
    Settle(SettleArgs),
    /// List, show, delete, export and import stored threads
    #[command(subcommand)]
    Threads(ThreadsCommand),
    /// Forget a user
    #[command(subcommand)]
    Users(UsersCommand),
    /// Validate a team file, and warn of what is probably not meant
    Check(CheckArgs),
    /// Run conversation tests; no tool runs unless a test says so, and nothing is stored
    Test(TestArgs),
    /// Put stored conversations through a team, and show what goes differently; no tool runs
    Replay(ReplayArgs),
    /// Measure routing on a CSV file of text,agent rows; no tool runs and nothing is stored
    Eval(EvalArgs),
    /// Serve the HTTP API and the web page
    Serve(ServeArgs),
    /// Say what the team did: runs, failures, cost and handoffs, by agent and by day
    Report(ReportArgs),
    /// Print the JSON Schema of a team file, for editors
    Schema,
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: Shell,
    },
    /// Write a working team to start from
    Init {
        /// The folder to write it to
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
}

/// The subcommands of `handover threads`.
#[derive(Subcommand)]
pub enum ThreadsCommand {
    /// List the threads, the latest changed first
    List(ListArgs),
    /// Print a thread
    Show {
        /// The thread
        id: String,
        /// Print only what this agent is sent
        #[arg(long)]
        agent: Option<String>,
    },
    /// Remove a thread for good
    Delete {
        /// The thread
        id: String,
    },
    /// Print a thread's log as JSON Lines
    Export {
        /// The thread
        id: String,
    },
    /// Print a thread as a test, with its recorded results as the stand-ins
    ToTest {
        /// The thread
        id: String,
        #[command(flatten)]
        wording: Wording,
    },
    /// Print how the model has routed so far, as a CSV file of examples for a router
    Examples {
        /// The agent whose routing it is [default: the one that each thread began with]
        #[arg(long)]
        agent: Option<String>,
    },
    /// Make a thread from an exported log, or from {"messages": […]} in OpenAI's chat format
    Import {
        /// The new thread
        id: String,
        /// The file, or - for standard input
        file: PathBuf,
    },
}

/// The arguments of `handover threads list`.
#[derive(Args)]
pub struct ListArgs {
    /// Only those whose latest run has this status, such as suspended or with_human
    #[arg(long, value_parser = status_parser())]
    pub status: Option<Status>,
    /// Only those with an incident that is not settled: an unknown outcome, a failed run or a
    /// spent turn budget
    #[arg(long)]
    pub incidents: bool,
    /// Only those that need a person, the longest wait first
    #[arg(long)]
    pub waiting: bool,
    /// Only those that wait for a decision by an operator, or by the user
    #[arg(long, value_name = "WHO", value_parser = name_parser::<Decider>(&["operator", "user"]))]
    pub waits_for: Option<Decider>,
    /// Only those of this user
    #[arg(long)]
    pub user: Option<String>,
    /// Only those that have all of these words, in what was said or in the id, user or context
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true)]
    pub search: Option<String>,
    /// List at most this many
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
}

/// The subcommands of `handover users`.
#[derive(Subcommand)]
pub enum UsersCommand {
    /// Remove all of a user's threads for good, even those with a run at work
    Forget {
        /// The user
        user: String,
    },
}

/// The existing thread that a subcommand acts on, and its team.
#[derive(Args)]
pub struct Target {
    /// The team file
    pub team: PathBuf,

    /// The thread
    #[arg(long, value_name = "ID")]
    pub thread: String,
}

/// The person who approves, denies, replies or settles.
#[derive(Args)]
pub struct Operator {
    /// Your name, for the record [default: your login name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

impl Operator {
    /// Returns the name to record: the value of `--by`, or else the login name.
    pub fn name(&self) -> String {
        if let Some(name) = &self.by {
            return name.clone();
        }
        for variable in LOGIN_VARIABLES {
            if let Ok(login) = env::var(variable) {
                return login;
            }
        }
        "the command line".to_owned()
    }
}

/// The arguments of the subcommands that send messages, which are `run` and `chat`.
#[derive(Args)]
pub struct SendArgs {
    /// The team file
    pub team: PathBuf,

    /// The thread to go on with [default: a new one]
    #[arg(long, value_name = "ID")]
    pub thread: Option<String>,

    /// A JSON object for tools, conditions and instructions; it carries over to later messages
    #[arg(long, value_name = "JSON")]
    pub context: Option<String>,

    /// What a message does if the thread is at work or waits for an approval [default: the team's]
    #[arg(long, value_name = "POLICY", value_parser = name_parser::<WhenBusy>(&BUSY_POLICIES))]
    pub when_busy: Option<WhenBusy>,

    /// The most model calls for a message
    #[arg(long, value_name = "N")]
    pub max_turns: Option<usize>,

    /// The most transfers for a message
    #[arg(long, value_name = "N")]
    pub max_handoffs: Option<usize>,
}

/// The arguments of `handover run`.
#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub send: SendArgs,

    /// The user's message, or - to read it from standard input
    pub message: String,

    /// Transfer to this agent first, with no model call
    #[arg(long, value_name = "AGENT")]
    pub to: Option<String>,

    /// Makes sending again to this thread safe: the same key gives the first run's outcome, or
    /// finishes that run
    #[arg(long, value_name = "KEY", requires = "thread")]
    pub key: Option<String>,

    /// An image or a file to send along; may be repeated
    #[arg(long, value_name = "FILE")]
    pub attach: Vec<PathBuf>,
}

/// The arguments of `handover chat`.
#[derive(Args)]
pub struct ChatArgs {
    #[command(flatten)]
    pub send: SendArgs,

    #[command(flatten)]
    pub operator: Operator,
}

/// The arguments of `handover approve`.
#[derive(Args)]
pub struct ApproveArgs {
    #[command(flatten)]
    pub target: Target,

    /// Deny instead
    #[arg(long)]
    pub deny: bool,

    /// Why; on a denial the agent reads it
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,

    /// Approve one call with this JSON object in place of all its arguments
    #[arg(long, value_name = "JSON", conflicts_with = "deny")]
    pub arguments: Option<String>,

    /// Decide only this call; may be repeated [default: all that wait for an operator]
    #[arg(long, value_name = "ID")]
    pub call: Vec<String>,

    #[command(flatten)]
    pub operator: Operator,
}

/// The arguments of `handover reply`.
#[derive(Args)]
pub struct ReplyArgs {
    #[command(flatten)]
    pub target: Target,

    /// The answer, or - to read it from standard input
    pub text: String,

    /// Then give the thread to this agent
    #[arg(long, value_name = "AGENT")]
    pub to: Option<String>,

    #[command(flatten)]
    pub operator: Operator,
}

/// The arguments of `handover reassign`.
#[derive(Args)]
pub struct ReassignArgs {
    #[command(flatten)]
    pub target: Target,

    /// The agent that gets the next message
    pub agent: String,
}

/// The arguments of `handover settle`.
#[derive(Args)]
pub struct SettleArgs {
    #[command(flatten)]
    pub target: Target,

    /// Settle only this incident; may be repeated [default: all that are open]
    #[arg(long, value_name = "ID")]
    pub incident: Vec<String>,

    /// What you found or did, for the record
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,

    #[command(flatten)]
    pub operator: Operator,
}

/// The arguments of `handover check`.
#[derive(Args)]
pub struct CheckArgs {
    /// The team file
    pub team: PathBuf,

    /// Print the team as a Mermaid flowchart
    #[arg(long)]
    pub graph: bool,

    /// Make a small real handoff on each model, and connect to each MCP server; no tool runs
    #[arg(long, conflicts_with = "graph")]
    pub live: bool,
}

/// The arguments of `handover test`.
#[derive(Args)]
pub struct TestArgs {
    /// The team file
    pub team: PathBuf,

    /// Tests, or folders of them [default: the folder `tests` beside the team file]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,

    /// Run each test this many times, and give its pass rate
    #[arg(long, default_value = "1", value_name = "N")]
    pub repeat: NonZeroUsize,

    /// The share of its runs that each test must pass, from 0 to 1
    #[arg(long, default_value = "1", value_name = "SHARE", value_parser = parse_share)]
    pub min_pass_rate: f64,

    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,

    /// The model for `judge` checks: provider/model, or script:FILE [default: the root's]
    #[arg(long, value_name = "MODEL")]
    pub judge_model: Option<String>,

    /// How many conversations are under way at once
    #[arg(long, default_value = "8", value_name = "N")]
    pub concurrency: NonZeroUsize,
}

/// The arguments of `handover replay`.
#[derive(Args)]
pub struct ReplayArgs {
    /// The team file
    pub team: PathBuf,

    /// Only the messages since then: 7d, 12h, or a date or a time in UTC [default: all messages]
    #[arg(long, value_name = "DURATION|DATE")]
    pub since: Option<Since>,

    /// Only this thread; may be repeated
    #[arg(long, value_name = "ID")]
    pub thread: Vec<String>,

    /// Only the threads of the team with this name [default: this team's, and imported ones]
    #[arg(long, value_name = "TEAM", conflicts_with = "thread")]
    pub recorded_by: Option<String>,

    /// Only about this many messages, from the threads that changed last
    #[arg(long, value_name = "N")]
    pub limit: Option<NonZeroUsize>,

    /// Only say how many messages would be tried
    #[arg(long)]
    pub dry_run: bool,

    #[command(flatten)]
    pub wording: Wording,

    /// The share by which a message's cost may change without being a difference
    #[arg(long, default_value = "0.25", value_name = "SHARE", value_parser = parse_tolerance)]
    pub price_tolerance: f64,

    /// How many messages are under way at once
    #[arg(long, default_value = "8", value_name = "N")]
    pub concurrency: NonZeroUsize,
}

/// Whether the wording of recorded answers matters.
#[derive(Args)]
pub struct Wording {
    /// Require the very words of each recorded answer, which real models seldom repeat
    #[arg(long)]
    same_words: bool,
}

impl Wording {
    /// Returns the library's setting for `--same-words`.
    pub fn words(&self) -> Words {
        if self.same_words {
            Words::Checked
        } else {
            Words::Shown
        }
    }
}

/// The arguments of `handover eval`.
#[derive(Args)]
pub struct EvalArgs {
    /// The team file
    pub team: PathBuf,

    /// The cases: CSV with the columns `text` and `agent`, or JSON Lines of conversations
    pub cases: PathBuf,

    /// Call no model; what the router leaves is not routed
    #[arg(long)]
    pub router_only: bool,

    /// Exit with status 1 if the accuracy is below this, from 0 to 1
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    pub min_accuracy: Option<f64>,

    /// How many cases are under way at once
    #[arg(long, default_value_t = 8, value_name = "N")]
    pub concurrency: usize,

    /// The context of every case
    #[arg(long, default_value = "{}", value_name = "JSON")]
    pub context: String,
}

/// The arguments of `handover serve`.
#[derive(Args)]
pub struct ServeArgs {
    /// The team file
    pub team: PathBuf,

    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1:8700", value_name = "ADDR")]
    pub listen: String,

    /// Let applications see the arguments and results of tools, and the reasons for transfers
    #[arg(long)]
    pub show_tools: bool,

    /// Reload the team whenever its file, or one that it names, is saved; SIGHUP always reloads
    #[arg(long)]
    pub watch: bool,

    /// Let the pages of this site use customers' tokens (CORS); repeat it for more sites
    #[arg(long, value_name = "URL")]
    pub allow_origin: Vec<String>,

    /// The most messages and commands of one customer in a minute; they may read ten times as often
    #[arg(long, default_value_t = Server::DEFAULT_CUSTOMER_RATE, value_name = "N")]
    pub customer_rate: NonZeroU32,

    /// The most open streams of one customer
    #[arg(long, default_value_t = Server::DEFAULT_CUSTOMER_STREAMS, value_name = "N")]
    pub customer_streams: NonZeroU32,

    /// The most runs at work or queued at once
    #[arg(long, default_value = Server::DEFAULT_MAX_RUNS.to_string(), value_name = "N")]
    pub max_runs: NonZeroUsize,

    /// How long runs get to finish after SIGTERM; the rest are left to another replica
    #[arg(
        long,
        default_value = "25s",
        value_name = "TIME",
        value_parser = humantime::parse_duration
    )]
    pub drain_timeout: Duration,
}

/// Returns a parser for the name of a status.
fn status_parser() -> impl TypedValueParser<Value = Status> {
    name_parser(&[
        "running",
        "completed",
        "suspended",
        "with_human",
        "blocked",
        "turn_limit",
        "cancelled",
        "failed",
    ])
}

/// Returns a parser for the names that a type has in JSON. `--help` and the completions list them.
fn name_parser<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: DeserializeOwned + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value(Value::String(name)))
}

/// Parses a number that is not negative.
fn parse_tolerance(text: &str) -> Result<f64, &'static str> {
    match text.parse() {
        Ok(share) if share >= 0.0 => Ok(share),
        _ => Err("it is not a number from 0 up, such as 0.25"),
    }
}

/// Parses a number from 0 to 1.
fn parse_share(text: &str) -> Result<f64, &'static str> {
    match text.parse() {
        Ok(share) if (0.0..=1.0).contains(&share) => Ok(share),
        _ => Err("it is not a number from 0 to 1, such as 0.95"),
    }
}
