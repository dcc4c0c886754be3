//! The workload's model in all four protocols.
//!
//! The mock runs as a process of its own, so that its CPU time is not counted.

mod protocols;
mod server;

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use common::{Result, WORK};
use handover::{Protocol, Provider, TeamBuilder};
use handover_bench::support_team;

pub use self::server::serve;
use crate::process::KillOnDrop;

/// How long an answer stops at [`Pace::Held`].
pub const HOLD: Duration = Duration::from_secs(30);

/// A `Pace` says how quickly the mock streams. A client chooses the pace by its base URL.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// All events are sent at once.
    Fast,
    /// Each event arrives by itself.
    Slow,
    /// The answer stops for [`HOLD`] after its first words.
    Held,
}

impl Pace {
    fn path_prefix(self) -> &'static str {
        match self {
            Self::Fast => "/fast",
            Self::Slow => "/slow",
            Self::Held => "/held",
        }
    }

    fn of_path(path: &str) -> Self {
        [Self::Slow, Self::Held]
            .into_iter()
            .find(|pace| path.starts_with(pace.path_prefix()))
            .unwrap_or(Self::Fast)
    }
}

/// A `Mock` is the mock's running process.
pub struct Mock {
    url: String,
    _process: KillOnDrop,
}

impl Mock {
    /// Starts this program again as the mock, and waits until the mock has printed its URL.
    pub fn start() -> Result<Self> {
        let mut child = Command::new(std::env::current_exe()?)
            .arg("--mock")
            .stdout(Stdio::piped())
            .spawn()?;

        let stdout = BufReader::new(child.stdout.take().ok_or("no output")?);
        let first_line = stdout.lines().next().ok_or("no URL")?;
        Ok(Self {
            url: first_line?,
            _process: KillOnDrop(child),
        })
    }

    /// Returns the workload's team, with the mock as its model.
    pub fn team(&self, protocol: Protocol, pace: Pace) -> Result<TeamBuilder> {
        let provider = Provider::new("mock", protocol, &self.base_url(pace))?;
        let model = provider.api_key("unused").model(&WORK.model);
        Ok(support_team(model))
    }

    /// Returns the workload as a team file, in which the mock also serves the tool.
    pub fn team_file(&self, pace: Pace) -> String {
        let url = &self.url;
        let base_url = self.base_url(pace);
        let instructions = &WORK.instructions["triage"];
        format!(
            "model = 'mock/m'\n\
             providers.mock.base_url = '{base_url}'\n\
             tools.lookup_invoice.url = '{url}/invoice'\n\
             agents.triage = {{ instructions = '{instructions}', handoffs = ['billing'] }}\n\
             agents.billing.tools = ['lookup_invoice']\n"
        )
    }

    fn base_url(&self, pace: Pace) -> String {
        format!("{}{}", self.url, pace.path_prefix())
    }
}
