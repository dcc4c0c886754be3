//! A team, and what Python can ask of one.

use std::future;

use handover::{Agent, CancellationToken, Error, Json, Record, Role, Workflow};
use handover_cli::Serving;
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use crate::blueprint::Blueprint;
use crate::bridge::{Answer, Caller, Work, raise};
use crate::json;
use crate::runs::{Listening, NewMessage};
use crate::store::Store;
use crate::testing::{Messages, Tests};
use crate::thread::Thread;

/// A team that has been built.
#[pyclass(frozen, module = "handover._native")]
pub struct Team {
    team: handover::Team,
    warnings: Vec<Error>,
}

#[pymethods]
impl Team {
    #[new]
    fn new(py: Python<'_>, blueprint: Blueprint) -> PyResult<Self> {
        let file = py.detach(|| blueprint.build()).map_err(raise)?;
        Ok(Self {
            team: file.team,
            warnings: file.warnings,
        })
    }

    fn name(&self) -> &str {
        self.team.name()
    }

    fn agents(&self) -> Vec<&str> {
        self.team.agents()
    }

    fn mermaid(&self) -> String {
        self.team.mermaid()
    }

    fn warnings(&self) -> String {
        json::write(&self.warnings)
    }

    fn routers(&self) -> String {
        json::write(&self.team.routers())
    }

    fn thread(&self, store: Store, id: String) -> Thread {
        Thread::stored(self.team.clone(), store, id)
    }

    fn carry(&self, log: &str) -> PyResult<Thread> {
        let log: Vec<Record> = json::read("the log", log).map_err(raise)?;
        let thread = self.team.carry(&log).map_err(raise)?;
        Ok(Thread::carried(thread))
    }

    /// Starts on a message that is stored nowhere.
    fn run(&self, caller: Caller, request: String) -> Work {
        let team = self.team.clone();
        caller.clone().start(async move |cancel| {
            let (message, listening): (NewMessage, Listening) =
                json::read("the options", &request)?;
            let run = message.into_run(|message| team.run(message))?;
            listening.perform(run, caller, cancel).await
        })
    }

    /// Starts on a [`Request`].
    fn perform(&self, caller: Caller, request: String) -> Work {
        let team = self.team.clone();
        caller.start(async move |cancel| {
            let request: Request = json::read("the request", &request)?;
            request.perform(&team, cancel).await
        })
    }

    /// Starts on a [`StoreRequest`].
    fn perform_on(&self, store: Store, caller: Caller, request: String) -> Work {
        let team = self.team.clone();
        caller.start(async move |cancel| {
            let request: StoreRequest = json::read("the request", &request)?;
            request.perform(&team, store.open().await?, cancel).await
        })
    }

    /// Serves the team until the work is cancelled. Its one event is the server's URL.
    fn serve(&self, store: Option<Store>, caller: Caller, flags: Vec<String>) -> Work {
        let team = self.team.clone();
        caller.clone().start(async move |cancel| {
            let store = match store {
                Some(store) => Some(store.open().await?.clone()),
                None => None,
            };

            let _hosting = caller.host();
            let serving = Serving::with_flags(team, store, &flags).await?;
            serving.announce();
            caller.emit(&format!("http://{}", serving.address()));

            cancel.cancelled().await;
            serving.stop(future::pending()).await;
            Ok(Answer::json(&()))
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Prepare,
    Shutdown,
    CheckLive,
    Test(Tests),
}

impl Request {
    async fn perform(
        self,
        team: &handover::Team,
        cancel: CancellationToken,
    ) -> Result<Answer, Error> {
        match self {
            Self::Prepare => Ok(Answer::json(&team.prepare().await)),
            Self::Shutdown => Ok(Answer::json(&team.shutdown().await)),
            Self::CheckLive => Ok(Answer::json(&team.check_live().await)),
            Self::Test(tests) => Box::pin(tests.perform(team, cancel)).await,
        }
    }
}

/// What a team does with a whole store.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoreRequest {
    Learn,
    ExpireThreads,
    SendNotices,
    Replay(Messages),
    Steps(Steps),
}

impl StoreRequest {
    async fn perform(
        self,
        team: &handover::Team,
        store: &handover::Store,
        cancel: CancellationToken,
    ) -> Result<Answer, Error> {
        match self {
            Self::Learn => Ok(Answer::json(&team.learn(store).await?)),
            Self::ExpireThreads => Ok(Answer::json(&team.expire_threads(store).await?)),
            Self::SendNotices => Ok(Answer::json(&team.send_notices(store).await?)),
            Self::Replay(messages) => Box::pin(messages.perform(team, store, cancel)).await,
            Self::Steps(steps) => {
                let mut workflow = team.workflow(store, &steps.workflow).cancel_on(cancel);
                if let Some(context) = &steps.context {
                    workflow = workflow.context(context)?;
                }
                steps.perform(&workflow).await
            }
        }
    }
}

/// One step of a workflow, or one for each of several inputs.
#[derive(Deserialize)]
struct Steps {
    workflow: String,
    context: Option<Json>,
    name: String,
    agent: String,
    inputs: Vec<Value>,
    /// How many steps work at once. There is no limit for a single step, which has no number.
    limit: Option<usize>,
}

impl Steps {
    async fn perform(&self, workflow: &Workflow) -> Result<Answer, Error> {
        let role: Role<String, Value> = Role::new(Agent::new(&self.agent));
        let inputs: Vec<String> = self.inputs.iter().map(as_message).collect();

        let answers = match (self.limit, inputs.as_slice()) {
            (None, [input]) => vec![workflow.step(&self.name, &role, input).await?],
            (limit, inputs) => {
                let limit = limit.unwrap_or(inputs.len());
                workflow.fan_out(&self.name, &role, inputs, limit).await?
            }
        };
        Ok(Answer::json(&answers))
    }
}

/// Returns a step's message. Its keys are sorted, so that an equal input gives an equal message.
fn as_message(input: &Value) -> String {
    let mut input = input.clone();
    input.sort_all_objects();
    Json::from(input).to_text().into_owned()
}
