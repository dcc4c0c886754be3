//! Decides clear cases in-process, so that a new conversation needs no triage call.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use handover_core::{AgentSpec, Code, Error, Name, Problem, Route};

use super::learned::Learned;
use super::{Examples, RouteChoice, RouteRequest, hub, scope};

/// Routes the clear cases that start with its agent, from example messages, and leaves the rest to that agent's model.
///
/// Its choice is an ordinary transfer: conditions, guardrails, approval, filters and the loop rules all apply.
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
    /// None within, if it cannot route; that has been said once.
    learned: Arc<OnceLock<Option<Learned>>>,
    /// Keeps all but one task from waiting on a blocking thread while it learns.
    gate: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Clone)]
pub(super) struct Settings {
    pub examples: Examples,
    pub precision: f32,
    pub model: ModelSource,
    notify: Arc<dyn Fn(&Error) + Send + Sync>,
}

#[derive(Clone)]
pub(super) enum ModelSource {
    Hub(String),
    Folder(PathBuf),
}

impl Router {
    /// A router that learns from these examples when it is first needed.
    pub fn new(examples: Examples) -> Self {
        let notify = Arc::new(|notice: &Error| {
            eprintln!(
                "warning: {}",
                crate::plumbing::terminal::printable(&notice.to_string())
            )
        });
        Self::with(Settings {
            examples,
            precision: 0.98,
            model: ModelSource::Hub(hub::DEFAULT_MODEL.into()),
            notify,
        })
    }

    fn with(settings: Settings) -> Self {
        Self {
            settings,
            learned: Arc::default(),
            gate: Arc::default(),
        }
    }

    /// The share of its choices that must be right: 0.98 by default. If the examples cannot promise that, it routes
    /// nothing.
    #[must_use]
    pub fn precision(self, precision: f32) -> Self {
        Self::with(Settings {
            precision,
            ..self.settings
        })
    }

    /// Embeds with this BERT model from Hugging Face, in place of `sentence-transformers/all-MiniLM-L6-v2`.
    /// `name@revision` pins it.
    #[must_use]
    pub fn model(self, name: &str) -> Self {
        Self::with(Settings {
            model: ModelSource::Hub(name.into()),
            ..self.settings
        })
    }

    /// Embeds with the model in this folder, and downloads nothing.
    #[must_use]
    pub fn model_folder(self, folder: impl AsRef<Path>) -> Self {
        Self::with(Settings {
            model: ModelSource::Folder(folder.as_ref().into()),
            ..self.settings
        })
    }

    /// Is told, once, if the router cannot route. By default that goes to standard error.
    #[must_use]
    pub fn on_notice(self, notify: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        Self::with(Settings {
            notify: Arc::new(notify),
            ..self.settings
        })
    }

    /// Loads the model and learns, unless that has been done. Returns whether it can route.
    pub async fn prepare(&self) -> bool {
        if self.learned.get().is_none() {
            let (gate, router) = (self.gate.clone().lock_owned().await, self.clone());
            // On a thread of its own, so that neither a cancelled run nor the runtime's shutdown waits for it.
            let learn = move || {
                let _gate = gate;
                router.learned.get_or_init(|| {
                    Learned::new(&router.settings)
                        .map_err(|notice| (router.settings.notify)(&notice))
                        .ok()
                });
            };
            if self.learned.get().is_none() && std::thread::Builder::new().spawn(learn).is_ok() {
                drop(self.gate.lock().await);
            }
        }
        self.learned.get().is_some_and(Option::is_some)
    }

    pub(crate) async fn choose(&self, route: Route) -> Option<(Name, f64)> {
        let rows = self.settings.examples.rows();
        let request = RouteRequest {
            agent: Name::default(),
            message: route.text,
            has_earlier_messages: route.has_earlier_messages,
            handoffs: rows.iter().filter_map(|row| row.agent.clone()).collect(),
            context: handover_core::Context::default(),
        };
        let choice = super::Route::route(self, &request).await?;
        Some((choice.to, choice.confidence?))
    }

    pub(crate) fn warnings(&self, agent: &AgentSpec) -> Vec<Problem> {
        let targets: Vec<_> = agent.edges.iter().map(|edge| edge.to.as_str()).collect();
        problems(&agent.id, super::Route::warnings(self, &agent.id, &targets))
    }

    pub(crate) fn fit_to(&mut self, agent: &str, targets: &[&str]) -> Vec<Problem> {
        if let Ok(examples) = self.settings.examples.spelt_as(targets) {
            self.settings.examples = examples;
        }
        problems(agent, super::Route::errors(self, agent, targets))
    }
}

fn problems(agent: &str, errors: Vec<Error>) -> Vec<Problem> {
    let locate = |error| Problem {
        agent: agent.into(),
        subject: "router".into(),
        error,
    };
    errors.into_iter().map(locate).collect()
}

#[async_trait::async_trait]
impl super::Route for Router {
    async fn route(&self, request: &RouteRequest) -> Option<RouteChoice> {
        if request.has_earlier_messages && scope::needs_earlier_messages(&request.message) {
            return None;
        }
        if !self.prepare().await {
            return None;
        }

        let learned = self.learned.clone();
        let message = request.message.clone();
        let task = tokio::task::spawn_blocking(move || learned.get()?.as_ref()?.choose(&message));
        let (label, confidence) = task.await.ok()??;

        let mut handoffs = request.handoffs.iter();
        let agent = handoffs.find(|agent| agent.eq_ignore_ascii_case(&label))?;
        Some(RouteChoice::to(agent.clone()).confidence(confidence))
    }

    async fn prepare(&self) -> bool {
        Router::prepare(self).await
    }

    fn errors(&self, _agent: &str, handoffs: &[&str]) -> Vec<Error> {
        let mut errors = Vec::new();
        if let Err(error) = self.settings.examples.spelt_as(handoffs) {
            errors.push(Error::new(Code::InvalidTeam, error.message(), error.hint()));
        }
        if !(0.5..1.0).contains(&self.settings.precision) {
            errors.push(Error::new(
                Code::InvalidTeam,
                "the router's precision is not from 0.5 to below 1",
                "use one such as 0.98",
            ));
        }
        if self.settings.examples.rows().len() > handover_router::MAX_EXAMPLES {
            let message = format!(
                "the router has more than the limit of {} examples",
                handover_router::MAX_EXAMPLES
            );
            errors.push(Error::new(
                Code::InvalidTeam,
                message,
                "keep a random sample of them",
            ));
        }
        errors
    }

    fn warnings(&self, agent: &str, handoffs: &[&str]) -> Vec<Error> {
        let rows = self.settings.examples.rows();
        let mut warnings = Vec::new();
        for target in handoffs {
            let mut labels = rows.iter().filter_map(|row| row.agent.as_ref());
            if !labels.any(|label| label.eq_ignore_ascii_case(target)) {
                let message = format!(
                    "the router of `{agent}` has no examples for `{target}`, so it may send those messages elsewhere"
                );
                warnings.push(Error::new(Code::InvalidTeam, message, "add some"));
            }
        }
        warnings
    }
}

/// A bar on standard error, if that is a terminal.
pub(crate) fn progress_bar(
    length: u64,
    what: &'static str,
    counter: &str,
) -> indicatif::ProgressBar {
    let style = indicatif::ProgressStyle::with_template(&format!("{{msg}} {{wide_bar}} {counter}"));
    let bar = indicatif::ProgressBar::new(length)
        .with_message(what)
        .with_finish(indicatif::ProgressFinish::AndClear);
    bar.with_style(style.unwrap_or_else(|_| indicatif::ProgressStyle::default_bar()))
}
