//! The team as one model behind OpenAI's Chat Completions and Responses APIs.
//!
//! Each API reads its request into a [`Chat`], and writes the answer in its own format. All that
//! lies between is shared: which thread a request belongs to, and whether it repeats another.
//!
//! Only what users and assistants said is taken from a client. Its system messages, tools, calls
//! and results are left out.

mod anchor;
mod answer;
pub(crate) mod completions;
mod digests;
pub(crate) mod models;
mod named;
pub(crate) mod responses;
mod unnamed;
mod wire;

use handover::{Context, Error, Message, Name, Run, Sending, Timestamp};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::anchor::Anchor;
use self::answer::{Placement, Receipt};
use self::digests::{Digest, Digests};
pub(crate) use self::unnamed::{LocalRequests, THREAD_PREFIX as UNNAMED_PREFIX};
use crate::auth::Role;
use crate::chat::{answer_last_message, no_new_message};
use crate::clock::unix_millis;
use crate::error::status_of;
use crate::extract::ApiRequest;

/// For how long an equal request may be taken for a repeat of an earlier one without proof.
const RECENT_MILLIS: Timestamp = 3600 * 1000;

/// The fields of a request's body that say who its end user is.
#[derive(Deserialize, JsonSchema)]
struct EndUser {
    /// The id of the customer whom the thread belongs to. A customer may not send it.
    user: Option<Value>,
    /// The same as `user`, under its newer name.
    safety_identifier: Option<Value>,
}

impl EndUser {
    fn is_sent(&self) -> bool {
        self.user.is_some() || self.safety_identifier.is_some()
    }

    /// Returns the values that name someone.
    fn names(&self) -> impl Iterator<Item = &Value> {
        let values = [&self.user, &self.safety_identifier].into_iter().flatten();
        values.filter(|value| *value != "")
    }

    /// Returns the end user's id. Some clients send an object, which is none.
    fn id(&self) -> Option<Name> {
        self.names().find_map(Value::as_str).map(Name::from)
    }
}

/// Decides on which thread, and by which run, a chat's new message is answered.
async fn place(request: &ApiRequest, chat: Chat) -> Result<Placement, Error> {
    let placement = match chat.named_thread.clone() {
        Some(thread) => named::place(request, chat, thread).await,
        None => unnamed::place(request, chat).await,
    };
    if let Err(error) = &placement
        && status_of(error).is_server_error()
    {
        request.state.report(error);
    }
    placement
}

/// A client's conversation, and what is known of who sent it.
struct Chat {
    /// The messages, of which the last is the user's.
    conversation: Vec<Message>,
    digests: Digests,
    /// Whether the conversation is only what follows an answer that the client named by its id.
    is_anchored: bool,
    /// The thread, if the client has named one.
    named_thread: Option<Name>,
    /// Stands for the caller, the end user and the context.
    sender: Digest,
    /// Whether the request says who its end user is.
    names_user: bool,
    /// The customer whom the request gives its thread to.
    owner: Option<Name>,
    /// Whether the client says that it has sent this request before, as OpenAI's own clients do.
    is_retry: bool,
}

/// What a request says of its conversation, in either API.
struct ChatInput<'a> {
    conversation: Vec<Message>,
    /// The earlier answer that the conversation goes on from, if the client names one by its id.
    anchor: Option<&'a Anchor>,
    named_thread: Option<Name>,
    end_user: &'a EndUser,
}

impl Chat {
    fn new(request: &ApiRequest, input: ChatInput<'_>) -> Result<Self, Error> {
        let Some(Message::User(_)) = input.conversation.last() else {
            return Err(no_new_message());
        };

        let identity = &request.caller.identity;
        if input.end_user.is_sent() {
            identity.check_may_send("user")?;
        }

        let EndUser {
            user,
            safety_identifier,
        } = input.end_user;
        let mut parts = identity_parts(request)?;
        parts.push(context_value(request.context()?.as_ref())?);
        parts.extend([json!(user), json!(safety_identifier)]);
        let sender = digest_of(parts);

        // A thread's name says whose conversation it is. Without one, only the sender does.
        let mut scope = Digest::default();
        if input.named_thread.is_none() {
            scope = scope.then(&["unnamed", request.state.team().name(), sender.as_str()]);
        }
        let digests = match input.anchor {
            Some(anchor) => anchor.digests(&scope, &input.conversation),
            None => Digests::new(&scope, &input.conversation),
        };

        let is_customer = identity.customer_id().is_some();
        let retries = request.header("x-stainless-retry-count")?;
        Ok(Self {
            conversation: input.conversation,
            digests,
            is_anchored: input.anchor.is_some(),
            named_thread: input.named_thread,
            sender,
            names_user: is_customer || input.end_user.names().next().is_some(),
            owner: input.end_user.id(),
            is_retry: retries.is_some_and(|count| count != "0"),
        })
    }

    /// Returns the text of the user's new message.
    fn new_text(&self) -> &str {
        self.conversation.last().map_or("", Message::text)
    }

    /// Prepares the run that answers the new message on a thread.
    fn send_to(&self, request: &ApiRequest, thread: &str) -> Result<Run<Sending>, Error> {
        let run = answer_last_message(request, thread, &self.conversation)?;
        match &self.owner {
            Some(owner) => Ok(run.user(owner)),
            None => Ok(run),
        }
    }
}

/// Returns the thread that the request's header names.
fn thread_in_header(request: &ApiRequest) -> Result<Option<Name>, Error> {
    Ok(request.header("x-thread-id")?.map(Name::from))
}

/// Returns what tells the request's caller from all others.
fn identity_parts(request: &ApiRequest) -> Result<Vec<Value>, Error> {
    let identity = &request.caller.identity;
    // A customer keeps their chats when their next token has another context.
    if let Some(customer) = identity.customer_id() {
        return Ok(vec![json!(identity.role), json!(customer)]);
    }
    Ok(vec![
        json!(identity.role == Role::Operator),
        json!(identity.user),
        context_value(identity.context.as_ref())?,
    ])
}

/// Returns a digest of some values, in which the order of an object's keys does not count.
fn digest_of(parts: Vec<Value>) -> Digest {
    let mut list = Value::Array(parts);
    list.sort_all_objects();
    Digest::default().then(&[&list.to_string()])
}

fn context_value(context: Option<&Context>) -> Result<Value, Error> {
    match context {
        Some(context) => context.read(),
        None => Ok(json!({})),
    }
}

fn is_recent(time: Timestamp) -> bool {
    unix_millis().saturating_sub(time) < RECENT_MILLIS
}
