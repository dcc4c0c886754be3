//! The built-in router, which learns from example messages and runs in this process.
//!
//! The embedding model and the classifier are in the crate `handover-router`. This module fetches
//! the model, caches what was learned, and decides which messages are clear enough to route.
//! `learning` follows what the models do in a store.

mod cache;
mod examples;
mod hub;
mod learned;
mod learning;
mod progress;
mod setup;
mod wording;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use async_trait::async_trait;
use handover_core::{Code, Error};
use handover_router::MAX_EXAMPLES;

pub use self::examples::{Example, Examples};
use self::learned::{Learned, to_three_decimals};
use self::learning::Learning;
pub(crate) use self::progress::progress_bar;
use self::setup::Setup;
use crate::plumbing::backoff::Backoff;
use crate::plumbing::id::random;
use crate::plumbing::terminal::printable;
use crate::router::{Route, RouteChoice, RouteRequest, RouterStatus, Traffic};

const DEFAULT_PRECISION: f32 = 0.98;
const VALID_PRECISIONS: Range<f32> = 0.5..1.0;
/// The share of its sure cases that a router which learns leaves to the model, unless told otherwise.
const DEFAULT_AUDIT: f32 = 0.02;

/// The pauses between attempts to get the embedding model.
const MODEL_BACKOFF: Backoff =
    Backoff::new(Duration::from_millis(500), Duration::from_secs(300)).with_jitter();

/// A router that learns from example messages. It routes the clear cases, and leaves the rest to
/// its agent's model.
///
/// Its choice is an ordinary transfer, so conditions, guardrails, approval, filters and the loop
/// rules all apply. Given whole conversations, or told to [`learn`](Self::learn), the root's router
/// also moves a conversation whose topic has changed. Clones share what the router has learned.
///
/// ```no_run
/// # use handover::{Agent, Examples, Router};
/// let router = Router::new(Examples::from_file("routes.csv")?).precision(0.98);
/// let triage = Agent::new("triage").handoff("billing").handoff("technical").router(router);
/// # Ok::<(), handover::Error>(())
/// ```
#[derive(Clone)]
pub struct Router {
    settings: Settings,
    shared: Arc<Shared>,
}

/// All that the user chooses about a router.
#[derive(Clone)]
struct Settings {
    examples: Examples,
    precision: f32,
    learn: bool,
    audit: Option<f32>,
    model: ModelSource,
    on_notice: Arc<dyn Fn(&Error) + Send + Sync>,
}

impl Settings {
    fn audit_share(&self) -> f32 {
        let default = if self.learn { DEFAULT_AUDIT } else { 0.0 };
        self.audit.unwrap_or(default)
    }
}

/// Where the embedding model comes from.
#[derive(Clone)]
enum ModelSource {
    /// A name on Hugging Face, perhaps with `@revision`.
    Hub(String),
    Folder(PathBuf),
}

/// The state that the clones of a router share.
#[derive(Default)]
struct Shared {
    /// Empty until the model is loaded.
    setup: OnceLock<Setup>,
    /// Whether the first attempt to set up has ended. No one waits for a later one.
    has_tried: AtomicBool,
    /// Held during the first attempt. Tasks wait on this lock, so that no other thread blocks.
    setting_up: Arc<tokio::sync::Mutex<()>>,
    learning: Learning,
}

impl Shared {
    fn has_tried(&self) -> bool {
        self.has_tried.load(Ordering::Acquire)
    }

    /// Makes one attempt to load the model and learn from the examples. This function blocks.
    fn set_up(&self, settings: &Settings) -> Result<(), Error> {
        let setup = Setup::new(settings)?;
        self.setup.get_or_init(|| setup);
        Ok(())
    }

    /// Returns what the router decides with at this moment.
    fn learned(&self) -> Option<Arc<Learned>> {
        let from_traffic = self.learning.latest().learned;
        from_traffic.or_else(|| self.setup.get()?.from_examples.clone())
    }
}

impl Router {
    /// Creates a router that learns from these examples when it is first needed.
    pub fn new(examples: Examples) -> Self {
        Self::from_settings(Settings {
            examples,
            precision: DEFAULT_PRECISION,
            learn: false,
            audit: None,
            model: ModelSource::Hub(hub::DEFAULT_MODEL.into()),
            on_notice: Arc::new(print_notice),
        })
    }

    /// Creates a router that has learned nothing. Each setter ends here, because what was learned
    /// under other settings no longer holds.
    fn from_settings(settings: Settings) -> Self {
        Self {
            settings,
            shared: Arc::default(),
        }
    }

    /// Sets the share of the router's choices that must be right. The default is 0.98.
    ///
    /// If the examples cannot promise that precision, the router routes nothing.
    #[must_use]
    pub fn precision(mut self, precision: f32) -> Self {
        self.settings.precision = precision;
        Self::from_settings(self.settings)
    }

    /// Sets whether the router also learns from how the models route in stored threads.
    ///
    /// It learns in the background, and routes as soon as it can keep its precision on the messages
    /// that it has seen. So it needs no examples:
    ///
    /// ```
    /// # use handover::{Examples, Router};
    /// let router = Router::new(Examples::default()).learn(true);
    /// ```
    #[must_use]
    pub fn learn(mut self, learn: bool) -> Self {
        self.settings.learn = learn;
        Self::from_settings(self.settings)
    }

    /// Sets the share of its sure cases that go to the model anyway. The default is 0.02 for a
    /// router that [learns](Self::learn), and otherwise none.
    ///
    /// A router that audits raises its threshold when stored threads show that it falls short.
    #[must_use]
    pub fn audit(mut self, share: f32) -> Self {
        self.settings.audit = Some(share);
        Self::from_settings(self.settings)
    }

    /// Embeds messages with this BERT model from Hugging Face. Write `name@revision` to pin it.
    ///
    /// The default is `sentence-transformers/all-MiniLM-L6-v2`.
    #[must_use]
    pub fn model(mut self, name: &str) -> Self {
        self.settings.model = ModelSource::Hub(name.into());
        Self::from_settings(self.settings)
    }

    /// Embeds messages with the model in this folder, and downloads nothing.
    #[must_use]
    pub fn model_folder(mut self, folder: impl AsRef<Path>) -> Self {
        self.settings.model = ModelSource::Folder(folder.as_ref().into());
        Self::from_settings(self.settings)
    }

    /// Sets the function that is told why the router cannot route, once for each reason. By default
    /// the reason goes to standard error.
    #[must_use]
    pub fn on_notice(mut self, notify: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        self.settings.on_notice = Arc::new(notify);
        Self::from_settings(self.settings)
    }

    /// Loads the model and learns from the examples, unless that has been tried. Returns whether
    /// the router can route.
    ///
    /// If the model cannot be had, the router goes on trying in the background, and starts to route
    /// once it succeeds.
    pub async fn prepare(&self) -> bool {
        if !self.shared.has_tried() {
            self.set_up_in_background().await;
        }
        self.shared
            .learned()
            .is_some_and(|learned| learned.can_route())
    }

    /// Sets up on a thread of its own, so that neither a cancelled run nor the shutdown of the
    /// runtime has to wait for it.
    async fn set_up_in_background(&self) {
        let guard = Arc::clone(&self.shared.setting_up).lock_owned().await;
        if self.shared.has_tried() {
            return;
        }

        let Self { settings, shared } = self.clone();
        let spawned = std::thread::Builder::new().spawn(move || {
            let result = shared.set_up(&settings);
            if let Err(notice) = &result {
                (settings.on_notice)(notice);
            }
            shared.has_tried.store(true, Ordering::Release);
            drop(guard);

            if result.is_err() {
                let weak = Arc::downgrade(&shared);
                drop(shared);
                keep_trying(&settings, &weak);
            }
        });
        if spawned.is_ok() {
            // The lock is free again when the first attempt has ended.
            drop(self.shared.setting_up.lock().await);
        }
    }
}

/// Tries to set up after ever longer pauses, until the model can be had or the router is dropped.
fn keep_trying(settings: &Settings, shared: &Weak<Shared>) {
    for pause in MODEL_BACKOFF.pauses() {
        std::thread::sleep(pause);
        let Some(shared) = shared.upgrade() else {
            return;
        };

        match shared.set_up(settings) {
            Ok(()) => {
                tracing::info!("the router has its embedding model now");
                return;
            }
            Err(notice) => tracing::debug!("{}", notice.message()),
        }
    }
}

#[async_trait]
impl Route for Router {
    async fn route(&self, request: &RouteRequest) -> Option<RouteChoice> {
        // With no examples there is nothing to wait for, since learning happens in the background.
        if !self.settings.examples.rows().is_empty() {
            self.prepare().await;
        }
        let learned = self.shared.learned()?;
        if !learned.is_worth_embedding(request) {
            return None;
        }

        // Embedding takes a millisecond or more, which is too long to block the runtime for.
        let shared = Arc::clone(&self.shared);
        let request = request.clone();
        let task = tokio::task::spawn_blocking(move || {
            learned.choose(&shared.setup.get()?.encoder, &request)
        });
        let Ok(Some(mut choice)) = task.await else {
            return None;
        };

        let draw = random() as f64 / u64::MAX as f64;
        choice.is_audit = draw < f64::from(self.settings.audit_share());
        Some(choice)
    }

    fn reads_later_messages(&self) -> bool {
        self.settings.learn || self.settings.examples.has_later_messages()
    }

    async fn prepare(&self) -> bool {
        Router::prepare(self).await
    }

    fn errors(&self, _agent: &str, handoffs: &[&str]) -> Vec<Error> {
        let examples = &self.settings.examples;
        let mut errors = Vec::new();

        if let Err(error) = examples.spelt_as(handoffs) {
            let invalid_team = Error::new(Code::InvalidTeam, error.message(), error.hint());
            errors.push(invalid_team.with_source(error));
        }
        if !VALID_PRECISIONS.contains(&self.settings.precision) {
            errors.push(Error::new(
                Code::InvalidTeam,
                "the router's precision is not from 0.5 to below 1",
                "use one such as 0.98",
            ));
        }
        if !(0.0..=1.0).contains(&self.settings.audit_share()) {
            errors.push(Error::new(
                Code::InvalidTeam,
                "the router's `audit` is not a share from 0 to 1",
                "use one such as 0.02",
            ));
        }
        // Of the messages that stay with their agent, the router picks as many as it has room for.
        if examples.rows().iter().filter(|row| !row.stays()).count() > MAX_EXAMPLES {
            errors.push(Error::new(
                Code::InvalidTeam,
                format!("the router has more than the limit of {MAX_EXAMPLES} examples"),
                "keep a random sample of them",
            ));
        }
        errors
    }

    /// Warns of each handoff that has no examples. The router would send the messages for that
    /// agent to the nearest agent that it knows.
    fn warnings(&self, agent: &str, handoffs: &[&str]) -> Vec<Error> {
        let mut warnings = Vec::new();
        if self.settings.learn && self.settings.examples.rows().is_empty() {
            return warnings;
        }
        for target in handoffs {
            if !self.settings.examples.has_agent(target) {
                let message = format!(
                    "the router of `{agent}` has no examples for `{target}`, so it may send those \
                     messages elsewhere"
                );
                warnings.push(Error::new(Code::InvalidTeam, message, "add some"));
            }
        }
        warnings
    }

    fn follows_traffic(&self) -> bool {
        self.settings.learn || self.settings.audit_share() > 0.0
    }

    fn follow(&self, traffic: Traffic) {
        learning::follow(self, traffic);
    }

    async fn catch_up(&self, traffic: Traffic) -> Result<(), Error> {
        learning::catch_up(self, traffic).await
    }

    fn status(&self, agent: &str) -> RouterStatus {
        let mut status = RouterStatus::of(agent);
        status.precision = to_three_decimals(self.settings.precision);

        let counts = self.shared.learning.latest().counts;
        status.learned = counts.learned;
        status.audits = counts.audits;
        status.agreed = counts.agreed;

        if let Some(learned) = self.shared.learned() {
            status.routes = learned.can_route();
            status.threshold = learned.threshold.map(to_three_decimals);
            status.later_threshold = learned.later_threshold.map(to_three_decimals);
        }
        status
    }
}

fn print_notice(notice: &Error) {
    eprintln!("warning: {}", printable(&notice.to_string()));
}
