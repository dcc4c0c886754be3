//! Has each of a team's models do a small piece of its kind of work.
//!
//! A handoff is tried on a team of its own, with the ordinary run loop.

use std::collections::BTreeMap;
use std::sync::Arc;

use handover_core::{Code, Error, Name, Outcome, Status};

use super::{Finding, Tried};
use crate::guardrail::try_judge;
use crate::model::{Model, ModelSettings};
use crate::team::{Agent, Team};
use crate::tool::Tool;

const SENDER: &str = "triage";
const RECEIVER: &str = "billing";

const SENDER_INSTRUCTIONS: &str =
    "You only route. Never answer the user. Call transfer_to_billing for any question on invoices.";
const RECEIVER_INSTRUCTIONS: &str =
    "Invoices are sent on the first day of each month. Answer in one sentence, and call no tool.";
const QUESTION: &str = "I have a billing question. On which day do you send invoices?";
const STAND_IN_RESULT: &str = "This tool is not available. Answer the user now.";

/// A handoff takes two turns. The rest are for a model that corrects itself or calls a tool.
const MAX_TURNS: usize = 5;

/// The most tools that are shown to a model, which keeps the request small.
const MAX_TOOLS: usize = 32;

/// A model with one set of settings, and what the agents that use it so would send it.
struct Probe {
    model: Model,
    settings: ModelSettings,
    agents: Vec<Name>,
    /// Tools that look like those of the agents and do nothing, to see that their schemas pass.
    stand_ins: Vec<Tool>,
}

/// Tries the models and fallbacks of all agents. `tools` has each agent's, in the team's order.
pub(super) async fn try_agents_models(team: &Team, tools: &[Vec<Tool>]) -> Vec<Finding> {
    let mut probes = Vec::new();
    for (index, agent) in team.all_agents().iter().enumerate() {
        if agent.spec.human {
            continue;
        }
        for model in team.models(index) {
            probe_of(model, &agent.settings, &mut probes).add_agent(agent, &tools[index]);
        }
    }

    // The models take turns, since a local server may have room for only one of them.
    let mut findings = Vec::new();
    for probe in probes {
        let result = probe.hand_off().await;
        findings.push(finding(Tried::Model, &probe.model, probe.agents, result).await);
    }
    findings
}

/// Tries the model of each guardrail that has one.
pub(super) async fn try_judges(team: &Team) -> Vec<Finding> {
    let mut judges: BTreeMap<&Name, (&Model, Vec<Name>)> = BTreeMap::new();
    for (name, guardrail) in team.guardrails() {
        if let Some(model) = guardrail.judge_model() {
            let (_, guardrails) = judges.entry(model.name()).or_insert((model, Vec::new()));
            guardrails.push(name.clone());
        }
    }

    let mut findings = Vec::new();
    for (model, mut guardrails) in judges.into_values() {
        guardrails.sort();
        let result = if is_script(model) {
            Ok(not_tried())
        } else {
            let verdict = try_judge(impatient(model)).await;
            verdict.map(|()| "it gave a verdict".into())
        };
        findings.push(finding(Tried::Judge, model, guardrails, result).await);
    }
    findings
}

async fn finding(
    kind: Tried,
    model: &Model,
    used_by: Vec<Name>,
    result: Result<String, Error>,
) -> Finding {
    let mut finding = Finding::new(kind, model.name().clone(), used_by, result);
    finding.warnings = model.warnings().await;
    finding
}

fn probe_of<'a>(
    model: &Model,
    settings: &ModelSettings,
    probes: &'a mut Vec<Probe>,
) -> &'a mut Probe {
    let known = probes
        .iter()
        .position(|probe| probe.model.name() == model.name() && probe.settings == *settings);
    match known {
        Some(position) => &mut probes[position],
        None => probes.push_mut(Probe {
            model: impatient(model),
            settings: settings.clone(),
            agents: Vec::new(),
            stand_ins: Vec::new(),
        }),
    }
}

impl Probe {
    fn add_agent(&mut self, agent: &Agent, tools: &[Tool]) {
        if !self.agents.contains(&agent.spec.id) {
            self.agents.push(agent.spec.id.clone());
        }

        for tool in tools {
            let is_namesake = |known: &Tool| known.spec.name == tool.spec.name;
            if self.stand_ins.len() < MAX_TOOLS && !self.stand_ins.iter().any(is_namesake) {
                self.stand_ins.push(stand_in_for(tool));
            }
        }
    }

    /// Has the model hand a question to itself and answer it, and says what it did.
    async fn hand_off(&self) -> Result<String, Error> {
        if is_script(&self.model) {
            return Ok(not_tried());
        }

        let mut sender = Agent::new(SENDER)
            .instructions(SENDER_INSTRUCTIONS)
            .handoff(RECEIVER);
        let mut receiver = Agent::new(RECEIVER)
            .description("Answers questions on invoices")
            .instructions(RECEIVER_INSTRUCTIONS);
        for tool in &self.stand_ins {
            receiver = receiver.tool(tool.clone());
        }
        sender.settings = self.settings.clone();
        receiver.settings = self.settings.clone();

        let team = Team::builder(self.model.clone())
            .root(sender)
            .agent(receiver)
            .max_turns(MAX_TURNS)
            .build()?;
        // A listener makes the replies stream, as they do for the command and the server.
        let outcome = team.run(QUESTION).on_event(|_| {}).await?;
        describe(&outcome)
    }
}

fn describe(outcome: &Outcome) -> Result<String, Error> {
    if outcome.agent != RECEIVER {
        return Err(Error::new(
            Code::Provider,
            "it replied, but did not hand off",
            "use a model that can call tools, and see that its server has tool calling turned on",
        ));
    }
    if outcome.status != Status::Completed {
        return Err(Error::new(
            Code::Provider,
            format!("it handed off, but gave no answer in {MAX_TURNS} turns"),
            "use a model that follows instructions better",
        ));
    }

    let usage = outcome.usage;
    let tokens = usage.input.saturating_add(usage.output);
    Ok(format!("it handed off and answered, for {tokens} tokens"))
}

/// Returns a tool that a model cannot tell from this one, and that has no effect.
fn stand_in_for(tool: &Tool) -> Tool {
    let mut stand_in = Tool::new(&tool.spec.name, || async { STAND_IN_RESULT });
    let spec = Arc::make_mut(&mut stand_in.spec);
    spec.description = tool.spec.description.clone();
    spec.parameters = tool.spec.parameters.clone();
    stand_in
}

/// Returns the model such that it reports a rate limit, and does not wait for it to pass.
fn impatient(model: &Model) -> Model {
    let mut model = model.clone();
    model.expect_fallback();
    model
}

/// Returns whether a model is a script, which has replies only for its own team.
fn is_script(model: &Model) -> bool {
    model.name() == "script" || model.name().starts_with("script:")
}

fn not_tried() -> String {
    "it is a script, so no request was made".into()
}
