//! One model call: what the model is asked, and what is made of its reply.

use crate::error::{Code, Error};
use crate::log::{Entry, Rejection, ReplyFault, ToolChoice};
use crate::machine::delegation::DelegateRequest;
use crate::machine::{Awaiting, Effect, Machine, ModelCall, Progress};
use crate::outcome::Status;
use crate::reply::{Finish, ModelError, Reply};
use crate::team::{AgentKind, Instructions, Member, Schema};
use crate::text::Text;
use crate::thread::Position;
use crate::trim::cut_for_tokens;

/// The most calls in one reply.
const MAX_CALLS: usize = 128;

impl<'t> Machine<'t> {
    // The request.

    /// Calls the acting agent's model, if the run has a turn left.
    pub(super) fn call_model(&mut self) -> Progress {
        let agent = self.acting()?;
        if self.turns_left(agent) == 0 {
            return self.finish_run(Status::TurnLimit, None);
        }
        if self.role.needs_turn_from_parent(self.run().steps.len()) {
            return self.ask_parent(DelegateRequest::Turn);
        }

        let call = self.model_call(agent)?;
        self.record(Entry::ModelRequested {
            model: agent.spec.model.clone(),
            silent: call.stream_through.is_none(),
        })?;
        self.perform(Effect::CallModel(call), Awaiting::Reply)
    }

    /// Returns the turns that the run's own limit leaves: the caller's, the agent's or the team's.
    pub(super) fn turns_left(&self, agent: &Member) -> usize {
        // The team's limit reaches a delegate through its parent.
        let team_limit = if self.role.is_delegate() {
            usize::MAX
        } else {
            self.team.settings().max_turns
        };
        let run = self.run();
        let limit = run.options().max_turns.or(agent.spec.max_turns);
        limit.unwrap_or(team_limit).saturating_sub(run.turns())
    }

    fn model_call(&mut self, agent: &'t Member) -> Result<ModelCall, Error> {
        let tools = self.offered_tools(agent)?;
        let output = self.output_schema()?;
        let instructions = self.instructions(agent, output.as_ref())?;
        let mut call = ModelCall {
            agent: agent.index,
            run: self.run().id.clone(),
            instructions,
            tools,
            tool_choice: self.tool_choice(),
            output: None,
            stream_through: None,
        };

        // An agent that must route gives no answer, so it needs no schema and shows no text.
        if self.must_route(agent) {
            return Ok(call);
        }
        match output {
            // Output that does not match is sent back, so none of it is shown as it arrives.
            Some(schema) => call.output = Some(schema),
            None => call.stream_through = Some(self.output_guardrails(agent)),
        }
        Ok(call)
    }

    fn instructions(&mut self, agent: &Member, output: Option<&Schema>) -> Result<Text, Error> {
        const OUTPUT_RULE: &str =
            "When you give your final answer, write only JSON that matches this JSON Schema:";

        if let Some(cached) = &self.agent_cache.instructions {
            return Ok(cached.clone());
        }

        let mut text = match &agent.spec.instructions {
            Instructions::Fixed(text) => text.clone(),
            Instructions::Computed(compute) => compute(self.thread().context())
                .map(Text::from)
                .map_err(|error| error.within(format!("the instructions of `{}`", agent.id())))?,
        };
        if let Some(schema) = output {
            let with_schema = format!("{text}\n\n{OUTPUT_RULE}\n{}", schema.json());
            text = with_schema.trim_start().into();
        }
        self.agent_cache.instructions = Some(text.clone());
        Ok(text)
    }

    /// Returns the caller's tool choice, until a reply has come that was not sent back for ignoring it.
    fn tool_choice(&self) -> ToolChoice {
        let run = self.run();
        if run.steps.len() == run.corrections.count(ReplyFault::NoCall) {
            return run.options().tool_choice.clone();
        }
        ToolChoice::Auto
    }

    /// Returns whether the agent may not answer in this run, but has to transfer.
    pub(super) fn must_route(&self, agent: &Member) -> bool {
        let run = self.run();
        let is_excused = run.route.has_refusal || run.options().alone;
        matches!(agent.kind, AgentKind::Routing { .. }) && !is_excused
    }

    // The reply.

    pub(super) fn on_reply(&mut self, mut reply: Reply) -> Progress {
        if let Err(error) = check_is_usable(&reply) {
            if reply.finish.is_ok() {
                reply.finish = Finish::Error;
            }
            self.record_broken_reply(reply)?;
            return Err(error);
        }

        // Providers do not agree on the finish reason of a reply with calls, so the calls decide.
        reply.finish = if reply.message.calls.is_empty() {
            Finish::Stop
        } else {
            Finish::ToolCalls
        };
        reply
            .message
            .make_call_ids_distinct(self.thread().transcript.len());
        if self.must_route(self.acting()?) && !reply.message.text.is_blank() {
            reply.message.replace_text(Text::default());
        }
        self.check_output(reply)
    }

    /// Logs a reply that cannot be used, so that it counts as a step. Its calls never run.
    fn record_broken_reply(&mut self, mut reply: Reply) -> Result<(), Error> {
        let agent = self.acting()?;

        // No guardrail can judge a fragment: half a card number passes every check.
        let is_guarded = !self.output_guardrails(agent).is_empty();
        if is_guarded || self.must_route(agent) {
            reply.message.text = Text::default();
        }
        reply.message.calls.retain(|call| call.malformed.is_none());
        reply.message.calls.truncate(MAX_CALLS);
        reply.message.reasoning = None;
        self.record(Entry::ModelReplied(reply.into()))
    }

    pub(super) fn on_model_error(&mut self, failure: ModelError) -> Progress {
        if let Some(mut partial) = failure.partial {
            partial.finish = Finish::Error;
            self.record_broken_reply(*partial)?;
        } else if let Some(why) = failure.rejection {
            if why == Rejection::TooLong
                && let Some(before) = self.trim_point()
            {
                return self.record_and_continue(Entry::Trimmed { before });
            }
            self.record(Entry::Rejected { why })?;
        }
        Err(failure.error)
    }

    /// Returns where to cut the view so that about half of the earlier runs' tokens go.
    ///
    /// It returns `None` if the view holds only the current run.
    fn trim_point(&self) -> Option<Position> {
        let run = self.run();
        let question_position = run.request.question_position;

        let mut earlier = self.thread().transcript.view(run.agent());
        earlier.retain(|item| item.position < question_position);
        if earlier.is_empty() {
            return None;
        }

        let messages = earlier.iter().map(|item| item.message.as_ref());
        let tokens: usize = messages
            .clone()
            .map(|message| message.estimated_tokens())
            .sum();
        match cut_for_tokens(messages, tokens / 2) {
            Some(index) => Some(earlier[index].position),
            None => Some(question_position),
        }
    }
}

/// Refuses a reply that is not whole, or that makes too many calls.
fn check_is_usable(reply: &Reply) -> Result<(), Error> {
    let model = &reply.message.model;
    match reply.finish {
        Finish::Stop | Finish::ToolCalls if reply.message.calls.len() <= MAX_CALLS => Ok(()),
        Finish::Stop | Finish::ToolCalls => Err(Error::new(
            Code::Provider,
            format!("`{model}` made more than the limit of {MAX_CALLS} calls in one reply"),
            "resume the run, or use another model",
        )),
        Finish::Length => Err(Error::new(
            Code::Length,
            format!("the reply of `{model}` was cut off at its token limit"),
            "raise `max_tokens` or ask for less, then resume",
        )),
        Finish::Refusal => Err(Error::new(
            Code::Refusal,
            format!("`{model}` refused to answer"),
            "rephrase the message, or use another model",
        )),
        Finish::Error => {
            let message = format!("the reply of `{model}` broke off");
            Err(Error::new(Code::Provider, message, "resume the run").with_retryable(true))
        }
    }
}
