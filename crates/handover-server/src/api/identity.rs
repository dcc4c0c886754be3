//! The routes about people: who a request is from, tokens for others, and forgetting a customer.

use std::time::Duration;

use axum::Json;
use handover::{Code, Context, Error, Name, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::auth::{Identity, Role};
use crate::error::{ApiError, invalid_input};
use crate::extract::{ApiRequest, JsonBody, Path};

/// How long a token lasts, unless its request says otherwise.
const DEFAULT_LIFETIME: Duration = Duration::from_hours(1);

/// No token can be revoked by itself, so none lasts longer than these.
const MAX_CUSTOMER_LIFETIME: Duration = Duration::from_hours(24);
const MAX_OPERATOR_LIFETIME: Duration = Duration::from_hours(30 * 24);

/// Who a request is from.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Me {
    role: Role,
    /// The customer's id, or the operator's name.
    user: Option<Name>,
    /// When the token expires, in milliseconds since 1970.
    expires_at: Option<Timestamp>,
}

/// Tells callers who they are. The context is left out, since a customer may not read it.
pub(crate) async fn me(request: ApiRequest) -> Json<Me> {
    let identity = request.caller.identity;
    Json(Me {
        role: identity.role,
        user: identity.user,
        expires_at: identity.expires_at,
    })
}

/// A request for a token. It has either a `user` or an `operator`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TokenRequest {
    /// The id of the customer. It takes the applications' token.
    user: Option<Name>,
    /// An object of up to 4 KiB, whose keys win over all others in the customer's context.
    context: Option<handover::Json>,
    /// The name of the operator. It takes the operators' own token.
    operator: Option<Name>,
    /// The seconds until the token expires: 3,600 by default, and at most a day for a customer and
    /// 30 days for an operator.
    #[schemars(range(min = 1))]
    expires_in: Option<u64>,
}

/// A token for one customer or operator.
#[derive(Serialize, JsonSchema)]
pub(crate) struct MintedToken {
    token: String,
    /// When the token expires, in milliseconds since 1970.
    expires_at: Option<Timestamp>,
}

/// Mints a token for one customer or operator.
pub(crate) async fn mint(
    request: ApiRequest,
    JsonBody(body): JsonBody<TokenRequest>,
) -> Result<Json<MintedToken>, ApiError> {
    let identity = identity_to_mint(&request.caller.identity, body)?;
    Ok(Json(MintedToken {
        token: request.state.authenticator.mint(&identity)?,
        expires_at: identity.expires_at,
    }))
}

/// Returns the identity that a request asks for, if the minter may give it out.
fn identity_to_mint(minter: &Identity, body: TokenRequest) -> Result<Identity, Error> {
    // Otherwise a token could outlive its own expiry, or take another name.
    let is_named_operator = minter.role == Role::Operator && minter.user.is_some();
    if minter.expires_at.is_some() || is_named_operator {
        return Err(cannot_mint(
            "a token that expires or names an operator mints none",
        ));
    }

    match (body.user, body.operator) {
        (Some(user), None) => {
            if minter.role != Role::Application {
                return Err(cannot_mint("only an application mints a customer's token"));
            }
            let mut identity = Identity::customer(user);
            identity.context = context_to_mint(minter, body.context.as_ref())?;
            Ok(identity.expires_in(lifetime(body.expires_in, MAX_CUSTOMER_LIFETIME)?))
        }
        (None, Some(name)) => {
            if minter.role != Role::Operator {
                return Err(cannot_mint(
                    "an application cannot mint an operator's token",
                ));
            }
            if body.context.is_some() {
                let message = "an operator's token has no `context`";
                return Err(invalid_input(message, "leave it out"));
            }
            let mut identity = Identity::new(Role::Operator).with_user(name);
            identity.context = minter.context.clone();
            Ok(identity.expires_in(lifetime(body.expires_in, MAX_OPERATOR_LIFETIME)?))
        }
        _ => Err(invalid_input(
            "a token is for either a `user` or an `operator`",
            "send exactly one of them",
        )),
    }
}

/// Returns the context for a customer's token. The keys that bind the minter bind the token too.
fn context_to_mint(
    minter: &Identity,
    asked: Option<&handover::Json>,
) -> Result<Option<Context>, Error> {
    match asked {
        Some(asked) => Ok(Some(minter.context_over(Context::new(asked)?)?)),
        None => Ok(minter.context.clone()),
    }
}

fn lifetime(seconds: Option<u64>, max: Duration) -> Result<Duration, Error> {
    let Some(seconds) = seconds else {
        return Ok(DEFAULT_LIFETIME);
    };
    if !(1..=max.as_secs()).contains(&seconds) {
        let message = format!("`expires_in` is not from 1 to {} seconds", max.as_secs());
        return Err(invalid_input(
            message,
            "mint a new token when this one expires",
        ));
    }
    Ok(Duration::from_secs(seconds))
}

fn cannot_mint(message: &str) -> Error {
    let hint = "send `user` with the applications' token, or `operator` with the operators' own";
    Error::new(Code::Forbidden, message, hint)
}

/// The path of a route about one customer.
#[derive(Deserialize)]
pub(crate) struct UserPath {
    user: String,
}

/// The confirmation that a customer was forgotten.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Forgotten {
    user: String,
    /// The number of threads that were deleted.
    deleted: usize,
}

/// Deletes all of a customer's threads.
pub(crate) async fn forget(
    request: ApiRequest,
    Path(UserPath { user }): Path<UserPath>,
) -> Result<Json<Forgotten>, ApiError> {
    let deleted = request.state.store.forget_user(&user).await?;
    Ok(Json(Forgotten { user, deleted }))
}
