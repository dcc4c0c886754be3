//! The random team of a simulation, whose model, tools and guardrail all have crash points.

use std::sync::Arc;

use handover::{
    Call, Complete, Delegate, Deltas, Guardrail, Inspection, Model, ModelError, Reply, Request,
    Stage, Team, TeamBuilder, Tool, ToolCall, Transfer, Verdict, async_trait,
};
use serde_json::json;

use super::world::World;
use crate::random;
use crate::support::Anything;

/// A `TeamKind` says whether the agents of a team may delegate, as well as hand off.
#[derive(Clone, Copy, Debug)]
pub enum TeamKind {
    HandoffsOnly,
    WithDelegates,
}

/// A `Setup` determines a team and all the replies of its model.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub seed: u64,
    pub kind: TeamKind,
}

impl Setup {
    /// Builds the team, so that it acts on `world`.
    pub fn team(self, world: &Arc<World>) -> Team {
        let model = RandomModel {
            seed: self.seed,
            world: Arc::clone(world),
        };
        let model = Model::custom("random", model);
        let mut builder = random::team(self.seed, model, &tools(world)).team.extend();

        if let TeamKind::WithDelegates = self.kind {
            builder = add_delegates(builder);
        }
        builder = add_guardrail(builder, self.seed, world);
        builder.build().unwrap()
    }
}

/// Returns a tool of each kind that the driver treats differently after a crash.
fn tools(world: &Arc<World>) -> [Tool; 5] {
    [
        look_tool(Arc::clone(world)).idempotent(),
        payment_tool("pay", Arc::clone(world)),
        payment_tool("tip", Arc::clone(world)).repeatable(),
        payment_tool("refund", Arc::clone(world)).needs_approval(),
        Tool::new("identify", async || Transfer::to("a1")).idempotent(),
    ]
}

fn look_tool(world: Arc<World>) -> Tool {
    Tool::new("look", move |_: Anything| Arc::clone(&world).look())
}

fn payment_tool(name: &str, world: Arc<World>) -> Tool {
    Tool::new(name, move |_: Anything, call: Call| {
        Arc::clone(&world).pay(call.key)
    })
}

/// Lets the first two agents delegate to each other. The root has two tools to do that with.
fn add_delegates(builder: TeamBuilder) -> TeamBuilder {
    let second_tool = Delegate::to("a1").tool_name("ask_too");
    builder
        // Which of two delegates gets the last turn depends on timing, so turns must not run out.
        .max_turns(1000)
        .update("a0", |root| root.delegate("a1").delegate(second_tool))
        .update("a1", |agent| agent.delegate("a0"))
}

/// Guards every stage of the root for even seeds, and of `a1` for odd ones.
fn add_guardrail(builder: TeamBuilder, seed: u64, world: &Arc<World>) -> TeamBuilder {
    let guardrail = guardrail(seed, Arc::clone(world));
    let id = if seed.is_multiple_of(2) { "a0" } else { "a1" };
    builder.update(id, |agent| {
        agent
            .input_guardrail(guardrail.clone())
            .output_guardrail(guardrail.clone())
            .result_guardrail(guardrail.clone())
            .tool_guardrail(guardrail)
    })
}

/// Creates a guardrail that blocks all output for every seventh seed, and allows everything else.
fn guardrail(seed: u64, world: Arc<World>) -> Guardrail {
    let blocks_output = seed.is_multiple_of(7);
    Guardrail::new("guard", move |inspection: Inspection| {
        let world = Arc::clone(&world);
        async move {
            world.crash_point().await;
            if blocks_output && inspection.stage == Stage::Output {
                Verdict::block("no")
            } else {
                Verdict::Allow
            }
        }
    })
}

/// A `RandomModel` passes a crash point, and then gives the random reply for its seed.
struct RandomModel {
    seed: u64,
    world: Arc<World>,
}

#[async_trait]
impl Complete for RandomModel {
    async fn complete(&self, request: &Request<'_>, _: &Deltas<'_>) -> Result<Reply, ModelError> {
        self.world.crash_point().await;

        let number = self.world.count_reply();
        let mut reply = random::reply(self.seed, request, &format!("r{number}"));
        give_tasks_to_delegates(&mut reply, request);
        Ok(reply)
    }
}

/// Replaces the random arguments of each call to a delegate with a valid task.
///
/// A delegate's replies depend on its task. So the task is made only from what stays the same when
/// the request is repeated after a crash.
fn give_tasks_to_delegates(reply: &mut Reply, request: &Request<'_>) {
    for (index, call) in reply.message.calls.iter_mut().enumerate() {
        if call.name.starts_with("ask_") {
            let task = format!("{}.{}.{index}", request.question(), request.messages.len());
            let arguments = json!({"task": task}).to_string();
            *call = ToolCall::new("", call.name.clone(), &arguments);
        }
    }
}
