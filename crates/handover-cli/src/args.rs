//! The command line's grammar.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use handover_server::Server;

use crate::store::StoreAddress;

pub const DEFAULT_STORE: &str = ".handover/threads.db";
const EXIT_STATUS: &str = "Exit status: 0 completed; 1 failed, or another error; 2 bad usage or team file; \
                           3 suspended or with_human; 4 blocked, turn_limit or cancelled.";

/// Run a team of agents that hand a conversation to each other.
#[derive(Parser)]
#[command(name = "handover", version, after_help = EXIT_STATUS)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Options {
    /// Where the threads are: a SQLite file, or postgres://…
    #[arg(
        long,
        global = true,
        env = "HANDOVER_STORE",
        hide_env_values = true,
        default_value = DEFAULT_STORE,
        value_name = "PATH|URL"
    )]
    pub store: StoreAddress,
    /// Put every agent on this model: provider/model, or script:FILE
    #[arg(long, global = true)]
    pub model: Option<String>,
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    pub json: bool,
    /// Print events as JSON Lines
    #[arg(long, global = true)]
    pub events: bool,
}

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
    Reply {
        #[command(flatten)]
        target: Target,
        /// The answer, or - to read it from standard input
        text: String,
        /// Then give the thread to this agent
        #[arg(long, value_name = "AGENT")]
        to: Option<String>,
        #[command(flatten)]
        who: Who,
    },
    /// Make an agent a thread's active one
    Reassign {
        #[command(flatten)]
        target: Target,
        /// The agent that gets the next message
        agent: String,
    },
    /// List, show, delete, export and import stored threads
    #[command(subcommand)]
    Threads(ThreadsCommand),
    /// Validate a team file, and warn of what is probably not meant
    Check {
        /// The team file
        team: PathBuf,
        /// Print the team as a Mermaid flowchart
        #[arg(long)]
        graph: bool,
    },
    /// Measure routing on a CSV file of text,agent rows; no tool runs and nothing is stored
    Eval(EvalArgs),
    /// Serve the HTTP API and the web page
    Serve(ServeArgs),
    /// Print the JSON Schema of a team file, for editors
    Schema,
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write a working team to start from
    Init {
        /// The folder to write it to
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
}

#[derive(Args)]
pub struct Target {
    /// The team file
    pub team: PathBuf,
    /// The thread
    #[arg(long, value_name = "ID")]
    pub thread: String,
}

#[derive(Args)]
pub struct Who {
    /// Your name, for the record [default: your login name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

impl Who {
    pub fn name(&self) -> String {
        let login = || {
            ["USER", "LOGNAME", "USERNAME"]
                .into_iter()
                .find_map(|variable| std::env::var(variable).ok())
        };
        self.by
            .clone()
            .or_else(login)
            .unwrap_or_else(|| "the command line".into())
    }
}

#[derive(Args)]
pub struct Conversation {
    /// The team file
    pub team: PathBuf,
    /// The thread to go on with [default: a new one]
    #[arg(long, value_name = "ID")]
    pub thread: Option<String>,
    /// A JSON object for tools, conditions and instructions; it carries over to later messages
    #[arg(long, value_name = "JSON")]
    pub context: Option<String>,
    /// The most model calls for a message
    #[arg(long, value_name = "N")]
    pub max_turns: Option<usize>,
    /// The most transfers for a message
    #[arg(long, value_name = "N")]
    pub max_handoffs: Option<usize>,
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub conversation: Conversation,
    /// The user's message, or - to read it from standard input
    pub message: String,
    /// Transfer to this agent first, with no model call
    #[arg(long, value_name = "AGENT")]
    pub to: Option<String>,
    /// Makes sending again to this thread safe: the same key gives the first run's outcome, or finishes that run
    #[arg(long, value_name = "KEY", requires = "thread")]
    pub key: Option<String>,
    /// An image or a file to send along; may be repeated
    #[arg(long, value_name = "FILE")]
    pub attach: Vec<PathBuf>,
}

#[derive(Args)]
pub struct ChatArgs {
    #[command(flatten)]
    pub conversation: Conversation,
    #[command(flatten)]
    pub who: Who,
}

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
    /// Decide only this call; may be repeated [default: all that are pending]
    #[arg(long, value_name = "ID")]
    pub call: Vec<String>,
    #[command(flatten)]
    pub who: Who,
}

#[derive(Args)]
pub struct EvalArgs {
    /// The team file
    pub team: PathBuf,
    /// The cases: a message under `text`, and under `agent` where it should go, or `none`
    pub cases: PathBuf,
    /// Call no model; what the router leaves is not routed
    #[arg(long)]
    pub router_only: bool,
    /// Exit with status 1 if the accuracy is below this, from 0 to 1
    #[arg(long, value_name = "SHARE", value_parser = share)]
    pub min_accuracy: Option<f64>,
    /// How many cases are under way at once
    #[arg(long, default_value_t = 8, value_name = "N")]
    pub concurrency: usize,
    /// The context of every case
    #[arg(long, default_value = "{}", value_name = "JSON")]
    pub context: String,
}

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
    /// The most runs at work or queued at once
    #[arg(long, default_value = Server::DEFAULT_MAX_RUNS.to_string(), value_name = "N")]
    pub max_runs: NonZeroUsize,
    /// How long runs get to finish after SIGTERM; the rest are left to another replica
    #[arg(long, default_value = "25s", value_name = "TIME", value_parser = humantime::parse_duration)]
    pub drain_timeout: Duration,
}

fn status() -> impl TypedValueParser<Value = handover::Status> {
    let words = [
        "running",
        "completed",
        "suspended",
        "with_human",
        "blocked",
        "turn_limit",
        "cancelled",
        "failed",
    ];
    PossibleValuesParser::new(words).try_map(|word| serde_json::from_value(word.into()))
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("it is not a number from 0 to 1, such as 0.95")
}

#[derive(Subcommand)]
pub enum ThreadsCommand {
    /// List the threads, the latest changed first
    List {
        /// Only those whose latest run has this status, such as suspended or with_human
        #[arg(long, value_parser = status())]
        status: Option<handover::Status>,
    },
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
