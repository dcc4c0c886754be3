//! Models that are Python functions, and scripted ones.

use std::collections::BTreeMap;

use handover::{
    Code, Complete, Deltas, Error, Json, Model, ModelError, ProviderFailure, Reply, Request,
    async_trait,
};
use pyo3::prelude::*;
use serde_json::{Value, json};

use super::reply::WrittenReply;
use crate::bridge::{Function, Raised, Returned, Step, raise};
use crate::{json, messages};

/// A model as `_blueprint.py` defines it.
#[derive(Clone, FromPyObject)]
pub enum ModelDefinition {
    Script(Script),
    Function {
        function: Function,
        retries: Option<usize>,
    },
}

impl ModelDefinition {
    /// Creates the model.
    pub fn to_model(&self, name: &str) -> Model {
        match self {
            Self::Script(Script(script)) => Model::custom(name, script.clone()),
            Self::Function { function, retries } => {
                let model = Model::custom(name, FunctionModel(function.clone()));
                match retries {
                    Some(retries) => model.retries(*retries),
                    None => model,
                }
            }
        }
    }
}

struct FunctionModel(Function);

#[async_trait]
impl Complete for FunctionModel {
    async fn complete(
        &self,
        request: &Request<'_>,
        deltas: &Deltas<'_>,
    ) -> Result<Reply, ModelError> {
        let function = &self.0;
        let invocation = function.invoke(&write_request(request));
        let mut invocation = invocation.map_err(|raised| model_error(function, raised))?;

        loop {
            match invocation.next().await {
                Step::Asked(_, delta) => deltas.push(&json::read::<String>("a delta", &delta)?),
                Step::Ended(result) => return read_reply(function, result),
            }
        }
    }
}

/// Writes a request as Python reads it. Its messages and tools are in OpenAI's chat format.
pub(super) fn write_request(request: &Request<'_>) -> Value {
    let mut tools = Vec::new();
    for tool in &request.tools {
        let function = json!({
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.parameters.json(),
        });
        tools.push(json!({"type": "function", "function": function}));
    }

    let output_schema: Option<&Json> = request.output.as_ref().map(|schema| schema.json());
    json!({
        "agent": request.agent,
        "instructions": request.instructions,
        "messages": messages::write_all(request.messages.iter().map(AsRef::as_ref)),
        "question": request.question(),
        "tools": tools,
        "tool_choice": request.tool_choice,
        "output_schema": output_schema,
        "temperature": request.settings.temperature,
        "max_tokens": request.settings.max_tokens,
        "body": request.settings.body,
        "context": request.context,
    })
}

/// Reads what came of a function that gives a model's reply.
pub(super) fn read_reply(
    function: &Function,
    result: Result<Returned, Raised>,
) -> Result<Reply, ModelError> {
    match result {
        Ok(returned) => Ok(returned.read::<WrittenReply>()?.into()),
        Err(raised) => Err(model_error(function, raised)),
    }
}

pub(super) fn model_error(function: &Function, raised: Raised) -> ModelError {
    match raised {
        Raised::Provider {
            status,
            body,
            headers,
        } => {
            let failure = ProviderFailure::from_status(status, &body);
            failure.with_headers(headers).into()
        }
        Raised::Unknown(cause) => ProviderFailure::from_connection_error(cause).into(),
        other => function.error(other, Code::Provider).into(),
    }
}

/// A model that gives prepared replies.
#[derive(Clone)]
#[pyclass(frozen, from_py_object, module = "handover._native")]
pub struct Script(handover::Script);

#[pymethods]
impl Script {
    /// Takes the JSON of each agent's replies.
    #[new]
    fn new(replies: &str) -> PyResult<Self> {
        let replies: Result<BTreeMap<String, Vec<WrittenReply>>, Error> =
            json::read("the script", replies);

        let mut script = handover::Script::new();
        for (agent, replies) in replies.map_err(raise)? {
            script = script.agent(&agent, replies.into_iter().map(Reply::from));
        }
        Ok(Self(script))
    }

    /// Returns the JSON of the requests so far.
    fn requests(&self) -> String {
        let requests: Vec<Value> = self.0.requests().iter().map(write_request).collect();
        json::write(&requests)
    }
}
