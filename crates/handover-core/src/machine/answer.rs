//! Decides whether a reply without calls is the run's answer.
//!
//! A reply that will not do is sent back once. If the agent makes the same mistake again, the run
//! fails.

use crate::error::{Code, Error};
use crate::json::Json;
use crate::log::{Entry, Mover, ReplyFault};
use crate::machine::{Machine, Progress};
use crate::message::ToolCall;
use crate::note;
use crate::outcome::Status;
use crate::team::{AgentKind, Handoff, Member, Schema};

/// The id of a fallback's call. The strictest provider takes only ids of nine letters or digits.
const FALLBACK_CALL_ID: &str = "fallback0";

impl<'t> Machine<'t> {
    pub(super) fn judge_answer(&mut self) -> Progress {
        let agent = self.acting()?;
        if self.must_route(agent) {
            return self.insist_on_transfer(agent);
        }

        let run = self.run();
        let has_called_a_tool = run.steps.iter().any(|step| !step.tool_calls.is_empty());
        if run.options().tool_choice.forces_a_call() && !has_called_a_tool {
            return self.insist_on_call(agent);
        }

        if let Some(tool) = self.agent_cache.doubtful_call.take() {
            return self.ask_about_call(&tool);
        }
        if let Some(schema) = self.output_schema()? {
            return self.judge_output(agent, &schema);
        }
        if self.run().answer().is_none() {
            return self.insist_on_text(agent);
        }
        self.finish_run(Status::Completed, None)
    }

    /// Returns the schema that the run's answer must match, whichever agent gives it.
    pub(super) fn output_schema(&mut self) -> Result<Option<Schema>, Error> {
        let options = self.run().options();
        let Some(logged) = &options.output_schema else {
            let owner = if options.alone {
                self.acting()?
            } else {
                self.root()
            };
            return Ok(owner.spec.output.clone());
        };

        // A run that is resumed has only the JSON of the schema that its caller gave.
        if self.run_output.is_none() {
            let compiled = self.team.compile_schema(logged);
            let schema =
                compiled.map_err(|why| Error::damaged(format!("its output schema {why}")))?;
            self.run_output = Some(schema);
        }
        Ok(self.run_output.clone())
    }

    fn insist_on_transfer(&mut self, agent: &'t Member) -> Progress {
        if !self.was_sent_back(ReplyFault::NotRouted) {
            let instruction =
                "You may not answer the user yourself. Call one of your transfer tools now.";
            return self.send_back(ReplyFault::NotRouted, instruction);
        }

        if let Some(handoff) = fallback_of(agent)
            && self.is_open(handoff)?
        {
            return self.record_and_continue(Entry::Routed {
                call: ToolCall::new(FALLBACK_CALL_ID, handoff.tool.name.clone(), "{}"),
                by: Mover::Fallback,
                confidence: None,
                onward: None,
            });
        }
        Err(Error::new(
            Code::MustRoute,
            format!("`{}` must route, but twice made no transfer", agent.id()),
            "give it a `fallback`, or clearer descriptions of its handoffs",
        ))
    }

    fn insist_on_call(&mut self, agent: &Member) -> Progress {
        if !self.was_sent_back(ReplyFault::NoCall) {
            return self.send_back(
                ReplyFault::NoCall,
                "You must call a tool before you answer.",
            );
        }
        Err(Error::new(
            Code::ToolChoice,
            format!("`{}` had to call a tool, but twice did not", agent.id()),
            "use a model that supports tool choice",
        ))
    }

    fn ask_about_call(&mut self, tool: &str) -> Progress {
        let instruction = format!(
            "Your reply ended with a call to `{tool}` written as text. Nothing was run. If you mean \
             to make the call now, reply with the call alone. Otherwise answer the user without it."
        );
        self.send_back(ReplyFault::DoubtfulCall, &instruction)
    }

    fn insist_on_text(&mut self, agent: &Member) -> Progress {
        if !self.was_sent_back(ReplyFault::Empty) {
            return self.send_back(
                ReplyFault::Empty,
                "Your reply was empty. Answer the user now.",
            );
        }
        Err(Error::new(
            Code::EmptyReply,
            format!("`{}` twice gave an empty reply", agent.id()),
            "resume, or use another model",
        ))
    }

    fn judge_output(&mut self, agent: &Member, schema: &Schema) -> Progress {
        let text = self.run().steps.last().map_or("", |step| &step.text);
        let why = match read_output(text, schema) {
            Ok(output) => return self.finish_run(Status::Completed, Some(output)),
            Err(why) => why,
        };

        if !self.was_sent_back(ReplyFault::InvalidOutput) {
            let instruction = format!(
                "Your answer does not match the schema: {why}. Answer again, with only JSON."
            );
            return self.send_back(ReplyFault::InvalidOutput, &instruction);
        }
        Err(Error::new(
            Code::InvalidOutput,
            format!(
                "the output of `{}` twice did not match the schema: {why}",
                agent.id()
            ),
            "simplify the schema, or use a stronger model",
        ))
    }

    pub(super) fn was_sent_back(&self, fault: ReplyFault) -> bool {
        let run = self.run();
        run.corrections.has_sent_back(run.agent(), fault)
    }

    fn send_back(&mut self, fault: ReplyFault, instruction: &str) -> Progress {
        let note = note::system(instruction);
        self.record_and_continue(Entry::AskedAgain { fault, note })
    }
}

fn fallback_of(agent: &Member) -> Option<&Handoff> {
    match &agent.kind {
        AgentKind::Routing { fallback: Some(to) } => agent.handoff_to(to),
        _ => None,
    }
}

fn read_output(text: &str, schema: &Schema) -> Result<Json, String> {
    let output = Json::parse(without_code_fence(text))
        .map_err(|error| format!("it is not JSON ({error})"))?;
    schema.check(&output)?;
    Ok(output)
}

/// Removes the Markdown fence that models like to put around JSON.
pub(super) fn without_code_fence(text: &str) -> &str {
    if let Some(opened) = text.trim().strip_prefix("```")
        && let Some(contents) = opened.strip_suffix("```")
    {
        return contents.strip_prefix("json").unwrap_or(contents);
    }
    text
}
