//! Which tools the acting agent has, and which of them a call names.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::error::{Code, Error};
use crate::log::CallEnding;
use crate::machine::{Awaiting, Effect, Machine, Next, Progress};
use crate::team::{Delegate, Handoff, Member, ToolSpec};
use crate::text::{Name, list_names};
use crate::thread::CallState;

/// A call of the latest reply that has no result yet, with what its name stands for.
#[derive(Clone)]
pub(super) struct OpenCall<'t> {
    /// The call's place in its reply.
    pub index: usize,
    pub kind: CallKind<'t>,
}

/// What the name in a call stands for.
#[derive(Clone)]
pub(super) enum CallKind<'t> {
    Tool(Arc<ToolSpec>),
    Delegate(&'t Delegate),
    Transfer(&'t Handoff),
    /// The agent has no tool of that name.
    Unknown,
}

/// Whether the tools that an agent's sources have listed are still those that they offer.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Listing {
    #[default]
    Current,
    /// One of the tools has run, and so may have changed them.
    Called,
    /// The context has changed, and a source may offer other tools in the new one.
    OfEarlierContext,
}

impl CallKind<'_> {
    /// Returns the tool as the model was told of it.
    pub fn tool(&self) -> Option<&ToolSpec> {
        match self {
            Self::Tool(tool) => Some(tool),
            Self::Delegate(delegate) => Some(&delegate.tool),
            Self::Transfer(handoff) => Some(&handoff.tool),
            Self::Unknown => None,
        }
    }

    pub fn is_transfer(&self) -> bool {
        matches!(self, Self::Transfer(_))
    }

    pub fn is_idempotent(&self) -> bool {
        self.tool().is_some_and(|tool| tool.idempotent)
    }

    pub fn is_shown(&self) -> bool {
        self.tool().is_some_and(|tool| tool.show)
    }

    /// Returns the ending of a call that a guardrail or a person does not let run.
    pub fn ending_if_rejected(&self) -> CallEnding {
        if self.is_transfer() {
            CallEnding::Refused
        } else {
            CallEnding::NotRun
        }
    }

    /// Returns the ending of a call that is invalid, or whose run ends before the call starts.
    pub fn ending_if_skipped(&self) -> CallEnding {
        if self.is_transfer() {
            CallEnding::Void
        } else {
            CallEnding::NotRun
        }
    }
}

impl<'t> Machine<'t> {
    /// Returns the tools that the agent's model is offered, with the transfers last.
    pub(super) fn offered_tools(&self, agent: &'t Member) -> Result<Vec<Arc<ToolSpec>>, Error> {
        let mut tools = agent.spec.tools.clone();
        for delegate in self.usable_delegates(agent) {
            tools.push(delegate.tool.clone());
        }
        tools.extend_from_slice(self.listed_tools());
        for handoff in self.usable_handoffs(agent) {
            if self.is_open(handoff)? {
                tools.push(handoff.tool.clone());
            }
        }
        Ok(tools)
    }

    /// Returns whether a model, a router or a fallback may take a handoff now.
    pub(super) fn is_open(&self, handoff: &Handoff) -> Result<bool, Error> {
        // A person can take over a conversation, but not a delegate's task.
        if self.role.is_delegate() && self.team.member(handoff.to())?.is_human() {
            return Ok(false);
        }
        handoff.condition_holds(self.thread().context())
    }

    fn usable_handoffs(&self, agent: &'t Member) -> &'t [Handoff] {
        if self.run().options().alone {
            return &[];
        }
        &agent.handoffs
    }

    fn usable_delegates(&self, agent: &'t Member) -> &'t [Delegate] {
        if !self.role.may_delegate() {
            return &[];
        }
        &agent.delegates
    }

    fn listed_tools(&self) -> &[Arc<ToolSpec>] {
        self.agent_cache.listed_tools.as_deref().unwrap_or_default()
    }

    /// Returns the calls of the latest reply that have no result yet, each with its kind.
    pub(super) fn open_calls(&self) -> Vec<OpenCall<'t>> {
        let calls = self.run().calls.iter().enumerate();
        calls
            .filter(|(_, state)| state.is_open())
            .map(|(index, state)| OpenCall {
                index,
                kind: self.kind_of(&state.call.name),
            })
            .collect()
    }

    /// Looks up a name among the acting agent's tools.
    pub(super) fn kind_of(&self, name: &Name) -> CallKind<'t> {
        // After a redeploy, the team may have lost the agent whose calls are being closed.
        let Ok(agent) = self.owner_of_calls() else {
            return CallKind::Unknown;
        };
        if self.run().arriving().is_some() {
            return match &agent.spec.on_arrival {
                Some(tool) if tool.name == *name => CallKind::Tool(tool.clone()),
                _ => CallKind::Unknown,
            };
        }

        let mut tools = agent.spec.tools.iter().chain(self.listed_tools());
        if let Some(tool) = tools.find(|tool| tool.name == *name) {
            return CallKind::Tool(tool.clone());
        }
        let mut delegates = self.usable_delegates(agent).iter();
        if let Some(delegate) = delegates.find(|delegate| delegate.tool.name == *name) {
            return CallKind::Delegate(delegate);
        }
        let mut handoffs = self.usable_handoffs(agent).iter();
        if let Some(handoff) = handoffs.find(|handoff| handoff.tool.name == *name) {
            return CallKind::Transfer(handoff);
        }
        CallKind::Unknown
    }

    /// Returns how far a call has come.
    pub(super) fn state_of(&self, call: &OpenCall<'_>) -> &CallState {
        let state = self.run().calls.get(call.index);
        state.expect("a reply's calls stay until all of them have ended")
    }

    // Tools from sources.

    pub(super) fn must_list_tools(&self, agent: &Member) -> bool {
        if !agent.spec.has_tool_sources {
            return false;
        }
        let cache = &self.agent_cache;
        let is_outdated = cache.listing == Listing::OfEarlierContext;
        // The calls of a reply keep the tools that its model was offered.
        cache.listed_tools.is_none() || (is_outdated && self.run().calls.all_have_ended())
    }

    pub(super) fn list_tools(&mut self, agent: &Member) -> Progress {
        self.perform(Effect::ListTools(agent.index), Awaiting::ToolList)
    }

    pub(super) fn note_calls_to_listed_tools(&mut self, calls: &[OpenCall<'_>]) {
        for tool in calls.iter().filter_map(|call| call.kind.tool()) {
            let mut listed = self.listed_tools().iter();
            if listed.any(|other| other.name == tool.name) {
                self.agent_cache.listing = Listing::Called;
            }
        }
    }

    pub(super) fn update_tools(&mut self, agent: &Member) -> Progress {
        self.perform(Effect::UpdateTools(agent.index), Awaiting::ToolList)
    }

    pub(super) fn on_tools_listed(
        &mut self,
        listed: Result<Vec<Arc<ToolSpec>>, Error>,
    ) -> Progress {
        let has_open_calls = !self.run().calls.all_have_ended();
        let tools = match listed {
            Ok(tools) => tools,
            // Failing would close calls that may have been approved. A stalled run keeps them.
            Err(error) if has_open_calls => return Ok(Next::Perform(Effect::Stall(error))),
            Err(error) => return Err(error),
        };

        check_listed_tools(self.acting()?, &tools)?;
        self.agent_cache.listed_tools = Some(tools);
        self.agent_cache.listing = Listing::Current;
        Ok(Next::Continue)
    }
}

/// Makes the checks on tools' names that could not be made when the team was built.
fn check_listed_tools(agent: &Member, listed: &[Arc<ToolSpec>]) -> Result<(), Error> {
    let id = agent.id();

    let mut names = BTreeSet::new();
    for tool in agent.tools().chain(listed) {
        if !names.insert(&tool.name) {
            return Err(Error::new(
                Code::InvalidTeam,
                format!("`{id}` has two tools named `{}`", tool.name),
                "rename one of them, or give its source a name",
            ));
        }
    }

    names.extend(agent.spec.on_arrival.as_ref().map(|tool| &tool.name));
    let guardrails = agent.spec.tool_guardrails.iter();
    for guarded in guardrails.flat_map(|guardrail| &guardrail.tools) {
        if !names.contains(guarded) {
            return Err(Error::new(
                Code::InvalidTeam,
                format!("a guardrail names `{guarded}`, which is no tool of `{id}`"),
                format!("use one of {}", list_names(names)),
            ));
        }
    }
    Ok(())
}
