//! One team and one store, as the library, Python, the command and a server each see them.

use std::fs;
use std::path::{self, PathBuf};
use std::process::{Command, Stdio};

use common::{Result, WORK};
use handover::{Store, Team, TeamFile, new_id};
use handover_bench::{Delivery, run_and_check};
use tempfile::TempDir;

use super::{Programs, Row, time};
use crate::TEAM_FILE;
use crate::server::{Server, send_and_check};

const STORE_FILE: &str = "db";

const PYTHON_TIMER: &str = include_str!("../../../../../../python_time.py");

/// A `Deployment` is a temporary folder with a team file and a store, and a server on both.
pub struct Deployment {
    pub team: Team,
    pub store: Store,
    pub server: Server,
    programs: Programs,
    folder: TempDir,
}

impl Deployment {
    /// Writes `team_file` to a new folder, and serves it.
    pub fn start(programs: &Programs, team_file: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let team_path = folder.path().join(TEAM_FILE);
        fs::write(&team_path, team_file)?;

        Ok(Self {
            store: Store::sqlite(folder.path().join(STORE_FILE))?,
            team: TeamFile::load(team_path)?.team,
            server: Server::start(&programs.cli, folder.path(), STORE_FILE)?,
            programs: programs.clone(),
            folder,
        })
    }

    /// Returns the path of a file in the deployment's folder.
    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    /// Runs `handover` in the deployment's folder, and returns an error if the command fails.
    pub fn run_command(&self, args: &[&str]) -> Result<()> {
        let output = Command::new(path::absolute(&self.programs.cli)?)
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
    pub async fn time_command(&self, args: &[&str]) -> Result<Option<f64>> {
        time(async || self.run_command(args)).await
    }

    /// Times a Python expression, unless there is no Python to measure.
    pub fn time_python(&self, expression: &str) -> Result<Option<f64>> {
        let Some(python) = &self.programs.python else {
            return Ok(None);
        };
        let output = Command::new(path::absolute(python)?)
            .args(["-c", PYTHON_TIMER, expression])
            .current_dir(&self.folder)
            .stderr(Stdio::inherit())
            .output()?;
        Ok(Some(str::from_utf8(&output.stdout)?.trim().parse()?))
    }

    /// Times a GET request to the server.
    pub async fn time_get(&self, path: &str) -> Result<Option<f64>> {
        time(async || self.server.get(path).await).await
    }

    /// Times the workload's run through each interface, on this thread or else on new ones.
    pub async fn time_run(&self, name: &'static str, thread: Option<&str>) -> Result<Row> {
        let thread_id = || thread.map_or_else(new_id, Into::into);
        let library = async || {
            let thread = self.team.thread(&self.store, &thread_id());
            run_and_check(thread.send(&WORK.question), Delivery::Whole).await
        };
        let command = async || {
            let id = thread_id();
            self.run_command(&["run", TEAM_FILE, &WORK.question, "--thread", &id])
        };
        let http = async || send_and_check(self.server.question_request(&thread_id())).await;

        let id = thread.map_or("new_id()".to_owned(), |id| format!("{id:?}"));
        let python = format!("await team.thread(store, {id}).send({:?})", WORK.question);

        Ok(Row {
            name,
            library: time(library).await?,
            python: self.time_python(&python)?,
            command: time(command).await?,
            http: time(http).await?,
        })
    }
}
