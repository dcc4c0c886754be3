//! Puts a team together, and checks it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use handover_core::{
    Error, Event, MixedCalls, Name, OnToolError, Phrases, Problem, Settings, TeamSpec, Text,
    WhenBusy, check_name,
};
use serde_json::json;

use crate::guardrail::Guardrail;
use crate::model::{Model, ModelSettings, provider};
use crate::plumbing::schema;
use crate::team::{Agent, Inner, Middleware, Notify, Observer, ResolvedAgent, Team};

/// A `TeamBuilder` collects agents and settings. Nothing is checked until it is built.
///
/// [`Team::builder`] gives one with a model. The default has none, so each agent needs its own.
#[derive(Clone, Default)]
#[must_use]
pub struct TeamBuilder {
    pub(super) name: Option<Name>,
    model: Option<Model>,
    /// The agents, the root first.
    pub(crate) agents: Vec<Agent>,
    settings: Settings,
    pub(crate) middleware: Vec<Arc<dyn Middleware>>,
    pub(crate) observers: Vec<Observer>,
    pub(super) notify: Option<Notify>,
    pub(super) keep_threads: Option<Duration>,
    /// The environment variables that hold keys although no agent uses them.
    secrets: Vec<String>,
    /// The mistakes made so far, which are reported when the team is built.
    problems: Vec<Problem>,
}

impl TeamBuilder {
    pub(super) fn with_model(model: Model) -> Self {
        Self {
            model: Some(model),
            ..Self::default()
        }
    }

    /// Names the team. The default is the root's id.
    ///
    /// Teams that share a store need different names, because a server finishes the interrupted
    /// runs and sends the notices of all threads that carry its team's name.
    pub fn name(mut self, name: &str) -> Self {
        if let Err(error) = check_name("the team's name", name) {
            let problem = Problem::new("", "name", error.message(), error.hint());
            self.problems.push(problem);
        }
        self.name = Some(name.into());
        self
    }

    /// Adds the agent that each thread starts with. Without a root, that is the first agent.
    pub fn root(mut self, agent: Agent) -> Self {
        self.agents.insert(0, agent);
        self
    }

    /// Adds an agent.
    pub fn agent(mut self, agent: Agent) -> Self {
        self.agents.push(agent);
        self
    }

    /// Changes an agent that was added before, such as to give it a tool or a handoff.
    ///
    /// If the team has no agent with this id, building it fails.
    pub fn update(mut self, id: &str, change: impl FnOnce(Agent) -> Agent) -> Self {
        match self.agents.iter_mut().find(|agent| agent.spec.id == id) {
            Some(agent) => *agent = change(std::mem::take(agent)),
            None => self.problems.push(self.unknown_agent(id)),
        }
        self
    }

    fn unknown_agent(&self, id: &str) -> Problem {
        let message = format!("`update` names `{id}`, but no agent has that id");
        let ids: Vec<&str> = self
            .agents
            .iter()
            .map(|agent| agent.spec.id.as_str())
            .collect();
        let hint = format!(
            "add it with `agent` first, or use one of: {}",
            ids.join(", ")
        );
        Problem::new("", id, message, hint)
    }

    /// Sets the most model calls in a run, which is 10 by default.
    pub fn max_turns(mut self, turns: usize) -> Self {
        self.settings.max_turns = turns;
        self
    }

    /// Sets the most transfers in a run, which is 5 by default.
    pub fn max_handoffs(mut self, handoffs: usize) -> Self {
        self.settings.max_handoffs = handoffs;
        self
    }

    /// Sets what the names of transfer tools begin with, which is `transfer_to_` by default.
    pub fn transfer_prefix(mut self, prefix: &str) -> Self {
        self.settings.transfer_prefix = prefix.into();
        self
    }

    /// Sets what becomes of a transfer that a reply makes beside other calls.
    pub fn mixed_calls(mut self, policy: MixedCalls) -> Self {
        self.settings.mixed_calls = policy;
        self
    }

    /// Shows a receiver the call that transferred to it.
    ///
    /// This is off by default, because models tend to repeat that call.
    pub fn show_transfers(mut self, show: bool) -> Self {
        self.settings.show_transfers = show;
        self
    }

    /// Sets what becomes of a tool's error, panic or timeout.
    pub fn on_tool_error(mut self, policy: OnToolError) -> Self {
        self.settings.on_tool_error = policy;
        self
    }

    /// Sets what a message does if its thread is not free, unless its sender
    /// [chooses](crate::Run::when_busy). By default it is refused.
    pub fn when_busy(mut self, policy: WhenBusy) -> Self {
        self.settings.when_busy = policy;
        self
    }

    /// Sets the messages with which a user [confirms](crate::Tool::confirm) a call, in place of
    /// "yes", "ok" and a few others. They are compared without case or punctuation.
    ///
    /// With no words, only [`Thread::confirm`](crate::Thread::confirm) confirms.
    pub fn confirm_words(mut self, words: impl IntoIterator<Item = impl Into<Name>>) -> Self {
        self.settings.confirm_words = words.into_iter().map(Into::into).collect();
        self
    }

    /// Sets what a user is told when a run stops without an answer.
    pub fn phrases(mut self, phrases: Phrases) -> Self {
        self.settings.phrases = phrases;
        self
    }

    /// Sets how long a call may wait for a decision, which is 24 hours by default.
    pub fn approval_timeout(mut self, timeout: Duration) -> Self {
        self.settings.approval_timeout = timeout;
        self
    }

    /// Sets how long a thread is kept after its last change. By default that is for ever.
    ///
    /// A server deletes older threads, and so does [`Team::expire_threads`]. One that still needs a
    /// person stays.
    pub fn keep_threads(mut self, time: Duration) -> Self {
        if time.is_zero() {
            let message = "`keep_threads` is zero, so no conversation could go on";
            let hint = "give a time such as 90d, or leave it out to keep threads for ever";
            self.problems
                .push(Problem::new("", "keep_threads", message, hint));
        }
        self.keep_threads = Some(time);
        self
    }

    /// Adds middleware around every run, and around the model calls and tool calls of every agent.
    ///
    /// It goes inside the team's earlier middleware, and outside that of any agent.
    pub fn middleware(mut self, middleware: impl Middleware) -> Self {
        self.middleware.push(Arc::new(middleware));
        self
    }

    /// Calls a function with each event of every run, except for text deltas.
    ///
    /// The function should return quickly, because the run waits for it.
    pub fn on_event(mut self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.observers.push(Arc::new(observer));
        self
    }

    /// Has a URL told whenever a stored thread needs an approval or a person, or has an incident.
    pub fn notify(mut self, notify: Notify) -> Self {
        self.secrets.extend(notify.secret_variables());
        self.notify = Some(notify);
        self
    }

    /// Keeps an environment variable from the programs that the team starts.
    ///
    /// The variables that the team's own models, tools and guardrails read are kept from them
    /// already.
    pub fn secret_variable(mut self, name: &str) -> Self {
        self.secrets.push(name.into());
        self
    }

    /// Checks the team and builds it.
    ///
    /// # Errors
    ///
    /// Returns one error that lists all that is wrong with the team.
    pub fn build(self) -> Result<Team, Error> {
        self.try_build().map_err(|problems| {
            let errors = problems.into_iter().map(|problem| problem.error);
            Error::from_problems(errors.collect())
        })
    }

    /// Does what [`build`](Self::build) does, but returns the problems one by one.
    ///
    /// Each names its agent and its setting, so that a loader can point to the line in a file.
    pub fn try_build(self) -> Result<Team, Vec<Problem>> {
        let mut problems = self.problems.clone();
        for agent in &self.agents {
            problems.extend(agent.problems());
        }

        let mut specs = Vec::new();
        let mut resolved = Vec::new();
        let mut guardrails = HashMap::new();
        for agent in &self.agents {
            let mut spec = agent.spec.clone();
            match self.model_of(agent) {
                Some(model) => spec.model = model.name().clone(),
                None if spec.human => {}
                None => problems.push(no_model(&spec.id)),
            }
            spec.model_settings = describe_settings(&agent.settings);
            specs.push(spec);
            resolved.push(self.resolve(agent));
            problems.extend(collect_guardrails(agent, &mut guardrails));
        }

        let mut settings = self.settings.clone();
        let mut restored_kinds = Vec::new();
        for guardrail in guardrails.values() {
            settings
                .placeholders
                .extend(guardrail.lasting_placeholders());
            restored_kinds.extend_from_slice(guardrail.restored_kinds());
            if let Some(message) = &guardrail.message {
                let name = guardrail.name.clone();
                settings.phrases.add_guardrail(name, message.clone());
            }
        }
        settings.placeholders.sort_unstable();

        let spec = match TeamSpec::new(settings, specs, schema::compile_logged) {
            Ok(spec) => spec,
            Err(more_problems) => return Err([problems, more_problems].concat()),
        };
        if !problems.is_empty() {
            return Err(problems);
        }

        let inner = Inner {
            spec,
            secrets: self.all_secrets(&resolved),
            resolved,
            guardrails,
            restored_kinds,
            builder: self,
        };
        Ok(Team {
            inner: Arc::new(inner),
        })
    }

    fn model_of<'a>(&'a self, agent: &'a Agent) -> Option<&'a Model> {
        agent.model.as_ref().or(self.model.as_ref())
    }

    fn resolve(&self, agent: &Agent) -> ResolvedAgent {
        let mut models = Vec::from_iter(self.model_of(agent).cloned());
        for fallback in &agent.fallback_models {
            if let Some(before) = models.last_mut() {
                before.expect_fallback();
            }
            models.push(fallback.clone());
        }
        ResolvedAgent {
            models,
            middleware: [self.middleware.as_slice(), &agent.middleware].concat(),
        }
    }

    /// Returns every environment variable that holds a key of this team or of a built-in provider.
    fn all_secrets(&self, resolved: &[ResolvedAgent]) -> Arc<[String]> {
        let mut secrets: BTreeSet<String> = self.secrets.iter().cloned().collect();
        secrets.extend(provider::key_variables().map(String::from));
        for agent in &self.agents {
            secrets.extend(agent.secret_variables());
        }
        for model in resolved.iter().flat_map(|agent| &agent.models) {
            secrets.extend(model.secrets.iter().cloned());
        }
        secrets.into_iter().collect()
    }
}

/// Returns a text that is the same only for equal settings.
fn describe_settings(settings: &ModelSettings) -> Text {
    let ModelSettings {
        temperature,
        max_tokens,
        body,
    } = settings;
    let mut all = json!([temperature, max_tokens, body]);
    all.sort_all_objects();
    all.to_string().into()
}

fn no_model(agent: &str) -> Problem {
    let message = format!("`{agent}` has no model");
    Problem::new(agent, "", message, "give it or the team one")
}

/// Adds an agent's guardrails to those of the team, and reports each whose name another one has.
fn collect_guardrails(agent: &Agent, known: &mut HashMap<Name, Guardrail>) -> Vec<Problem> {
    let mut problems = Vec::new();
    for guardrail in &agent.guardrails {
        let name = &guardrail.name;
        let first = known
            .entry(name.clone())
            .or_insert_with(|| guardrail.clone());
        if !first.is_clone_of(guardrail) {
            problems.push(Problem::new(
                &agent.spec.id,
                name,
                format!("two guardrails are named `{name}`"),
                "to use one guardrail twice, clone it; otherwise rename one",
            ));
        }
    }
    problems
}
