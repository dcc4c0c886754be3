//! One team and one store, as the library, the command and a server each see them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use common::{Result, WORK};
use handover::{Store, Team, TeamFile};
use handover_bench::{Delivery, run_and_check};
use tempfile::TempDir;

use super::{Row, time};
use crate::TEAM_FILE;
use crate::server::{Server, send_and_check};

const STORE_FILE: &str = "db";

/// A `Deployment` is a temporary folder with a team file and a store, and a server on both.
pub struct Deployment {
    pub team: Team,
    pub store: Store,
    pub server: Server,
    binary: PathBuf,
    folder: TempDir,
}

impl Deployment {
    /// Writes `team_file` to a new folder, and serves it with the `handover` at `binary`.
    pub fn start(binary: &Path, team_file: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let team_path = folder.path().join(TEAM_FILE);
        fs::write(&team_path, team_file)?;

        Ok(Self {
            store: Store::sqlite(folder.path().join(STORE_FILE))?,
            team: TeamFile::load(team_path)?.team,
            server: Server::start(binary, folder.path(), STORE_FILE)?,
            binary: binary.canonicalize()?,
            folder,
        })
    }

    /// Returns the path of a file in the deployment's folder.
    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    /// Runs `handover` in the deployment's folder, and returns an error if the command fails.
    pub fn run_command(&self, args: &[&str]) -> Result<()> {
        let output = Command::new(&self.binary)
            .args(args)
            .args(["--store", STORE_FILE])
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .output()?;

        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        Ok(())
    }

    /// Times `handover` with these arguments.
    pub async fn time_command(&self, args: &[&str]) -> Result<f64> {
        time(async || self.run_command(args)).await
    }

    /// Times a GET request to the server.
    pub async fn time_get(&self, path: &str) -> Result<f64> {
        time(async || self.server.get(path).await).await
    }

    /// Times the workload's run through each interface. `thread_id` names each run's thread.
    pub async fn time_run(
        &self,
        name: &'static str,
        thread_id: impl Fn() -> String,
    ) -> Result<Row> {
        let library = async || {
            let thread = self.team.thread(&self.store, &thread_id());
            run_and_check(thread.send(&WORK.question), Delivery::Whole).await
        };
        let command = async || {
            let id = thread_id();
            self.run_command(&["run", TEAM_FILE, &WORK.question, "--thread", &id])
        };
        let http = async || send_and_check(self.server.question_request(&thread_id())).await;

        Ok(Row {
            name,
            library: time(library).await?,
            command: Some(time(command).await?),
            http: Some(time(http).await?),
        })
    }
}
