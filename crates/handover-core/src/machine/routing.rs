//! When a router is asked, and how its choice becomes an ordinary transfer call.

use super::{Awaiting, Effect, Machine, Progress, Route};
use crate::team::Member;
use crate::{Entry, Mover, Name, ToolCall, ToolChoice};

impl Machine<'_> {
    /// Only for an agent that starts a run, before anything else has happened in it.
    pub(super) fn may_ask_router(&self, agent: &Member) -> bool {
        let run = self.run();
        let is_at_start = run.path.len() == 1 && run.steps.is_empty() && run.calls.is_empty();
        let is_unforced = !run.options.alone && run.options.tool_choice == ToolChoice::Auto;
        agent.spec.has_router
            && !self.stretch.has_asked_router
            && is_at_start
            && is_unforced
            && run.question.attachments.is_empty()
    }

    pub(super) fn ask_router(&mut self, agent: &Member) -> Progress {
        self.stretch.has_asked_router = true;
        let has_earlier_messages = self.thread.transcript.sight().positions().nth(1).is_some();
        self.request(
            Awaiting::Route,
            Effect::Route(Route {
                agent: agent.index,
                text: self.question().text,
                has_earlier_messages,
            }),
        )
    }

    /// A choice whose edge is closed, or needs input that only a model can give, is left to the model.
    pub(super) fn on_route(&mut self, choice: Option<(Name, f64)>) -> Progress {
        let Some((to, confidence)) = choice else {
            return Ok(None);
        };
        for (edge, tool) in self
            .acting()?
            .edges()
            .filter(|(edge, _)| edge.to == to && edge.input.is_none())
        {
            if self.is_on_offer(edge)? {
                let call = ToolCall::new("router000", tool.name.clone(), "");
                return self.proceed(Entry::Routed {
                    call,
                    by: Mover::Router,
                    confidence: Some(confidence),
                });
            }
        }
        Ok(None)
    }
}
