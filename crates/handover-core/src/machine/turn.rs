//! One model call: what is asked, and what is made of the reply.

use std::sync::Arc;

use super::{Awaiting, Effect, Machine, ModelCall, Progress};
use crate::team::Member;
use crate::text::listed;
use crate::{
    Code, Edge, Entry, Error, Finish, Instructions, Json, Lapse, Message, ModelError, Mover,
    Rejection, Reply, Schema, Status, Text, ToolCall, ToolChoice, ToolSpec, note,
};

/// The most calls in one reply.
const MAX_CALLS: usize = 128;

impl<'t> Machine<'t> {
    pub(super) fn ask_model(&mut self) -> Progress {
        let agent = self.acting()?;
        if !self.take_turn(agent) {
            return self.finish_run(Status::TurnLimit, None);
        }
        let run = self.run();
        let shown = self.output_schema().is_none() && !self.must_route(agent);
        let call = ModelCall {
            agent: agent.index,
            run: run.id.clone(),
            tools: self.offered_tools(agent)?,
            tool_choice: self.tool_choice().clone(),
            output: self
                .output_schema()
                .filter(|_| !self.must_route(agent))
                .cloned(),
            shown_through: shown.then(|| self.output_guardrails(agent)),
            instructions: self.instructions(agent)?,
        };
        self.record(Entry::ModelRequested {
            model: agent.spec.model.clone(),
            silent: !shown,
        })?;
        self.request(Awaiting::Reply, Effect::CallModel(call))
    }

    fn instructions(&mut self, agent: &Member) -> Result<Text, Error> {
        if let Some(known) = &self.stretch.instructions {
            return Ok(known.clone());
        }
        let mut text = match &agent.spec.instructions {
            Instructions::Fixed(text) => text.clone(),
            Instructions::Computed(compute) => compute(&self.thread.context)
                .map_err(|error| {
                    error.within(format_args!("the instructions of `{}`", agent.spec.id))
                })?
                .into(),
        };
        if let Some(schema) = self.output_schema() {
            let shape =
                "When you give your final answer, write only JSON that matches this JSON Schema:";
            text = format!("{text}\n\n{shape}\n{}", schema.json())
                .trim_start()
                .into();
        }
        Ok(self.stretch.instructions.insert(text).clone())
    }

    pub(super) fn ordinary_tools(&self, agent: &'t Member) -> impl Iterator<Item = &Arc<ToolSpec>> {
        let asks = agent.asks.iter().filter(|_| self.may_delegate());
        agent
            .spec
            .tools
            .iter()
            .chain(asks)
            .chain(self.stretch.remote_tools.iter().flatten())
    }

    /// A person can take over a conversation, but not a delegate's task.
    pub(super) fn is_on_offer(&self, edge: &Edge) -> Result<bool, Error> {
        let is_barred = self.errand.is_some() && self.team.member(&edge.to)?.spec.human;
        Ok(!is_barred && edge.is_open(&self.thread.context)?)
    }

    pub(super) fn offered_tools(&self, agent: &'t Member) -> Result<Vec<Arc<ToolSpec>>, Error> {
        let mut tools: Vec<_> = self.ordinary_tools(agent).cloned().collect();
        for (edge, tool) in agent.edges().filter(|_| !self.run().options.alone) {
            tools.extend(self.is_on_offer(edge)?.then(|| tool.clone()));
        }
        Ok(tools)
    }

    pub(super) fn on_remote_tools(&mut self, tools: Result<Vec<Arc<ToolSpec>>, Error>) -> Progress {
        let (agent, tools) = (self.acting()?, tools?);
        let mut names = std::collections::BTreeSet::new();
        let id = &agent.spec.id;
        if let Some(twin) = agent.tools().chain(&tools).find(|t| !names.insert(&t.name)) {
            let hint = "leave one out with the server's `allow` list, or rename the other";
            return Err(Error::new(
                Code::InvalidTeam,
                format!("`{id}` has two tools named `{}`", twin.name),
                hint,
            ));
        }
        if let Some(tool) = agent
            .spec
            .tool_guardrails
            .iter()
            .flat_map(|it| &it.tools)
            .find(|it| !names.contains(it))
        {
            let message = format!("a guardrail names `{tool}`, which is no tool of `{id}`");
            return Err(Error::new(
                Code::InvalidTeam,
                message,
                format!("use one of {}", listed(names)),
            ));
        }
        self.stretch.remote_tools = Some(tools);
        Ok(None)
    }

    /// The root's schema governs the run, whoever answers.
    pub(super) fn output_schema(&self) -> Option<&'t Schema> {
        let governor = if self.run().options.alone {
            self.acting().ok()?
        } else {
            self.root
        };
        governor.spec.output.as_ref()
    }

    fn must_route(&self, agent: &Member) -> bool {
        agent.spec.must_route && !self.run().may_answer && !self.run().options.alone
    }

    /// The caller's choice holds until the first reply that was not sent back for ignoring it.
    fn tool_choice(&self) -> &ToolChoice {
        let run = self.run();
        let ignored = run
            .lapses
            .iter()
            .filter(|(lapse, _)| *lapse == Lapse::NoCall)
            .count();
        if run.steps.len() == ignored {
            &run.options.tool_choice
        } else {
            &ToolChoice::Auto
        }
    }

    pub(super) fn on_reply(&mut self, mut reply: Reply) -> Progress {
        let model = &reply.message.model;
        let error = match reply.finish {
            Finish::Length => Error::new(
                Code::Length,
                format!("the reply of `{model}` was cut off at its token limit"),
                "raise `max_tokens` or ask for less, then resume",
            ),
            Finish::Refusal => Error::new(
                Code::Refusal,
                format!("`{model}` refused to answer"),
                "rephrase the message, or use another model",
            ),
            Finish::Error => Error::new(
                Code::Provider,
                format!("the reply of `{model}` broke off"),
                "resume the run",
            ),
            _ if reply.message.calls.len() > MAX_CALLS => {
                let message =
                    format!("`{model}` made more than the limit of {MAX_CALLS} calls in one reply");
                reply.finish = Finish::Error;
                Error::new(
                    Code::Provider,
                    message,
                    "resume the run, or use another model",
                )
            }
            Finish::Stop | Finish::ToolCalls => {
                reply.finish = if reply.message.calls.is_empty() {
                    Finish::Stop
                } else {
                    Finish::ToolCalls
                };
                reply
                    .message
                    .make_call_ids_distinct(self.thread.transcript.len());
                if self.must_route(self.acting()?) && !reply.message.text.is_blank() {
                    (reply.message.text, reply.message.reasoning) = Default::default();
                }
                return self.check_reply(reply);
            }
        };
        self.record_broken_reply(reply)?;
        Err(error)
    }

    /// Lists it as a step. Its calls never run, and its text is kept only if no guardrail would have to judge it:
    /// half a card number passes every check.
    fn record_broken_reply(&mut self, mut reply: Reply) -> Result<(), Error> {
        let agent = self.acting()?;
        if self.must_route(agent) || !self.output_guardrails(agent).is_empty() {
            reply.message.text = Text::default();
        }
        reply.message.calls.retain(|call| call.malformed.is_none());
        reply.message.calls.truncate(MAX_CALLS);
        reply.message.reasoning = None;
        self.record(Entry::ModelReplied(reply.into()))
    }

    pub(super) fn on_model_error(
        &mut self,
        ModelError {
            error,
            rejection,
            partial,
        }: ModelError,
    ) -> Progress {
        if let Some(reply) = partial {
            self.record_broken_reply(Reply {
                finish: Finish::Error,
                ..*reply
            })?;
        } else if let Some(why) = rejection {
            if let Some(before) = (why == Rejection::TooLong)
                .then(|| self.trim_point())
                .flatten()
            {
                return self.proceed(Entry::Trimmed { before });
            }
            self.record(Entry::Rejected { why })?;
        }
        Err(error)
    }

    /// The start of the exchange that leaves about half of the earlier ones in view, if there are any to drop.
    fn trim_point(&self) -> Option<usize> {
        let (run, transcript) = (self.run(), &self.thread.transcript);
        let mut earlier = transcript.view(run.agent());
        earlier.retain(|(at, _)| *at < run.question_at);
        let half = earlier
            .iter()
            .map(|(_, message)| message.estimated_tokens())
            .sum::<usize>()
            / 2;
        let mut dropped = 0;
        for (at, message) in &earlier {
            if dropped >= half && matches!(**message, Message::User(_)) {
                return Some(*at);
            }
            dropped += message.estimated_tokens();
        }
        (!earlier.is_empty()).then_some(run.question_at)
    }

    /// Decides whether a reply without calls ends the run.
    pub(super) fn judge_answer(&mut self) -> Progress {
        let (agent, run) = (self.acting()?, self.run());
        let id = &agent.spec.id;
        let forced = matches!(
            run.options.tool_choice,
            ToolChoice::Required | ToolChoice::Tool(_)
        );
        if self.must_route(agent) {
            if let Some(call) = self
                .fallback(agent)?
                .filter(|_| self.was_asked_again(Lapse::NotRouted))
            {
                return self.proceed(Entry::Routed {
                    call,
                    by: Mover::Fallback,
                    confidence: None,
                });
            }
            let order =
                "You may not answer the user yourself. Call one of your transfer tools now.";
            self.ask_again(Lapse::NotRouted, order, || {
                let hint = "give it a `fallback`, or clearer descriptions of its handoffs";
                Error::new(
                    Code::MustRoute,
                    format!("`{id}` must route, but twice made no transfer"),
                    hint,
                )
            })
        } else if forced && run.steps.iter().all(|step| step.tool_calls.is_empty()) {
            self.ask_again(
                Lapse::NoCall,
                "You must call a tool before you answer.",
                || {
                    let message = format!("`{id}` had to call a tool, but twice did not");
                    Error::new(
                        Code::ToolChoice,
                        message,
                        "use a model that supports tool choice",
                    )
                },
            )
        } else if let Some(schema) = self.output_schema() {
            match read_output(run.steps.last().map_or("", |step| &step.text), schema) {
                Ok(output) => self.finish_run(Status::Completed, Some(output)),
                Err(why) => {
                    let order = format!(
                        "Your answer does not match the schema: {why}. Answer again, with only JSON."
                    );
                    self.ask_again(Lapse::InvalidOutput, &order, || {
                        let message =
                            format!("the output of `{id}` twice did not match the schema: {why}");
                        Error::new(
                            Code::InvalidOutput,
                            message,
                            "simplify the schema, or use a stronger model",
                        )
                    })
                }
            }
        } else if run.answer().is_none() {
            self.ask_again(
                Lapse::Empty,
                "Your reply was empty. Answer the user now.",
                || {
                    Error::new(
                        Code::EmptyReply,
                        format!("`{id}` twice gave an empty reply"),
                        "resume, or use another model",
                    )
                },
            )
        } else {
            self.finish_run(Status::Completed, None)
        }
    }

    fn fallback(&self, agent: &Member) -> Result<Option<ToolCall>, Error> {
        let Some((edge, tool)) = agent
            .edges()
            .find(|(edge, _)| Some(&edge.to) == agent.spec.fallback.as_ref())
        else {
            return Ok(None);
        };
        Ok(self
            .is_on_offer(edge)?
            .then(|| ToolCall::new("fallback0", tool.name.clone(), "")))
    }

    fn was_asked_again(&self, lapse: Lapse) -> bool {
        self.run()
            .lapses
            .iter()
            .any(|(earlier, agent)| *earlier == lapse && agent == self.run().agent())
    }

    /// Sends a reply back once; the second time the run fails.
    fn ask_again(
        &mut self,
        lapse: Lapse,
        order: &str,
        give_up: impl FnOnce() -> Error,
    ) -> Progress {
        if self.was_asked_again(lapse) {
            return Err(give_up());
        }
        self.proceed(Entry::AskedAgain {
            lapse,
            note: note::system(order),
        })
    }
}

fn read_output(text: &str, schema: &Schema) -> Result<Json, String> {
    let output =
        Json::parse(unfenced(text)).map_err(|error| format!("it is not JSON ({error})"))?;
    schema.check(&output).map(|()| output)
}

/// Models like to wrap JSON in a Markdown fence.
pub(super) fn unfenced(text: &str) -> &str {
    let fenced = text
        .trim()
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```"));
    fenced.map_or(text, |inner| inner.strip_prefix("json").unwrap_or(inner))
}
