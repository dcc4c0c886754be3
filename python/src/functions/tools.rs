//! Tools, and sources of tools, that are Python functions.

use handover::{
    Call, Code, Error, Json, Question, TeamFile, Text, Tool, ToolError, ToolOutput, ToolSource,
    ToolsRequest, Transfer, async_trait,
};
use pyo3::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::bridge::{Function, Raised, Returned};
use crate::json;
use crate::messages::File;

/// A tool as `_blueprint.py` defines it.
#[derive(Clone, FromPyObject)]
pub struct ToolDefinition {
    name: String,
    function: Function,
    /// The keys of its table in a team file, as JSON.
    table: String,
    confirm: Option<Function>,
    /// Whether the function is declared to return a transfer.
    may_transfer: bool,
}

impl ToolDefinition {
    /// Creates the tool.
    pub fn to_tool(&self) -> Result<Tool, Error> {
        let function = self.function.clone();
        let run = move |call: Call| run_tool(function.clone(), call);

        let mut tool = Tool::new(&self.name, run).expect_transfers(self.may_transfer);
        if let Some(write) = self.confirm.clone() {
            tool = tool.confirm(Question::try_from_call(move |arguments, context| {
                let input = (arguments, context);
                write.call_blocking(&input, Code::InvalidContext)?.read()
            }));
        }

        let table = json::read("its settings", &self.table)?;
        let tool = TeamFile::configure_tool(tool, table);
        tool.map_err(|error| error.within(format!("the tool `{}`", self.name)))
    }
}

async fn run_tool(function: Function, call: Call) -> Result<ToolOutput, ToolError> {
    let result = function.call(&CallView::of(&call)).await;
    read_output(result)?.into_output()
}

/// A call as Python reads it.
#[derive(Serialize)]
pub(super) struct CallView<'a> {
    thread: Option<&'a str>,
    run: &'a str,
    agent: &'a str,
    tool: &'a str,
    key: &'a str,
    arguments: &'a Json,
    context: &'a Json,
}

impl<'a> CallView<'a> {
    pub(super) fn of(call: &'a Call) -> Self {
        Self {
            thread: call.thread.as_deref(),
            run: &call.run,
            agent: &call.agent,
            tool: &call.tool,
            key: &call.key,
            arguments: &call.arguments,
            context: call.context.as_json(),
        }
    }
}

/// A tool's result as Python writes it.
#[derive(Deserialize)]
pub(super) struct Output {
    value: Json,
    sets: Map<String, Value>,
    transfer: Option<(String, Text)>,
    attachments: Vec<File>,
}

impl Output {
    pub(super) fn into_output(self) -> Result<ToolOutput, ToolError> {
        let output = ToolOutput::from(self.value.clone());
        self.applied_to(output)
    }

    /// Gives `output` this value, and adds all else that this result has.
    pub(super) fn applied_to(self, mut output: ToolOutput) -> Result<ToolOutput, ToolError> {
        output.value = self.value;
        output.sets.extend(self.sets);
        if let Some((agent, reason)) = self.transfer {
            output = output.and(Transfer::to(&agent).reason(reason));
        }
        for file in self.attachments {
            output = output.attach(file.into_attachment().map_err(unreadable)?);
        }
        Ok(output)
    }
}

/// Reads what came of a function that gives a tool's result.
pub(super) fn read_output(result: Result<Returned, Raised>) -> Result<Output, ToolError> {
    match result {
        Ok(returned) => returned.read().map_err(unreadable),
        Err(Raised::Error(error)) => Err(error.into()),
        Err(raised @ (Raised::Unknown(_) | Raised::Cancelled)) => {
            Err(ToolError::Unknown(raised.text()))
        }
        Err(raised) => Err(ToolError::Failed(raised.text())),
    }
}

/// The tool has run by the time that its result is read, so the call has not simply failed.
fn unreadable(error: Error) -> ToolError {
    ToolError::Unknown(error.message().into())
}

/// A source of tools that is a Python function.
pub struct FunctionSource(pub Function);

#[async_trait]
impl ToolSource for FunctionSource {
    async fn tools(&self, request: &ToolsRequest) -> Result<Vec<Tool>, Error> {
        let context = json!(request.context);
        match self.0.call_in_time(&context, Code::Tool).await? {
            Returned::Tools(tools) => tools.iter().map(ToolDefinition::to_tool).collect(),
            Returned::Json(_) | Returned::Team(_) => unreachable!("its handler returns tools"),
        }
    }

    fn name(&self) -> Option<&str> {
        Some(self.0.name())
    }
}
