//! Loads a router's embedding model, and learns from the examples that it was given.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use handover_core::{Code, Error};
use handover_router::{Calibration, Classifier, Encoder};
use xxhash_rust::xxh3::Xxh3;

use super::learned::{Agents, Learned};
use super::{Example, ModelSource, Settings, cache, hub, progress_bar};

/// A part of the cache's key. Change it whenever the same examples would be learned differently.
const METHOD_VERSION: &str = "3";
/// Ends each field of the cache's key. No text in UTF-8 holds this byte.
const FIELD_END: u8 = 0xff;
/// The rule of three: no mistake in `n` trials shows only that fewer than 3 in `n` go wrong.
const TRIALS_PER_ERROR: f32 = 3.0;
/// A fifth of those trials, because a fifth of all traffic is taken to be out of scope.
const NONE_TRIALS_PER_ERROR: f32 = 0.6;
/// The fewest examples of `none` with which the classifier promises any precision.
const MIN_NONE_EXAMPLES: f32 = 20.0;
/// How each notice begins.
const ROUTER_IS_OFF: &str = "the router is off, and its agent's model routes instead";

/// All that a router has before it has seen any traffic.
pub(super) struct Setup {
    pub encoder: Encoder,
    /// What the examples teach, if they teach anything.
    pub from_examples: Option<Arc<Learned>>,
}

impl Setup {
    /// Loads the model, and learns from the examples unless the cache has them. This function
    /// blocks.
    ///
    /// It fails only if the model cannot be had, which may pass.
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let (encoder, model_folder) = load_model(&settings.model)?;
        let learned = learn_from_examples(settings, &encoder, &model_folder);

        // A router that learns is expected to begin with too little.
        if !settings.learn
            && let Some(notice) = shortcoming(settings, &learned)
        {
            (settings.on_notice)(&notice);
        }
        Ok(Self {
            encoder,
            from_examples: learned.ok().map(Arc::new),
        })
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

fn learn_from_examples(
    settings: &Settings,
    encoder: &Encoder,
    model_folder: &Path,
) -> Result<Learned, handover_router::Error> {
    let examples = settings.examples.rows();
    let agents = Agents::new(examples.iter().filter_map(|example| example.agent.as_ref()));

    let cache_path = cache_path(examples, model_folder);
    let classifier = load_or_learn(cache_path.as_deref(), examples, encoder, &agents)?;
    Ok(Learned::of(classifier, agents, settings.precision))
}

/// Loads the classifier from the cache, or else learns it and saves it there.
fn load_or_learn(
    cache_path: Option<&Path>,
    examples: &[Example],
    encoder: &Encoder,
    agents: &Agents,
) -> Result<Classifier, handover_router::Error> {
    if let Some(path) = cache_path
        && let Ok(classifier) = Classifier::load(path, encoder.length(), agents.count())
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
    agents: &Agents,
) -> Result<Classifier, handover_router::Error> {
    let bar = progress_bar(0, "learning from the router's examples", "{pos}/{len}");
    let mut embed = |texts: &[&str]| {
        bar.inc_length(texts.len() as u64);
        encoder.embed_all(texts, |done| bar.inc(done as u64))
    };
    Classifier::learn(&agents.number(examples), &[], agents.count(), &mut embed)
}

/// Returns the file for the classifier of these examples and this model, if there is a cache.
fn cache_path(examples: &[Example], model_folder: &Path) -> Option<PathBuf> {
    let folder = cache::folder().ok()?.join("routers");

    // Reading the model's files whole would take as long as loading the model.
    let model = Encoder::FILES.map(|file| size_and_time(&model_folder.join(file)));
    let mut digest = Xxh3::new();
    digest.update(format!("{METHOD_VERSION} {model:?}").as_bytes());

    for example in examples {
        let agent = example.agent.as_deref().unwrap_or_default();
        let from = example.from.as_deref().unwrap_or_default();
        for field in [example.text.as_str(), agent, from] {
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

/// Returns the notice that says what the examples are not enough for, if there is anything.
fn shortcoming(
    settings: &Settings,
    learned: &Result<Learned, handover_router::Error>,
) -> Option<Error> {
    let learned = match learned {
        Ok(learned) => learned,
        Err(cause) => return Some(too_few_examples(settings, &cause.to_string())),
    };
    let first = best_promise(&learned.calibrations.first);
    if !settings.examples.has_later_messages() {
        return (!learned.can_route()).then(|| too_few_examples(settings, &first));
    }

    let later = best_promise(&learned.calibrations.later);
    let (consequence, reason) = match (learned.threshold, learned.later_threshold) {
        (Some(_), Some(_)) => return None,
        (Some(_), None) => ("the router routes only first messages", later),
        (None, Some(_)) => (
            "the router leaves first messages to its agent's model",
            first,
        ),
        (None, None) => (ROUTER_IS_OFF, first),
    };
    let precision = settings.precision;
    let needed = TRIALS_PER_ERROR / (1.0 - precision);
    Some(Error::new(
        Code::InvalidTeam,
        format!("{consequence}: too few examples to promise a precision of {precision}: {reason}"),
        format!(
            "add varied conversations (more than {needed:.0}, with as many changes of agent), \
             lower `precision`, or set `learn`"
        ),
    ))
}

fn best_promise(calibration: &Calibration) -> String {
    // The best precision is rounded down, so that it is one that can be asked for.
    let best = (calibration.precision_at(f32::MAX) * 100.0).floor() / 100.0;
    format!("they can promise at most {best:.2}")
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
