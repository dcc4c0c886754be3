//! The options of a run that answers a message, and of one that decides pending calls.

use handover_core::{
    Attachment, Code, Command, Context, Decision, Effects, Error, Json, Message, Name, NewRun,
    Schema, Text, ToolChoice, WhenBusy,
};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::plumbing::schema;
use crate::run::Run;

/// Marks a [`Run`] that answers a new message.
pub enum Sending {}

/// Marks a [`Run`] that decides pending calls.
pub enum Deciding {}

impl Run<Sending> {
    pub(super) fn new_run(&mut self) -> &mut NewRun {
        match &mut self.job.command {
            Command::Send(new) => new,
            _ => unreachable!("a `Run<Sending>` is only made for a message"),
        }
    }

    /// Sets the [`Context`] of this run and of later ones.
    ///
    /// It replaces the context that an earlier caller gave. What tools have set stays, and wins.
    pub fn context(mut self, context: &impl Serialize) -> Self {
        match Context::new(context) {
            Ok(context) => self.new_run().context = Some(context),
            Err(error) => self.refusal = Some(error),
        }
        self
    }

    /// Sets keys that win over all others of the context, for this run and for later ones.
    ///
    /// No tool and no later [`context`](Self::context) can change them, so use this for what you know
    /// for certain, such as who has signed in. They replace any earlier overrides.
    pub fn context_overrides(mut self, keys: &impl Serialize) -> Self {
        match Context::new(keys) {
            Ok(keys) => self.new_run().context_overrides = Some(keys),
            Err(error) => self.refusal = Some(error),
        }
        self
    }

    /// Says whose message this is. A thread that has no user yet then belongs to that one.
    ///
    /// A message for the thread of another user is refused. If the thread's id comes from the user,
    /// use [`Thread::for_user`](crate::Thread::for_user) instead.
    pub fn user(mut self, user: &str) -> Self {
        self.new_run().user = Some(user.into());
        self
    }

    /// Adds an image or a file to the message.
    pub fn attach(mut self, attachment: Attachment) -> Self {
        self.new_run().message.attachments.push(attachment);
        self
    }

    /// Gives the message an idempotency key, which makes it safe to send again.
    ///
    /// Sent again with the same key, the message gets the first run's outcome, or finishes that run.
    /// The key covers the context too, except that a resend may mend the context of a failed run.
    pub fn key(mut self, key: &str) -> Self {
        self.new_run().key = Some(key.into());
        self
    }

    /// Puts earlier messages before this one. Guardrails do not check them.
    pub fn history(mut self, messages: impl IntoIterator<Item = Message>) -> Self {
        self.new_run().history.extend(messages);
        self
    }

    /// Puts earlier messages from a client that you do not trust before this one.
    ///
    /// They count only if the thread is new. Only what users and assistants said is kept, as the
    /// input and output guardrails leave it.
    pub fn client_history(mut self, messages: impl IntoIterator<Item = Message>) -> Self {
        self.new_run().client_history.extend(messages);
        self
    }

    /// Sets what the message does if the thread is not free, in place of the
    /// [team's choice](crate::TeamBuilder::when_busy).
    pub fn when_busy(mut self, policy: WhenBusy) -> Self {
        self.new_run().when_busy = policy;
        self
    }

    /// Has the message take the place of an earlier run's, as when a user edits or regenerates it.
    ///
    /// That run and all later ones leave every view, and the calls that are pending are denied. What
    /// those runs did is not done again: an equal call gets the earlier result.
    pub fn replacing(mut self, run: &str) -> Self {
        self.new_run().replaces = Some(run.into());
        self
    }

    /// Keeps the run from repeating what an earlier version of its message did on another thread.
    ///
    /// [`Snapshot::effects_of`](crate::store::Snapshot::effects_of) gives those effects. An
    /// equal call gets the earlier result, or needs approval if there is none yet.
    pub fn after_effects(mut self, effects: Effects) -> Self {
        self.new_run().effects.merge(effects);
        self
    }

    /// Transfers to this agent first, with no model call. No handoff needs to lead to it.
    pub fn to(mut self, agent: &str) -> Self {
        self.new_run().to = Some(agent.into());
        self
    }

    /// Has this agent answer by itself, with no handoffs and under its own output schema.
    ///
    /// The thread's next message goes to the agent that had the thread before.
    pub fn alone(mut self, agent: &str) -> Self {
        self.new_run().options.alone = true;
        self.to(agent)
    }

    /// Has this run end with a `T`, whichever agent answers and whatever type the agents declare.
    ///
    /// Read the answer with [`Outcome::parse`](crate::Outcome::parse). The schema is stored with
    /// the run, so it still holds after an approval or a crash.
    ///
    /// ```
    /// # use handover::{Agent, Reply, Script, Team};
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Mood {
    ///     is_angry: bool,
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), handover::Error> {
    /// # let script = Script::new().agent("support", [Reply::say(r#"{"is_angry": true}"#)]);
    /// # let team = Team::builder(script).root(Agent::new("support")).build()?;
    /// let outcome = team.run("This is the third time!").output::<Mood>().await?;
    /// assert!(outcome.parse::<Mood>()?.is_angry);
    /// # Ok(())
    /// # }
    /// ```
    pub fn output<T: JsonSchema + DeserializeOwned>(mut self) -> Self {
        let (schema, _) = schema::of_type::<T>();
        self.set_output(schema);
        self
    }

    fn set_output(&mut self, schema: Schema) {
        let new = self.new_run();
        new.options.output_schema = Some(schema.json().clone());
        new.output = Some(schema);
    }

    /// Does what [`output`](Self::output) does, with a JSON Schema in place of a type.
    pub fn output_schema(mut self, schema: &Value) -> Self {
        match schema::compile(schema) {
            Ok(schema) => self.set_output(schema),
            Err(why) => {
                self.refusal = Some(Error::new(
                    Code::InvalidInput,
                    format!("the schema of the run's output {why}"),
                    "write a JSON Schema that refers to no other file",
                ));
            }
        }
        self
    }

    /// Sets all the options that a log records, to run a stored message again.
    #[cfg(feature = "team-file")]
    pub(crate) fn options(mut self, options: handover_core::RunOptions) -> Self {
        self.new_run().options = options;
        self
    }

    /// Forces or forbids a tool call in the first turn.
    pub fn tool_choice(mut self, choice: ToolChoice) -> Self {
        self.new_run().options.tool_choice = choice;
        self
    }

    /// Sets the most model calls in this run, whatever the team and its agents say.
    pub fn max_turns(mut self, turns: usize) -> Self {
        self.new_run().options.max_turns = Some(turns);
        self
    }

    /// Sets the most transfers in this run, whatever the team and its agents say.
    pub fn max_handoffs(mut self, handoffs: usize) -> Self {
        self.new_run().options.max_handoffs = Some(handoffs);
        self
    }
}

impl Run<Deciding> {
    fn decision(&mut self) -> &mut Decision {
        match &mut self.job.command {
            Command::Decide { decision, .. } => decision,
            _ => unreachable!("a `Run<Deciding>` is only made for a decision"),
        }
    }

    /// Decides the call with this id, and not all that are pending. Repeat it for more calls.
    pub fn call(mut self, id: &str) -> Self {
        if let Command::Decide { calls, .. } = &mut self.job.command {
            calls.push(id.into());
        }
        self
    }

    /// Has the approved call run with these arguments, in place of all that the model wrote.
    ///
    /// They must pass the tool's schema and guardrails, or else the approval is refused and the call
    /// stays pending. If several calls are pending, name the [one](Self::call) that is meant.
    pub fn arguments(mut self, arguments: &impl Serialize) -> Self {
        // Raw JSON inside the value is copied without being checked.
        match Json::of(arguments).and_then(|json| Json::parse(json.as_str())) {
            Ok(arguments) => self.decision().arguments = Some(arguments),
            Err(error) => {
                self.refusal = Some(Error::new(
                    Code::InvalidInput,
                    format!("the arguments are not valid JSON: {error}"),
                    "give an object with all of the call's arguments",
                ));
            }
        }
        self
    }

    /// Records who decided.
    pub fn by(mut self, who: impl Into<Name>) -> Self {
        self.decision().by = Some(who.into());
        self
    }

    /// Records why. The model reads the reason for a denial.
    pub fn reason(mut self, reason: impl Into<Text>) -> Self {
        self.decision().reason = Some(reason.into());
        self
    }
}
