//! What a subcommand needs in order to act on one thread.

use std::borrow::Cow;
use std::path::Path;

use handover::{Code, Error, Store, Team, Thread};

use super::standing::Standing;
use crate::args::{SendArgs, Target};
use crate::options::{DEFAULT_STORE, Options};
use crate::output;

/// A `Session` is a team, its store and one of its threads, for as long as a subcommand runs.
pub struct Session<'a> {
    pub team: Team,
    pub thread: Thread,
    pub options: &'a Options,
    store: Store,
    team_file: &'a Path,
}

impl<'a> Session<'a> {
    /// Opens the existing thread that `target` names.
    pub async fn open(target: &'a Target, options: &'a Options) -> Result<Self, Error> {
        let team = options.load_team(&target.team)?.team;
        let store = options.store.open().await?;
        Ok(Self {
            thread: team.thread(&store, &target.thread),
            team,
            options,
            store,
            team_file: &target.team,
        })
    }

    /// Opens the thread to send messages to: that of `--thread`, or else a new one.
    pub async fn open_or_create(
        team: Team,
        args: &'a SendArgs,
        options: &'a Options,
    ) -> Result<Self, Error> {
        let id = match &args.thread {
            Some(id) => id.clone(),
            None => handover::new_id().into(),
        };
        let store = options.store.open_or_create().await?;
        Ok(Self {
            thread: team.thread(&store, &id),
            team,
            options,
            store,
            team_file: &args.team,
        })
    }

    /// Reads where the thread stands. One that is not stored yet is empty.
    pub async fn standing(&self) -> Result<Standing, Error> {
        match Standing::read(&self.store, self.thread.id()).await {
            Err(error) if error.code() == Code::UnknownThread => Ok(Standing::default()),
            result => result,
        }
    }

    /// Reads where the thread stands, or else prints a warning and returns an empty thread.
    ///
    /// This is for callers that must go on regardless, such as to report a run's outcome.
    pub async fn standing_or_warn(&self) -> Standing {
        match self.standing().await {
            Ok(standing) => standing,
            Err(error) => {
                output::note(&format!("warning: {error}"));
                Standing::default()
            }
        }
    }

    /// Returns whether the team has a person with this id.
    pub fn is_human(&self, agent: &str) -> bool {
        let agents = self.team.describe();
        agents.iter().any(|known| known.human && known.id == agent)
    }

    /// Tells the team's `notify` URL of the threads that need someone.
    pub async fn send_notices(&self) {
        if let Err(error) = self.team.send_notices(&self.store).await {
            output::note(&format!("warning: {error}"));
        }
    }

    /// Sends the notices that are due, and stops the team's MCP servers.
    pub async fn shut_down(&self) {
        tokio::join!(self.send_notices(), self.team.shutdown());
    }

    /// Returns the command line that runs `subcommand` on the same team, thread, store and model.
    pub fn command_line(&self, subcommand: &str) -> String {
        let team_file = self.team_file.to_string_lossy();
        let mut words = vec![
            format!("handover {subcommand} {}", quote(&team_file)),
            format_option("thread", self.thread.id()),
        ];

        let store = self.options.store.to_string();
        if store != DEFAULT_STORE {
            words.push(format_option("store", &store));
        }
        if let Some(model) = &self.options.model {
            words.push(format_option("model", model));
        }
        words.join(" ")
    }
}

/// Returns an option with its value, quoted for a shell.
pub fn format_option(name: &str, value: &str) -> String {
    // After a space, a value that begins with a hyphen would be read as another option.
    let separator = if value.starts_with('-') { '=' } else { ' ' };
    format!("--{name}{separator}{}", quote(value))
}

/// Quotes `text` so that a shell reads it as one word.
fn quote(text: &str) -> Cow<'_, str> {
    shlex::try_quote(text).unwrap_or_default()
}
