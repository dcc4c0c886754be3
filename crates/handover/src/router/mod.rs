//! Routers, which decide clear cases without a model call.
//!
//! [`Route`] is the trait. The module `builtin` is our implementation of it, which learns from
//! example messages and needs the cargo feature `router`.

#[cfg(feature = "router")]
mod builtin;
mod traffic;

use async_trait::async_trait;
use handover_core::{Context, Error, Name, Text};

#[cfg(feature = "router")]
pub(crate) use self::builtin::progress_bar;
#[cfg(feature = "router")]
pub use self::builtin::{Example, Examples, Router};
pub use self::traffic::{RouterStatus, Traffic};

/// A router, which may pick a handoff for a message before the agent's model is called.
///
/// A router is asked when its agent starts a run. Its choice is an ordinary transfer, so
/// conditions, guardrails, approval, filters and the loop rules all apply. Give one to an agent
/// with [`Agent::router`](crate::Agent::router).
///
/// ```
/// use handover::{Route, RouteChoice, RouteRequest, async_trait};
///
/// struct Keywords;
///
/// #[async_trait]
/// impl Route for Keywords {
///     async fn route(&self, request: &RouteRequest) -> Option<RouteChoice> {
///         if request.message.contains("invoice") {
///             return Some(RouteChoice::to("billing"));
///         }
///         None
///     }
/// }
/// ```
#[async_trait]
pub trait Route: Send + Sync + 'static {
    /// Returns the agent that should get the message, or `None` to let the model decide.
    ///
    /// The model also decides if the choice is not among [`RouteRequest::handoffs`].
    async fn route(&self, request: &RouteRequest) -> Option<RouteChoice>;

    /// Returns whether the router, if it is the root's, is also asked about the messages that other
    /// agents hold. It then moves the conversation by their handoffs, directly or through the root.
    fn reads_later_messages(&self) -> bool {
        false
    }

    /// Does any slow setup ahead of the first message, and returns whether the router can route.
    ///
    /// [`Team::prepare`](crate::Team::prepare) calls this method. An application may skip that, so
    /// [`route`](Self::route) must work without it.
    async fn prepare(&self) -> bool {
        true
    }

    /// Returns the reasons why the router cannot work for `agent`, whose handoffs lead to the
    /// agents in `handoffs`. Any error here keeps the team from being built.
    fn errors(&self, agent: &str, handoffs: &[&str]) -> Vec<Error> {
        let _ = (agent, handoffs);
        Vec::new()
    }

    /// Returns what is allowed but probably not meant, for
    /// [`Team::warnings`](crate::Team::warnings). The parameters are those of
    /// [`errors`](Self::errors).
    fn warnings(&self, agent: &str, handoffs: &[&str]) -> Vec<Error> {
        let _ = (agent, handoffs);
        Vec::new()
    }

    /// Returns whether the router looks at what the models did, to learn or to check itself. Only
    /// then are the three methods below called.
    fn follows_traffic(&self) -> bool {
        false
    }

    /// Has the router follow this traffic in the background from now on.
    ///
    /// This is called for each message of a stored thread, so it must return at once.
    fn follow(&self, traffic: Traffic) {
        let _ = traffic;
    }

    /// Takes in the traffic as it is now, for [`Team::learn`](crate::Team::learn).
    async fn catch_up(&self, traffic: Traffic) -> Result<(), Error> {
        let _ = traffic;
        Ok(())
    }

    /// Returns how the router of `agent` is doing, for [`Team::routers`](crate::Team::routers).
    fn status(&self, agent: &str) -> RouterStatus {
        RouterStatus::of(agent)
    }
}

/// A message that a [router](Route) is asked about.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RouteRequest {
    /// The agent that the router belongs to.
    pub agent: Name,
    /// The agent that holds the conversation, if that is another one. See
    /// [`Route::reads_later_messages`].
    pub holder: Option<Name>,
    /// The user's message.
    pub message: Text,
    /// Whether the agent that holds the conversation has seen earlier messages, which this one may refer to.
    pub has_earlier_messages: bool,
    /// The agents that the message can be transferred to at this moment.
    pub handoffs: Vec<Name>,
    /// The run's context.
    pub context: Context,
}

/// The agent that a [router](Route) has picked for a message.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RouteChoice {
    /// The agent that should get the message.
    pub to: Name,
    /// How sure the router is, from 0 to 1. The `handoff.start` event reports this number.
    pub confidence: Option<f64>,
    /// Whether the choice is only logged, as a `router.audit` event, and the model decides.
    pub is_audit: bool,
}

impl RouteChoice {
    /// Creates the choice of `agent`, with no stated confidence.
    pub fn to(agent: impl Into<Name>) -> Self {
        Self {
            to: agent.into(),
            confidence: None,
            is_audit: false,
        }
    }

    /// Sets how sure the router is, from 0 to 1.
    #[must_use]
    pub fn confidence(mut self, confidence: f64) -> Self {
        self.confidence = Some(confidence);
        self
    }

    /// Lets the model decide anyway, so that the two choices can be compared.
    #[must_use]
    pub fn audit(mut self) -> Self {
        self.is_audit = true;
        self
    }
}
