//! Agents as typed steps of an ordinary async function. Each step is a keyed send to a thread of its own, and that is
//! all there is to it: the store remembers what has finished.

use std::any::TypeId;
use std::marker::PhantomData;

use futures_util::{StreamExt, stream};
use handover_core::{Code, Context, Error, Json, Outcome, Output, Status};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Agent, Store, Team, Thread};

/// An agent that takes an `I` and gives an `O`. It is sent its input as JSON, and answers under the schema of `O`; a
/// `String` on either side is plain text.
///
/// ```
/// # use handover::{Agent, Error, Role, Workflow};
/// # #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
/// # struct Facts { points: Vec<String> }
/// async fn write(flow: &Workflow, research: &Role<String, Facts>, join: &Role<Vec<Facts>, String>) -> Result<String, Error> {
///     let facts = flow.fan_out("research", research, &["Rust".into(), "Go".into()], 2).await?;
///     flow.step("join", join, &facts).await
/// }
/// ```
///
/// Steps whose types do not match cannot be joined:
///
/// ```compile_fail,E0308
/// # use handover::{Agent, Error, Role, Workflow};
/// # #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
/// # struct Facts { points: Vec<String> }
/// async fn write(flow: &Workflow, research: &Role<String, Facts>, join: &Role<Vec<u32>, String>) -> Result<String, Error> {
///     let facts = flow.fan_out("research", research, &["Rust".into(), "Go".into()], 2).await?;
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
    pub fn new(agent: Agent) -> Self {
        let agent = if TypeId::of::<O>() == TypeId::of::<String>() {
            agent
        } else {
            agent.output::<O>()
        };
        Self {
            agent,
            takes_text: TypeId::of::<I>() == TypeId::of::<String>(),
            types: PhantomData,
        }
    }

    /// The agent, to add to the team.
    pub fn agent(&self) -> Agent {
        self.agent.clone()
    }
}

/// One piece of work in named steps. Run the same function again under the same id, after a crash or an approval, and
/// the steps that have finished give their stored answers.
#[derive(Clone)]
pub struct Workflow {
    team: Team,
    store: Store,
    id: String,
    context: Option<Context>,
}

impl Workflow {
    pub(crate) fn new(team: Team, store: Store, id: &str) -> Self {
        Self {
            team,
            store,
            id: id.into(),
            context: None,
        }
    }

    /// Sets the [`Context`] of its steps. It counts as part of their input.
    pub fn context(self, context: &impl Serialize) -> Result<Self, Error> {
        Ok(Self {
            context: Some(Context::new(context)?),
            ..self
        })
    }

    /// The thread of a step, `<workflow>/<step>`, such as to approve its calls.
    pub fn thread(&self, step: &str) -> Thread {
        self.team
            .thread(&self.store, &format!("{}/{step}", self.id))
    }

    /// Has a role's agent answer by itself, or gives the answer that it gave before.
    ///
    /// A step that stops without an answer, as when it waits for approval, is an error with [`Code::Unfinished`] and
    /// the [outcome](Error::outcome). One whose input or agent has changed is an error with [`Code::KeyReused`], so an
    /// input must encode alike each time: use a `BTreeSet`, not a `HashSet`.
    ///
    /// To run steps side by side use `join!`. With `try_join!` the first error would drop the others midway, which is
    /// like a crash.
    pub async fn step<I: Serialize, O: DeserializeOwned>(
        &self,
        name: &str,
        role: &Role<I, O>,
        input: &I,
    ) -> Result<O, Error> {
        let answer = self.answer(name, role, input).await;
        answer.map_err(|error| error.within(format_args!("the step `{name}` of `{}`", self.id)))
    }

    /// One step for each input, named `<name>.0` and on, with at most `limit` at work at once. All are seen through
    /// even if one fails. The answers are in the order of the inputs.
    pub async fn fan_out<I: Serialize, O: DeserializeOwned>(
        &self,
        name: &str,
        role: &Role<I, O>,
        inputs: &[I],
        limit: usize,
    ) -> Result<Vec<O>, Error> {
        let step = |index: usize| async move {
            (
                index,
                self.step(&format!("{name}.{index}"), role, &inputs[index])
                    .await,
            )
        };
        let mut answers: Vec<_> = stream::iter(0..inputs.len())
            .map(step)
            .buffer_unordered(limit.max(1))
            .collect()
            .await;
        answers.sort_unstable_by_key(|(index, _)| *index);
        answers.into_iter().map(|(_, answer)| answer).collect()
    }

    async fn answer<I: Serialize, O: DeserializeOwned>(
        &self,
        name: &str,
        role: &Role<I, O>,
        input: &I,
    ) -> Result<O, Error> {
        if name.contains('/') {
            let why = "its name holds a `/`, so another workflow's step could have the same thread";
            return Err(Error::new(Code::InvalidInput, why, "rename it"));
        }
        let input = encode(input)?;
        let message = if role.takes_text {
            input.to_text()
        } else {
            input.as_str().into()
        };
        let run = self
            .thread(name)
            .send(&*message)
            .alone(&role.agent.spec.id)
            .key("step");
        match run
            .with(|new| (new.is_exact, new.context) = (true, self.context.clone()))
            .await
        {
            Err(error) if error.code() == Code::KeyReused => {
                let hint = "use a new id for the workflow, or delete the step's thread to have it done again";
                Err(Error::new(
                    Code::KeyReused,
                    "it has run before with another input, context or agent",
                    hint,
                ))
            }
            outcome => read(outcome?),
        }
    }
}

/// With the keys of every object sorted, since a `HashMap` has another order in each process.
fn encode(input: &impl Serialize) -> Result<Json, Error> {
    let invalid = |error| {
        Error::new(
            Code::InvalidInput,
            format!("its input is not JSON: {error}"),
            "use another type",
        )
    };
    let mut value = serde_json::to_value(input).map_err(invalid)?;
    value.sort_all_objects();
    Ok(value.into())
}

fn read<O: DeserializeOwned>(mut outcome: Outcome) -> Result<O, Error> {
    if outcome.status != Status::Completed {
        let hint = match outcome.status {
            Status::Suspended => {
                "approve or deny its calls on its thread, then run the workflow again"
            }
            _ => "mend the cause, delete its thread, and run the workflow again",
        };
        return Err(
            Error::new(Code::Unfinished, format!("it is {}", outcome.status), hint)
                .with_outcome(outcome),
        );
    }
    if let Some(Output::Text(text)) = &outcome.output {
        outcome.output = Some(Output::Json(Json::string(text)));
    }
    outcome.parse()
}
