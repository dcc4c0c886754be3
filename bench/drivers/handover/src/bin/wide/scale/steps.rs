//! Delegates and workflows, with many tasks.
//!
//! The model is a script, so the times are those of the engine and the store alone.

use std::fs;

use common::{Result, WORK};
use handover::{Agent, Role, new_id};

use super::{Deployment, Programs, Row, time};

const DELEGATION: &str = "{ call = 'ask_clerk', arguments = { task = 'Check invoice NUMBER.' } }";

/// Times one run that gives so many tasks to delegates, and a workflow of so many steps.
pub async fn many_steps(programs: &Programs, steps: usize) -> Result<Vec<Row>> {
    let folder = tempfile::tempdir()?;
    let script_path = folder.path().join("script.toml");
    fs::write(&script_path, script(steps))?;

    let team_file = format!(
        "model = 'script:{}'\n\
         max_turns = 1000\n\
         agents.front.delegates = ['clerk']\n\
         agents.clerk.instructions = 'Check the invoice.'\n",
        script_path.display()
    );
    let deployment = Deployment::start(programs, &team_file)?;

    Ok(vec![
        deployment.time_run("for delegates", None).await?,
        time_workflow(&deployment, steps).await?,
    ])
}

/// Returns a script in which the root asks for all the tasks in one reply, and then answers.
fn script(tasks: usize) -> String {
    let calls: Vec<String> = (0..tasks)
        .map(|number| DELEGATION.replace("NUMBER", &number.to_string()))
        .collect();
    format!(
        "reply = [\n\
           {{ agent = 'clerk', say = 'It is paid.' }},\n\
           {{ after = 'ask_clerk', failed = false, say = {:?} }},\n\
           {{ calls = [{}] }},\n\
         ]",
        WORK.answer,
        calls.join(", ")
    )
}

async fn time_workflow(deployment: &Deployment, steps: usize) -> Result<Row> {
    let clerk = Role::<String, String>::new(Agent::new("clerk"));
    let tasks = vec!["Check the invoice.".to_owned(); steps];
    let library = async || {
        let workflow = deployment.team.workflow(&deployment.store, &new_id());
        workflow.fan_out("check", &clerk, &tasks, 1).await?;
        Ok(())
    };
    let python = format!(
        "await team.workflow(store, new_id()).fan_out('check', 'clerk', {tasks:?}, limit=1)"
    );

    Ok(Row {
        name: "in a workflow, one after another",
        library: time(library).await?,
        python: deployment.time_python(&python)?,
        ..Row::default()
    })
}
