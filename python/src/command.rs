//! The `handover` command, which here can also import a team from a module.

use std::ffi::OsString;
use std::sync::Arc;

use handover::{Code, Error, TeamFile};
use handover_cli::Importer;
use pyo3::prelude::*;
use tokio::runtime::Handle;
use tokio::task::{block_in_place, spawn_blocking};

use crate::bridge::{Answer, Caller, Function, Returned, Work};

/// Starts on a command line. The answer is the exit status.
#[pyfunction]
pub fn run_command(caller: Caller, arguments: Vec<OsString>, importer: Function) -> Work {
    caller.clone().start(async move |_| {
        let _hosting = caller.host();
        let importer = Arc::new(ModuleImporter(importer));

        // The command has a runtime of its own, which cannot start on a worker of this one.
        let command = spawn_blocking(|| handover_cli::run(arguments, Some(importer)));
        match command.await {
            Ok(status) => Ok(Answer::json(&status)),
            Err(error) => std::panic::resume_unwind(error.into_panic()),
        }
    })
}

struct ModuleImporter(Function);

impl Importer for ModuleImporter {
    fn import(&self, module: &str, name: &str, model: Option<&str>) -> Result<TeamFile, Error> {
        // An import has no time limit, since a program may load much as it starts.
        let input = (module, name, model);
        let result = block_in_place(|| Handle::current().block_on(self.0.call(&input)));

        match result.map_err(|raised| self.0.error(raised, Code::InvalidTeam))? {
            Returned::Team(blueprint) => blueprint.build(),
            Returned::Json(_) | Returned::Tools(_) => unreachable!("its handler returns a team"),
        }
    }
}
