//! The built-in router, which learns from example messages and runs in this process.
//!
//! The embedding model and the classifier are in the crate `handover-router`. This module fetches
//! the model, caches what was learned, and decides which messages are clear enough to route.

mod cache;
mod examples;
mod hub;
mod learned;
mod progress;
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
use self::learned::{LearnError, Learned};
pub(crate) use self::progress::progress_bar;
use crate::plumbing::backoff::Backoff;
use crate::plumbing::terminal::printable;
use crate::router::{Route, RouteChoice, RouteRequest};

const DEFAULT_PRECISION: f32 = 0.98;
const VALID_PRECISIONS: Range<f32> = 0.5..1.0;

/// The pauses between attempts to get the embedding model.
const MODEL_BACKOFF: Backoff =
    Backoff::new(Duration::from_millis(500), Duration::from_secs(300)).with_jitter();

/// A router that learns from example messages. It routes the clear cases, and leaves the rest to
/// its agent's model.
///
/// Its choice is an ordinary transfer, so conditions, guardrails, approval, filters and the loop
/// rules all apply. Clones share what the router has learned.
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
    model: ModelSource,
    on_notice: Arc<dyn Fn(&Error) + Send + Sync>,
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
    /// Empty until the router can route.
    learned: OnceLock<Learned>,
    /// Whether the first attempt to learn has ended. No one waits for a later one.
    has_tried: AtomicBool,
    /// Held during the first attempt. Tasks wait on this lock, so that no other thread blocks.
    learning: Arc<tokio::sync::Mutex<()>>,
}

impl Shared {
    fn has_tried(&self) -> bool {
        self.has_tried.load(Ordering::Acquire)
    }

    /// Makes one attempt to learn, and keeps what was learned. This function blocks.
    fn learn(&self, settings: &Settings) -> Result<(), LearnError> {
        let learned = Learned::new(settings)?;
        self.learned.get_or_init(|| learned);
        Ok(())
    }
}

impl Router {
    /// Creates a router that learns from these examples when it is first needed.
    pub fn new(examples: Examples) -> Self {
        Self::from_settings(Settings {
            examples,
            precision: DEFAULT_PRECISION,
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
            self.learn_in_background().await;
        }
        self.shared.learned.get().is_some()
    }

    /// Learns on a thread of its own, so that neither a cancelled run nor the shutdown of the
    /// runtime has to wait for it.
    async fn learn_in_background(&self) {
        let guard = Arc::clone(&self.shared.learning).lock_owned().await;
        if self.shared.has_tried() {
            return;
        }

        let Self { settings, shared } = self.clone();
        let spawned = std::thread::Builder::new().spawn(move || {
            let result = shared.learn(&settings);
            if let Err(failure) = &result {
                (settings.on_notice)(failure.notice());
            }
            shared.has_tried.store(true, Ordering::Release);
            drop(guard);

            if let Err(LearnError::NoModel(_)) = result {
                let weak = Arc::downgrade(&shared);
                drop(shared);
                keep_trying(&settings, &weak);
            }
        });
        if spawned.is_ok() {
            // The lock is free again when the first attempt has ended.
            drop(self.shared.learning.lock().await);
        }
    }
}

/// Tries to learn after ever longer pauses, until the model can be had or the router is dropped.
fn keep_trying(settings: &Settings, shared: &Weak<Shared>) {
    for pause in MODEL_BACKOFF.pauses() {
        std::thread::sleep(pause);
        let Some(shared) = shared.upgrade() else {
            return;
        };

        match shared.learn(settings) {
            Ok(()) => {
                tracing::info!("the router has its embedding model now, and is on");
                return;
            }
            Err(LearnError::NoModel(notice)) => tracing::debug!("{}", notice.message()),
            Err(LearnError::TooFewExamples(notice)) => {
                (settings.on_notice)(&notice);
                return;
            }
        }
    }
}

#[async_trait]
impl Route for Router {
    async fn route(&self, request: &RouteRequest) -> Option<RouteChoice> {
        if request.has_earlier_messages && wording::is_follow_up(&request.message) {
            return None;
        }
        if !self.prepare().await {
            return None;
        }

        // Embedding takes milliseconds, which is too long to block the runtime for.
        let shared = Arc::clone(&self.shared);
        let message = request.message.clone();
        let task = tokio::task::spawn_blocking(move || shared.learned.get()?.choose(&message));
        let Ok(Some(mut choice)) = task.await else {
            return None;
        };

        // The examples may spell the agent in another letter case than the team does.
        let mut handoffs = request.handoffs.iter();
        let agent = handoffs.find(|agent| agent.eq_ignore_ascii_case(&choice.to))?;
        choice.to = agent.clone();
        Some(choice)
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
        if examples.rows().len() > MAX_EXAMPLES {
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
}

fn print_notice(notice: &Error) {
    eprintln!("warning: {}", printable(&notice.to_string()));
}
