//! Agents as typed steps of an ordinary async function.
//!
//! Each step is a keyed message to a thread of its own, so the store remembers what has finished.

use std::any::TypeId;
use std::marker::PhantomData;

use futures_util::{StreamExt, stream};
use handover_core::{Code, Context, Error, Json, Outcome, Output, Status};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use crate::run::Thread;
use crate::store::Store;
use crate::team::{Agent, Team};

/// The idempotency key of a step's message. Its thread has only that one message.
const STEP_KEY: &str = "step";

/// A `Role` is an agent that takes an `I` and gives an `O`.
///
/// The agent is sent its input as JSON, and answers under the schema of `O`. A `String` on either
/// side is plain text.
///
/// ```
/// # use handover::{Error, Role, Workflow};
/// # #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
/// # struct Facts { points: Vec<String> }
/// async fn compare(
///     flow: &Workflow,
///     research: &Role<String, Facts>,
///     join: &Role<Vec<Facts>, String>,
/// ) -> Result<String, Error> {
///     let topics = ["Rust".into(), "Go".into()];
///     let facts = flow.fan_out("research", research, &topics, 2).await?;
///     flow.step("join", join, &facts).await
/// }
/// ```
///
/// Steps whose types do not match cannot be joined:
///
/// ```compile_fail,E0308
/// # use handover::{Error, Role, Workflow};
/// # #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
/// # struct Facts { points: Vec<String> }
/// async fn compare(
///     flow: &Workflow,
///     research: &Role<String, Facts>,
///     join: &Role<Vec<u32>, String>,
/// ) -> Result<String, Error> {
///     let topics = ["Rust".into(), "Go".into()];
///     let facts = flow.fan_out("research", research, &topics, 2).await?;
///     flow.step("join", join, &facts).await
/// }
/// ```
pub struct Role<I, O> {
    agent: Agent,
    takes_text: bool,
    types: PhantomData<fn(I) -> O>,
}

impl<I: Serialize + 'static, O: JsonSchema + DeserializeOwned + 'static> Role<I, O> {
    /// Gives an agent these types.
    pub fn new(mut agent: Agent) -> Self {
        if !is_string::<O>() {
            agent = agent.output::<O>();
        }
        Self {
            agent,
            takes_text: is_string::<I>(),
            types: PhantomData,
        }
    }

    /// Returns the agent, for you to add to the team.
    pub fn agent(&self) -> Agent {
        self.agent.clone()
    }
}

fn is_string<T: 'static>() -> bool {
    TypeId::of::<T>() == TypeId::of::<String>()
}

/// A `Workflow` is one piece of work in named steps.
///
/// Run the same function again under the same id, after a crash or an approval, and the steps that
/// have finished give their stored answers.
#[derive(Clone)]
pub struct Workflow {
    team: Team,
    store: Store,
    id: String,
    context: Option<Context>,
    cancel: Option<CancellationToken>,
}

impl Team {
    /// Returns a workflow in a store. Under the same id, it skips the steps that have finished.
    pub fn workflow(&self, store: &Store, id: &str) -> Workflow {
        Workflow {
            team: self.clone(),
            store: store.clone(),
            id: id.into(),
            context: None,
            cancel: None,
        }
    }
}

impl Workflow {
    /// Sets the [`Context`] of the steps. It counts as part of their input.
    pub fn context(mut self, context: &impl Serialize) -> Result<Self, Error> {
        self.context = Some(Context::new(context)?);
        Ok(self)
    }

    /// Stops the steps that are at work when the token is cancelled, as
    /// [`Run::cancel_on`](crate::Run::cancel_on) does. No further step begins.
    #[must_use]
    pub fn cancel_on(mut self, token: CancellationToken) -> Self {
        self.cancel = Some(token);
        self
    }

    /// Returns the thread of a step, `<workflow>/<step>`, such as to approve its calls.
    pub fn thread(&self, step: &str) -> Thread {
        self.team
            .thread(&self.store, &format!("{}/{step}", self.id))
    }

    /// Has a role's agent answer by itself, or returns the answer that it gave before.
    ///
    /// An input must encode alike each time, so use a `BTreeSet` and not a `HashSet`. To run steps
    /// side by side, use `join!`. With `try_join!` the first error would drop the other steps
    /// midway, which is like a crash.
    ///
    /// # Errors
    ///
    /// A step that stops without an answer, as when it waits for approval, gives
    /// [`Code::Unfinished`] with its [outcome](Error::outcome). A step whose input or agent has
    /// changed gives [`Code::KeyReused`].
    pub async fn step<I: Serialize, O: DeserializeOwned>(
        &self,
        name: &str,
        role: &Role<I, O>,
        input: &I,
    ) -> Result<O, Error> {
        let answer = self.run_step(name, role, input).await;
        answer.map_err(|error| error.within(format!("the step `{name}` of `{}`", self.id)))
    }

    /// Runs one step for each input, with at most `limit` at work at once.
    ///
    /// The steps are named `<name>.0`, `<name>.1` and so on. All of them are seen through even if
    /// one fails. The answers are in the order of the inputs.
    pub async fn fan_out<I: Serialize, O: DeserializeOwned>(
        &self,
        name: &str,
        role: &Role<I, O>,
        inputs: &[I],
        limit: usize,
    ) -> Result<Vec<O>, Error> {
        let run_numbered_step = |index: usize| async move {
            let answer = self
                .step(&format!("{name}.{index}"), role, &inputs[index])
                .await;
            (index, answer)
        };

        // Taking the answers as they come keeps one slow step from holding up those behind it.
        let mut answers: Vec<_> = stream::iter(0..inputs.len())
            .map(run_numbered_step)
            .buffer_unordered(limit.max(1))
            .collect()
            .await;
        answers.sort_unstable_by_key(|(index, _)| *index);
        answers.into_iter().map(|(_, answer)| answer).collect()
    }

    async fn run_step<I: Serialize, O: DeserializeOwned>(
        &self,
        name: &str,
        role: &Role<I, O>,
        input: &I,
    ) -> Result<O, Error> {
        if name.contains('/') {
            return Err(Error::new(
                Code::InvalidInput,
                "its name holds a `/`, so another workflow's step could have the same thread",
                "rename it",
            ));
        }

        let input = encode_input(input)?;
        let message = if role.takes_text {
            input.to_text().into_owned()
        } else {
            input.to_string()
        };
        let mut run = self
            .thread(name)
            .send(message)
            .alone(&role.agent.spec.id)
            .key(STEP_KEY);
        run.new_run().context = self.context.clone();
        run.new_run().must_match_exactly = true;
        if let Some(token) = &self.cancel {
            if token.is_cancelled() {
                let hint = "run the workflow again";
                return Err(Error::new(Code::Unfinished, "it was not begun", hint));
            }
            run = run.cancel_on(token.clone());
        }

        match run.await {
            Ok(outcome) => read_answer(outcome),
            Err(error) if error.code() == Code::KeyReused => Err(Error::new(
                Code::KeyReused,
                "it has run before with another input, context or agent",
                "use a new id for the workflow, or delete the step's thread to have it done again",
            )),
            Err(error) => Err(error),
        }
    }
}

/// Encodes an input with its keys sorted, since a `HashMap` has another order in each process.
fn encode_input(input: &impl Serialize) -> Result<Json, Error> {
    let mut value = serde_json::to_value(input).map_err(|error| {
        let message = format!("its input is not JSON: {error}");
        Error::new(Code::InvalidInput, message, "use another type").with_source(error)
    })?;
    value.sort_all_objects();
    Ok(value.into())
}

fn read_answer<O: DeserializeOwned>(mut outcome: Outcome) -> Result<O, Error> {
    if outcome.status != Status::Completed {
        let hint = match outcome.status {
            Status::Suspended => {
                "approve or deny its calls on its thread, then run the workflow again"
            }
            _ => "mend the cause, delete its thread, and run the workflow again",
        };
        let error = Error::new(Code::Unfinished, format!("it is {}", outcome.status), hint);
        return Err(error.with_outcome(outcome));
    }

    // A role that gives a `String` answers in plain text.
    if let Some(Output::Text(text)) = &outcome.output {
        outcome.output = Some(Output::Json(Json::string(text)));
    }
    outcome.parse()
}
