//! One model call: what the model is asked, and what is made of its reply.

use crate::error::{Code, Error};
use crate::log::{Entry, Offer, ReplyFault, ToolChoice};
use crate::machine::attempts::Attempts;
use crate::machine::delegation::DelegateRequest;
use crate::machine::{Awaiting, Effect, FailedModel, Machine, ModelCall, ModelEnd, Progress};
use crate::message::MAX_CALLS;
use crate::outcome::Status;
use crate::reply::{Finish, Reply};
use crate::team::{AgentKind, Instructions, Member, Schema};
use crate::text::Text;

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

        let attempts = self.first_attempt(agent);
        self.request(attempts)
    }

    /// Sends the request of the attempt that is due.
    pub(super) fn request(&mut self, attempts: Attempts) -> Progress {
        let agent = self.acting()?;
        let mut call = self.model_call(agent, &attempts)?;
        self.break_any_loop(agent, &mut call);
        let model = attempts.first_model(agent);

        if let Some(trim) = attempts.trial() {
            self.record(Entry::TrimTried {
                model: model.clone(),
                trim: trim.clone(),
                once: attempts.is_probe(),
            })?;
        }
        self.record(Entry::ModelRequested {
            model: model.clone(),
            silent: call.stream_through.is_none(),
            looping: call.withheld.is_some(),
            offer: self.offer(&call),
        })?;
        self.perform(Effect::CallModel(call), Awaiting::Reply(attempts))
    }

    fn offer(&self, call: &ModelCall) -> Option<Box<Offer>> {
        Some(Box::new(Offer {
            instructions: self.agent_cache.instructions_digest.clone()?,
            tools: call.tools.iter().map(|tool| tool.name.clone()).collect(),
        }))
    }

    /// Returns the turns that are left under the caller's limit, or else under the agent's, the
    /// root's or the team's.
    pub(super) fn turns_left(&self, agent: &Member) -> usize {
        // The team's limit reaches a delegate through its parent.
        let team_limit = if self.role.is_delegate() {
            usize::MAX
        } else {
            self.team.settings().max_turns
        };
        let run = self.run();
        let limit = run
            .options()
            .max_turns
            .or(agent.spec.max_turns)
            .or(self.root().spec.max_turns);
        limit
            .unwrap_or(team_limit)
            .saturating_sub(run.turns_since_message())
    }

    fn model_call(&mut self, agent: &'t Member, attempts: &Attempts) -> Result<ModelCall, Error> {
        let tools = self.offered_tools(agent)?;
        let output = self.output_schema()?;
        let instructions = self.instructions(agent, output.as_ref())?;
        let mut call = ModelCall {
            agent: agent.index,
            models: attempts.models(),
            run: self.run().id.clone(),
            instructions,
            tools,
            withheld: None,
            // The request that a probe follows has had its retries.
            may_retry: !attempts.is_probe(),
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
        if self.records_offers {
            self.agent_cache.instructions_digest = Some(Offer::digest(&text));
        }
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

    pub(super) fn on_model_end(
        &mut self,
        attempts: Attempts,
        end: ModelEnd,
        shown: Text,
        failed: &[FailedModel],
    ) -> Progress {
        self.record_fallbacks(&attempts, failed)?;

        // What the user has seen is all that is known of a reply that never ended.
        let mut seen = Reply::say(shown.clone());
        seen.message.model = attempts.first_model(self.acting()?).clone();

        match end {
            ModelEnd::Replied(reply) => self.on_reply(reply, shown),
            ModelEnd::Superseded(draft) => self.set_draft_aside(draft, seen),
            ModelEnd::Cancelled if shown.is_empty() => self.cancel_run(),
            ModelEnd::Cancelled => self.cancel_reply(seen, shown),
            ModelEnd::Failed(failure) => {
                let mut partial = match failure.partial {
                    Some(partial) => *partial,
                    None if shown.is_empty() => {
                        return self.try_again(attempts, failure, failed);
                    }
                    None => seen,
                };
                partial.finish = Finish::Error;
                self.record_broken_reply(partial, shown)?;
                Err(failure.error)
            }
        }
    }

    /// Cancels the run, and keeps as much of its reply as the user has seen.
    pub(super) fn cancel_reply(&mut self, mut reply: Reply, shown: Text) -> Progress {
        if shown.is_empty() {
            self.record_withheld_reply(reply)?;
        } else {
            reply.finish = Finish::Cancelled;
            reply.message.calls.clear();
            self.record_broken_reply(reply, shown)?;
        }
        self.cancel_run()
    }

    fn on_reply(&mut self, mut reply: Reply, shown: Text) -> Progress {
        self.agent_cache.doubtful_call = None;
        if reply.finish.is_ok() && reply.message.calls.len() <= MAX_CALLS {
            self.repair(&mut reply.message)?;
        }
        if let Err(error) = check_is_usable(&reply) {
            if reply.finish.is_ok() {
                reply.finish = Finish::Error;
            }
            self.record_broken_reply(reply, shown)?;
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
        self.check_output(reply, shown)
    }

    /// Logs a reply that cannot be used, so that it counts as a step. Its calls never run.
    fn record_broken_reply(&mut self, mut reply: Reply, shown: Text) -> Result<(), Error> {
        let agent = self.acting()?;

        // No guardrail can judge a fragment: half a card number passes every check. So only what
        // has already passed them on its way to the user is kept.
        let is_guarded = !self.output_guardrails(agent).is_empty();
        if is_guarded || self.must_route(agent) {
            reply.message.text = shown;
        } else if reply.message.text != shown {
            self.drop_unfinished_call(&mut reply.message)?;
        }
        reply.message.calls.retain(|call| call.malformed.is_none());
        reply.message.calls.truncate(MAX_CALLS);
        reply.message.reasoning = None;
        self.record(Entry::ModelReplied(reply.into()))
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
        Finish::Error | Finish::Cancelled => {
            let message = format!("the reply of `{model}` broke off");
            Err(Error::new(Code::Provider, message, "resume the run").with_retryable(true))
        }
    }
}
