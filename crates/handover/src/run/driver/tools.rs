//! Runs the calls of one reply, each as a task of its own, so that one that blocks or panics harms no other.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use handover_core::{Context, Error, Input, Invocation, ToolEnd, ToolSpec};
use tokio::task::JoinSet;

use super::child::{self, Children};
use crate::tool::{DEFAULT_TIMEOUT, MAX_OUTPUT_BYTES};
use crate::{Call, NextTool, Team, Tool, ToolError, ToolOutput};

pub(super) struct Tools<'a> {
    team: &'a Team,
    /// The acting agent's tools from servers.
    remote: Vec<Tool>,
    running: JoinSet<Input>,
    children: Option<Box<Children>>,
}

impl<'a> Tools<'a> {
    pub fn new(team: &'a Team) -> Self {
        Self {
            team,
            remote: Vec::new(),
            running: JoinSet::new(),
            children: None,
        }
    }

    #[cfg_attr(not(feature = "mcp"), expect(unused_variables))]
    pub async fn list_remote(
        &mut self,
        agent: usize,
        context: &Context,
    ) -> Result<Vec<Arc<ToolSpec>>, Error> {
        #[cfg(feature = "mcp")]
        {
            let team = &self.team.0;
            let lists = team.source.agents[agent]
                .servers
                .iter()
                .map(|server| server.tools(context, &team.secrets));
            self.remote = futures_util::future::try_join_all(lists).await?.concat();
        }
        Ok(self.remote.iter().map(|tool| tool.spec.clone()).collect())
    }

    /// Starts these calls, and waits until one of all that are running ends, or a delegate has records to store.
    pub async fn run(&mut self, calls: Vec<Invocation>, context: &Context) -> Input {
        for Invocation {
            agent,
            index,
            call,
            key,
            delegation,
            transfer_result,
        } in calls
        {
            let member = &self.team.0.source.agents[agent];
            if let (Some(result), []) = (&transfer_result, &member.middleware[..]) {
                // A transfer runs alone, and with no middleware there is nothing to wait for.
                return Input::ToolEnded(index, ToolEnd::Done(result.clone(), None));
            }
            let tool = member
                .tools
                .iter()
                .chain(&self.remote)
                .find(|tool| tool.spec.name == call.name);
            let tool = tool
                .filter(|_| transfer_result.is_none())
                .map(|tool| (tool.clone(), tool.timeout));
            let call = Call {
                agent: member.spec.id.clone(),
                tool: call.name,
                arguments: call.arguments,
                key,
                context: context.clone(),
            };
            let child = delegation.map(|work| {
                let parent = self.children.get_or_insert_default().parent(index);
                child::work(self.team.clone(), *work, parent).shared()
            });
            let team = self.team.0.clone();
            self.running.spawn(async move {
                let innermost = |call| match (&tool, &child) {
                    (_, Some(child)) => child.clone().boxed(),
                    (Some((handler, _)), _) => handler.call(call, team.secrets.clone()),
                    (None, None) => {
                        let result = transfer_result.clone().map(ToolOutput::from);
                        std::future::ready(
                            result.ok_or_else(|| ToolError::Failed("the tool is gone".into())),
                        )
                        .boxed()
                    }
                };
                let work = NextTool {
                    layers: &team.source.agents[agent].middleware,
                    tool: &innermost,
                }
                .run(call);
                let timeout = tool
                    .as_ref()
                    .map_or(DEFAULT_TIMEOUT, |(_, timeout)| *timeout);
                // A delegate is bounded by its turns.
                let timeout = if child.is_some() {
                    Duration::MAX
                } else {
                    timeout
                };
                let result = match tokio::time::timeout(
                    timeout,
                    AssertUnwindSafe(work).catch_unwind(),
                )
                .await
                {
                    Ok(Ok(result)) => result,
                    Ok(Err(_)) => Err(ToolError::Failed("the tool panicked".into())),
                    Err(_) => Err(ToolError::Unknown(format!(
                        "the tool timed out after {timeout:?}"
                    ))),
                };
                Input::ToolEnded(index, ending(result))
            });
        }
        // Tasks catch their panics, so one fails to join only when the runtime shuts down.
        let ended = async {
            self.running
                .join_next()
                .await
                .and_then(Result::ok)
                .unwrap_or(Input::Cancel)
        };
        let Some(children) = &mut self.children else {
            return ended.await;
        };
        tokio::select! {
            // A call must not end ahead of its delegate's records.
            biased;
            input = children.next() => input,
            input = ended => input,
        }
    }

    /// Tells the delegate whose records came last that they are stored.
    pub fn acknowledge(&mut self) {
        self.children
            .iter_mut()
            .for_each(|children| children.acknowledge());
    }

    /// Stops all that are running, and returns the end of one that had finished anyway, if any.
    pub async fn stop(&mut self) -> Option<Input> {
        self.running.abort_all();
        if let Some(input) = self
            .children
            .as_mut()
            .and_then(|children| children.try_next())
        {
            return Some(input);
        }
        while let Some(joined) = self.running.join_next().await {
            if let Ok(input) = joined {
                return Some(input);
            }
        }
        None
    }
}

fn ending(result: Result<ToolOutput, ToolError>) -> ToolEnd {
    let shorten = |mut why: String| {
        why.truncate(why.floor_char_boundary(4000));
        why
    };
    match result {
        Ok(output) if output.value.as_str().len() > MAX_OUTPUT_BYTES => {
            ending(Err(ToolError::too_large()))
        }
        Ok(ToolOutput { value, transfer }) => {
            ToolEnd::Done(value, transfer.map(|it| (it.to, it.reason)))
        }
        Err(ToolError::Failed(why)) => ToolEnd::Failed(shorten(why)),
        Err(ToolError::Fatal(error)) => ToolEnd::Failed(shorten(error.message().into())),
        Err(ToolError::Unknown(why)) => ToolEnd::Lost(shorten(why)),
    }
}
