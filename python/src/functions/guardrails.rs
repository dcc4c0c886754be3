//! Guardrails that are Python functions.

use handover::{Error, Guardrail, Inspection, TeamFile, Verdict};
use pyo3::prelude::*;
use serde_json::json;

use crate::bridge::Function;
use crate::json;

/// A guardrail as `_blueprint.py` defines it.
#[derive(Clone, FromPyObject)]
pub struct GuardrailDefinition {
    pub name: String,
    function: Function,
    /// The keys of its table in a team file, as JSON.
    table: String,
}

impl GuardrailDefinition {
    /// Creates the guardrail.
    pub fn to_guardrail(&self) -> Result<Guardrail, Error> {
        let function = self.function.clone();
        let check = move |inspection| inspect(function.clone(), inspection);

        let table = json::read("its settings", &self.table)?;
        let guardrail =
            TeamFile::configure_guardrail(Guardrail::fallible(&self.name, check), table);
        guardrail.map_err(|error| error.within(format!("the guardrail `{}`", self.name)))
    }
}

async fn inspect(function: Function, inspection: Inspection) -> Result<Verdict, String> {
    let input = json!({
        "text": inspection.text,
        "stage": inspection.stage,
        "is_json": inspection.is_json,
        "agent": inspection.agent,
        "tool": inspection.tool,
        "context": inspection.context,
    });

    let returned = function.call(&input).await;
    let returned = returned.map_err(|raised| raised.text())?;
    returned.read().map_err(|error| error.message().to_owned())
}
