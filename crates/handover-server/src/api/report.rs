//! The route that says what the team did.

use axum::Json;
use handover::Name;
use handover::store::{MAX_REPORT_LIMIT, Report, ReportQuery};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::ApiError;
use crate::extract::{ApiRequest, Query};

/// The query of a request for a report.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Parameters {
    /// Covers only the runs since then: a duration such as `7d`, or a date or a time in UTC.
    since: Option<String>,
    /// Covers only the threads of the team with this name.
    team: Option<Name>,
    /// The most conversations to list of each kind. The default is 20.
    #[schemars(range(max = MAX_REPORT_LIMIT))]
    limit: Option<usize>,
}

/// Returns the report.
pub(crate) async fn read(
    request: ApiRequest,
    Query(parameters): Query<Parameters>,
) -> Result<Json<Report>, ApiError> {
    let query = ReportQuery {
        since: parameters.since.as_deref().map(str::parse).transpose()?,
        team: parameters.team,
        threads: None,
        limit: parameters.limit,
    };
    Ok(Json(request.state.store.report(&query).await?))
}
