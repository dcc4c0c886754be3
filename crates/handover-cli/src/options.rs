//! The options that every subcommand takes, and the team and the store that they select.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use handover::{Code, Error, Store, TeamFile};

use crate::teams::{Importer, TeamSource};

/// The store that is used without `--store`.
pub const DEFAULT_STORE: &str = ".handover/threads.db";

/// An address that contains one of these is a connection string, and not the path of a file.
const CONNECTION_STRING_MARKS: [&str; 3] = ["://", "host=", "password="];

/// The common options. The doc comments of the fields are the text of `--help`.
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

    /// What finds a team that is named as `MODULE:NAME`, if this program can.
    #[arg(skip)]
    pub importer: Option<Arc<dyn Importer>>,
}

impl Options {
    /// Loads the team that `argument` names, with the model of `--model` if that is given.
    pub fn load_team(&self, argument: &Path) -> Result<TeamFile, Error> {
        self.team_source(argument).load()
    }

    /// Returns the source that [`Options::load_team`] uses.
    pub fn team_source(&self, argument: &Path) -> TeamSource {
        TeamSource::new(argument, self.model.as_deref(), self.importer.clone())
    }

    /// Returns whether the output is for a person to read, and not for a program.
    pub fn is_for_people(&self) -> bool {
        !self.json && !self.events
    }
}

/// The value of `--store`. A URL may hold a password, so `Display` never shows one.
#[derive(Clone)]
pub enum StoreAddress {
    /// The path of a SQLite file.
    File(PathBuf),
    /// A connection string, which is valid only if it is a Postgres URL.
    Url(String),
}

impl StoreAddress {
    /// Opens the store, and creates it if it does not exist.
    pub async fn open_or_create(&self) -> Result<Store, Error> {
        match self {
            Self::File(path) => Store::sqlite(path),
            Self::Url(url) => open_postgres(url).await,
        }
    }

    /// Opens the store for a command that adds no thread.
    ///
    /// A missing file is treated as an empty store, so that looking for a thread leaves no file
    /// behind.
    pub async fn open(&self) -> Result<Store, Error> {
        if let Self::File(path) = self
            && let Ok(false) = path.try_exists()
        {
            return Ok(Store::memory());
        }
        self.open_or_create().await
    }
}

async fn open_postgres(url: &str) -> Result<Store, Error> {
    if url.starts_with("postgres://") || url.starts_with("postgresql://") {
        return Store::postgres(url).await;
    }

    Err(Error::new(
        Code::InvalidInput,
        "the store is neither a file nor a Postgres URL",
        "give the path of a SQLite file, or a URL that begins with postgres://",
    ))
}

impl From<OsString> for StoreAddress {
    fn from(address: OsString) -> Self {
        let text = address.to_string_lossy();
        let is_connection_string = CONNECTION_STRING_MARKS
            .iter()
            .any(|mark| text.contains(mark));

        if is_connection_string {
            Self::Url(text.into_owned())
        } else {
            Self::File(address.into())
        }
    }
}

impl fmt::Display for StoreAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Url(_) => f.write_str("postgres://…"),
        }
    }
}
