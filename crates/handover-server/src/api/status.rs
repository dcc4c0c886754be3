//! The routes that load balancers and Prometheus ask about this process.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::ApiError;
use crate::state::ServerState;

/// The answer of a server that takes work.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Health {
    /// This is always `ok`.
    status: &'static str,
}

/// Answers with an error once the server drains.
///
/// The store is not asked, so that its outage does not get every replica restarted.
pub(crate) async fn health(
    State(state): State<Arc<ServerState>>,
) -> Result<Json<Health>, ApiError> {
    state.runs.ensure_open()?;
    Ok(Json(Health { status: "ok" }))
}

/// Returns the metrics in Prometheus's text format.
pub(crate) async fn metrics(State(state): State<Arc<ServerState>>) -> impl IntoResponse {
    state.metrics.set_active_runs(state.runs.active());
    state.metrics.routers.set(&state.team().routers());

    let headers = [(CONTENT_TYPE, prometheus::TEXT_FORMAT)];
    (headers, state.metrics.encode())
}
