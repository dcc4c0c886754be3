//! The one model that the server has, which is the team.

use axum::Json;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::extract::Path;

/// The name under which the server lists that model.
pub(super) const MODEL: &str = "handover";

/// The path of a request for one model.
#[derive(Deserialize)]
pub(crate) struct ModelPath {
    model: String,
}

/// Lists the team as the only model.
pub(crate) async fn list() -> Json<Value> {
    Json(json!({"object": "list", "data": [describe(MODEL)]}))
}

/// Describes the team under the name that is asked for, since it answers to any.
pub(crate) async fn read(Path(ModelPath { model }): Path<ModelPath>) -> Json<Value> {
    Json(describe(&model))
}

fn describe(id: &str) -> Value {
    json!({"id": id, "object": "model", "created": 0, "owned_by": MODEL})
}
