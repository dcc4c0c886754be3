//! A router that has learned from its examples, and is ready to decide.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use handover_core::{Code, Error, Name};
use handover_router::{Classifier, Encoder};
use xxhash_rust::xxh3::Xxh3;

use super::{Example, ModelSource, Settings, cache, hub, progress_bar, wording};
use crate::router::RouteChoice;

/// A part of the cache's key. Change it whenever the same examples would be learned differently.
const METHOD_VERSION: &str = "2";
/// Ends each field of the cache's key. No text in UTF-8 holds this byte.
const FIELD_END: u8 = 0xff;
/// How precise a guess about one part of a message must be to count as a second topic.
const SECOND_TOPIC_PRECISION: f32 = 0.85;
/// The rule of three: no mistake in `n` trials shows only that fewer than 3 in `n` go wrong.
const TRIALS_PER_ERROR: f32 = 3.0;
/// A fifth of those trials, because a fifth of all traffic is taken to be out of scope.
const NONE_TRIALS_PER_ERROR: f32 = 0.6;
/// The fewest examples of `none` with which the classifier promises any precision.
const MIN_NONE_EXAMPLES: f32 = 20.0;
/// How each notice begins.
const ROUTER_IS_OFF: &str = "the router is off, and its agent's model routes instead";

/// An embedding model, and a classifier that has learned from the embedded examples.
pub(super) struct Learned {
    encoder: Encoder,
    classifier: Classifier,
    /// The agents that the classifier knows by their index, sorted and in lower case.
    agents: Vec<Name>,
    /// The lowest score at which a guess has the precision that was asked for.
    threshold: f32,
}

/// Why a router could not learn, with the notice that tells the application.
pub(super) enum LearnError {
    /// The model could not be fetched or loaded. That may pass.
    NoModel(Error),
    /// The examples cannot promise the precision. Trying again would change nothing.
    TooFewExamples(Error),
}

impl LearnError {
    pub fn notice(&self) -> &Error {
        match self {
            Self::NoModel(notice) | Self::TooFewExamples(notice) => notice,
        }
    }
}

impl Learned {
    /// Loads the model, and learns from the examples unless the cache has them. This function
    /// blocks.
    pub fn new(settings: &Settings) -> Result<Self, LearnError> {
        let (encoder, model_folder) = load_model(&settings.model).map_err(LearnError::NoModel)?;

        let examples = settings.examples.rows();
        let mut agents: Vec<Name> = examples.iter().filter_map(lower_case_agent).collect();
        agents.sort_unstable();
        agents.dedup();

        let cache_path = cache_path(examples, &model_folder);
        let classifier = load_or_learn(cache_path.as_deref(), examples, &encoder, &agents)
            .map_err(|cause| too_few_examples(settings, &cause.to_string()).with_source(cause))
            .map_err(LearnError::TooFewExamples)?;

        let calibration = classifier.calibration();
        let Some(threshold) = calibration.threshold(settings.precision) else {
            // The best precision is rounded down, so that it is one that can be asked for.
            let best = (calibration.precision_at(f32::MAX) * 100.0).floor() / 100.0;
            let reason = format!("they can promise at most {best:.2}");
            return Err(LearnError::TooFewExamples(too_few_examples(
                settings, &reason,
            )));
        };
        Ok(Self {
            encoder,
            classifier,
            agents,
            threshold,
        })
    }

    /// Returns the agent for a message, in lower case, if the case is clear.
    pub fn choose(&self, message: &str) -> Option<RouteChoice> {
        if !self.encoder.reads(message) || !wording::has_letters(message) {
            return None;
        }

        // Most of the time goes into reading the weights, so all the texts share one pass.
        let mut texts = vec![message];
        texts.extend(wording::split_into_topics(message));
        let mut embeddings = self.encoder.embed(&texts).into_iter().flatten();

        let guess = self.classifier.guess(&embeddings.next()?);
        if guess.score < self.threshold || !guess.is_in_scope {
            return None;
        }
        if embeddings.any(|part| self.is_for_another_agent(&part, guess.agent)) {
            return None;
        }

        let precision = self.classifier.calibration().precision_at(guess.score);
        // The confidence is rounded to three decimals.
        let confidence = (f64::from(precision) * 1000.0).round() / 1000.0;
        Some(RouteChoice::to(self.agents[guess.agent].clone()).confidence(confidence))
    }

    /// Returns whether one part of a message clearly belongs to another agent than `agent`.
    fn is_for_another_agent(&self, embedding: &[f32], agent: usize) -> bool {
        let guess = self.classifier.guess(embedding);
        if guess.agent == agent || !guess.is_in_scope {
            return false;
        }
        self.classifier.calibration().precision_at(guess.score) >= SECOND_TOPIC_PRECISION
    }
}

/// Fetches the model if need be, and returns it with the folder that it is in.
fn load_model(source: &ModelSource) -> Result<(Encoder, PathBuf), Error> {
    let folder = match source {
        ModelSource::Hub(name) => hub::fetch(name).map_err(model_unavailable)?,
        ModelSource::Folder(folder) => folder.clone(),
    };
    let encoder = Encoder::open(&folder).map_err(|cause| {
        let reason = format!("{}: {cause}", folder.display());
        model_unavailable(reason.into()).with_source(cause)
    })?;
    Ok((encoder, folder))
}

/// Returns an example's agent in lower case, so that `Billing` and `billing` are learned as one.
fn lower_case_agent(example: &Example) -> Option<Name> {
    let agent = example.agent.as_ref()?;
    Some(agent.to_ascii_lowercase().into())
}

/// Loads the classifier from the cache, or else learns it and saves it there.
fn load_or_learn(
    cache_path: Option<&Path>,
    examples: &[Example],
    encoder: &Encoder,
    agents: &[Name],
) -> Result<Classifier, handover_router::Error> {
    if let Some(path) = cache_path
        && let Ok(classifier) = Classifier::load(path, encoder.length(), agents.len())
    {
        return Ok(classifier);
    }

    let classifier = learn(examples, encoder, agents)?;
    if let Some(path) = cache_path {
        // If this fails, the next start is only slower.
        let _ = cache::write_atomically(path, |temporary| classifier.save(temporary));
    }
    Ok(classifier)
}

fn learn(
    examples: &[Example],
    encoder: &Encoder,
    agents: &[Name],
) -> Result<Classifier, handover_router::Error> {
    if agents.is_empty() {
        return Err("none of them names an agent".into());
    }

    let texts: Vec<&str> = examples.iter().map(|row| row.text.as_str()).collect();
    let bar = progress_bar(
        texts.len() as u64,
        "reading the router's examples",
        "{pos}/{len}",
    );
    let embeddings = encoder.embed_all(&texts, |done| bar.inc(done as u64));

    bar.set_message("learning from them");
    let mut labelled = Vec::with_capacity(examples.len());
    for (example, embedding) in examples.iter().zip(embeddings) {
        // An example that the model cannot read is left out.
        if let Some(embedding) = embedding {
            labelled.push((embedding, agent_index(example, agents)));
        }
    }
    Classifier::learn(&labelled, agents.len())
}

/// Returns the index of an example's agent in `agents`, or `None` if no agent should get it.
fn agent_index(example: &Example, agents: &[Name]) -> Option<usize> {
    let agent = lower_case_agent(example)?;
    agents.binary_search(&agent).ok()
}

/// Returns the file for the classifier of these examples and this model, if there is a cache.
fn cache_path(examples: &[Example], model_folder: &Path) -> Option<PathBuf> {
    let folder = cache::folder().ok()?.join("routers");

    // Reading the model's files whole would take as long as loading the model.
    let model = Encoder::FILES.map(|file| size_and_time(&model_folder.join(file)));
    let mut digest = Xxh3::new();
    digest.update(format!("{METHOD_VERSION} {model:?}").as_bytes());

    for example in examples {
        let agent = lower_case_agent(example).unwrap_or_default();
        for field in [example.text.as_str(), agent.as_str()] {
            digest.update(field.as_bytes());
            digest.update(&[FIELD_END]);
        }
    }
    Some(folder.join(format!("{:032x}.safetensors", digest.digest128())))
}

/// Returns the size of a file, and the time at which it was last changed.
fn size_and_time(path: &Path) -> Option<(u64, Option<SystemTime>)> {
    let metadata = std::fs::metadata(path).ok()?;
    Some((metadata.len(), metadata.modified().ok()))
}

fn model_unavailable(cause: handover_router::Error) -> Error {
    let error = Error::new(
        Code::Provider,
        format!("{ROUTER_IS_OFF}: the embedding model cannot be had: {cause}"),
        "check the network, or give the router a local folder as its `model`; it keeps trying",
    );
    error.with_source(cause)
}

fn too_few_examples(settings: &Settings, reason: &str) -> Error {
    let examples = settings.examples.rows();
    let total = examples.len();
    let without_agent = examples.iter().filter(|row| row.agent.is_none()).count();
    let precision = settings.precision;
    let message = format!(
        "{ROUTER_IS_OFF}: too few examples ({total}, of which {without_agent} are `none`) to \
         promise a precision of {precision}: {reason}"
    );

    let error_rate = 1.0 - precision;
    let needed_for_agents = TRIALS_PER_ERROR / error_rate;
    let needed_for_none = (NONE_TRIALS_PER_ERROR / error_rate).max(MIN_NONE_EXAMPLES);
    let hint = format!(
        "add varied examples (more than {needed_for_agents:.0} for agents and \
         {needed_for_none:.0} of `none`, and more where agents' topics are close), or lower \
         `precision`; `handover threads examples` exports the model's past routing"
    );
    Error::new(Code::InvalidTeam, message, hint)
}
