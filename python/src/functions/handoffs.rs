//! The Python functions that shape a handoff: conditions, instructions, filters and routers.

use handover::{Code, Context, Error, History, Route, RouteChoice, RouteRequest, async_trait};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::bridge::Function;
use crate::messages::{self, Edit};

/// Turns a function of the context, such as a condition, into one that the engine can call.
pub fn read_from_context<Output: DeserializeOwned>(
    function: &Function,
) -> impl Fn(&Context) -> Result<Output, Error> + use<Output> {
    let function = function.clone();
    move |context| {
        function
            .call_blocking(context, Code::InvalidContext)?
            .read()
    }
}

/// What a filter leaves of a history.
#[derive(Default, Deserialize)]
struct Filtered {
    messages: Vec<Edit>,
    notes: Vec<String>,
}

/// Has a function filter a history.
///
/// If the function fails, the receiver sees no earlier message, since any may have been secret.
pub fn filter_with(function: &Function, history: &mut History<'_>) {
    let input = json!({
        "messages": messages::write_all(history.messages()),
        "context": history.context(),
    });
    let returned = function.call_blocking(&input, Code::InvalidContext);
    let filtered = returned.and_then(|returned| returned.read());
    let Filtered { messages, notes } = filtered.unwrap_or_else(|error| {
        tracing::warn!(target: "handover", "{}, so its filter keeps nothing", error.message());
        Filtered::default()
    });

    // Each message is either dropped, or kept with perhaps a new text.
    let mut kept = vec![None; history.messages().len()];
    for edit in messages {
        let (position, text) = match edit {
            Edit::Keep(position) => (position, None),
            Edit::Rewrite(position, text) => (position, Some(text)),
            Edit::Add(_) => continue,
        };
        if let Some(slot) = kept.get_mut(position) {
            *slot = Some(text);
        }
    }

    let mut slots = kept.iter();
    history.retain(|_| slots.next().is_some_and(Option::is_some));
    let texts: Vec<Option<String>> = kept.into_iter().flatten().collect();
    if texts.iter().any(Option::is_some) {
        let mut texts = texts.into_iter();
        history.rewrite(|message| {
            if let Some(Some(text)) = texts.next() {
                message.set_text(text);
            }
        });
    }
    for note in notes {
        history.note(note);
    }
}

/// A router that is a Python function. If the function fails, the model decides.
pub struct FunctionRouter(pub Function);

#[async_trait]
impl Route for FunctionRouter {
    async fn route(&self, request: &RouteRequest) -> Option<RouteChoice> {
        let input = json!({
            "agent": request.agent,
            "message": request.message,
            "has_earlier_messages": request.has_earlier_messages,
            "handoffs": request.handoffs,
            "context": request.context,
        });

        let returned = self.0.call_in_time(&input, Code::InvalidContext).await;
        let agent: Option<String> = returned.ok()?.read().ok()?;
        agent.map(RouteChoice::to)
    }
}
