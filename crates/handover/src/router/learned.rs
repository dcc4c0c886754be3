//! A router that is ready to decide, and the cache that spares it learning twice.

use std::path::Path;

use handover_core::{Code, Error, Name};
use handover_router::{Classifier, Encoder};
use xxhash_rust::xxh3::Xxh3;

use super::builtin::{ModelSource, Settings};
use super::{Example, hub, progress_bar, scope};

/// Changes whenever the same examples would be learned differently.
const METHOD: &str = "2";
/// A part of a message is about another agent's topic if so many such guesses are right.
const SECOND_TOPIC_PRECISION: f32 = 0.85;

pub(super) struct Learned {
    encoder: Encoder,
    classifier: Classifier,
    agents: Vec<Name>,
    threshold: f32,
}

impl Learned {
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let unavailable = |why: handover_router::Error| {
            let message = format!(
                "the router is off, and its agent's model routes instead: the embedding model cannot be had: {why}"
            );
            Error::new(
                Code::Provider,
                message,
                "check the network, or give the router a local folder as its `model`",
            )
        };
        let folder = match &settings.model {
            ModelSource::Hub(name) => hub::fetch(name).map_err(unavailable)?,
            ModelSource::Folder(folder) => folder.clone(),
        };
        let encoder = Encoder::open(&folder)
            .map_err(|why| unavailable(format!("{}: {why}", folder.display()).into()))?;
        let mut agents: Vec<_> = settings.examples.rows().iter().filter_map(class).collect();
        agents.sort_unstable();
        agents.dedup();

        let cache = hub::cache_folder()
            .map(|cache| cache.join("routers").join(cache_key(settings, &folder)));
        let classifier = match cache
            .as_ref()
            .map(|path| Classifier::load(path, encoder.length(), agents.len()))
        {
            Ok(Ok(classifier)) => classifier,
            _ => {
                let classifier = learn(settings, &encoder, &agents)
                    .map_err(|why| too_few(settings, &why.to_string()))?;
                // Without a cache it only starts more slowly.
                let _ =
                    cache.and_then(|path| hub::write_whole(&path, |part| classifier.save(part)));
                classifier
            }
        };
        let Some(threshold) = classifier.calibration().threshold(settings.precision) else {
            let best = (classifier.calibration().precision_at(f32::MAX) * 100.0).floor() / 100.0;
            return Err(too_few(
                settings,
                &format!("they can promise at most {best:.2}"),
            ));
        };
        Ok(Self {
            encoder,
            classifier,
            agents,
            threshold,
        })
    }

    pub fn choose(&self, text: &str) -> Option<(Name, f64)> {
        // Most of the time goes into reading the weights, so the text and its parts share one pass.
        let texts = [vec![text], scope::parts(text).unwrap_or_default()].concat();
        let mut embeddings = self
            .encoder
            .reads(text)
            .then(|| self.encoder.embed(&texts))?
            .into_iter()
            .flatten();
        let guess = self.classifier.guess(&embeddings.next()?);
        if guess.score < self.threshold || !guess.is_in_scope || !scope::is_in_words(text) {
            return None;
        }
        let calibration = self.classifier.calibration();
        let is_another_topic = |part: Vec<f32>| {
            let other = self.classifier.guess(&part);
            other.agent != guess.agent
                && other.is_in_scope
                && calibration.precision_at(other.score) >= SECOND_TOPIC_PRECISION
        };
        let has_two_topics = embeddings.any(is_another_topic);
        let confidence = (f64::from(calibration.precision_at(guess.score)) * 1e3).round() / 1e3;
        (!has_two_topics).then(|| (self.agents[guess.agent].clone(), confidence))
    }
}

fn class(example: &Example) -> Option<Name> {
    Some(example.agent.as_ref()?.to_ascii_lowercase().into())
}

fn learn(
    settings: &Settings,
    encoder: &Encoder,
    agents: &[Name],
) -> Result<Classifier, handover_router::Error> {
    let rows = settings.examples.rows();
    let bar = progress_bar(
        rows.len() as u64,
        "reading the router's examples",
        "{pos}/{len}",
    );
    let embeddings = encoder.embed_all(
        &Vec::from_iter(rows.iter().map(|row| row.text.as_str())),
        |done| bar.inc(done as u64),
    );
    bar.set_message("learning from them");
    let indices = rows
        .iter()
        .map(|row| agents.binary_search(&class(row)?).ok());
    let examples: Vec<_> = embeddings
        .into_iter()
        .zip(indices)
        .filter_map(|(embedding, agent)| Some((embedding?, agent)))
        .collect();
    if agents.is_empty() {
        Err("none of them names an agent".into())
    } else {
        Classifier::learn(&examples, agents.len())
    }
}

fn too_few(settings: &Settings, why: &str) -> Error {
    let (rows, precision) = (settings.examples.rows(), settings.precision);
    let message = format!(
        "the router is off, and its agent's model routes instead: too few examples ({}, of which {} are `none`) to promise a precision of {precision}: {why}",
        rows.len(),
        rows.iter().filter(|row| row.agent.is_none()).count(),
    );
    let allowed = 1.0 - precision;
    let hint = format!(
        "add varied examples (more than {:.0} for agents and {:.0} of `none`, and more where agents' topics are close), \
         or lower `precision`; `handover threads examples` exports the model's past routing",
        3.0 / allowed,
        (0.6 / allowed).max(20.0),
    );
    Error::new(Code::InvalidTeam, message, hint)
}

/// The model is known by its files' sizes and times, since reading them whole would take as long as loading it.
fn cache_key(settings: &Settings, model: &Path) -> String {
    let files = Encoder::FILES.map(|name| {
        std::fs::metadata(model.join(name))
            .map(|file| (file.len(), file.modified().ok()))
            .ok()
    });
    let mut digest = Xxh3::new();
    digest.update(format!("{METHOD} {files:?}").as_bytes());
    for row in settings.examples.rows() {
        for field in [row.text.as_str(), &class(row).unwrap_or_default()] {
            digest.update(field.as_bytes());
            digest.update(&[0xff]);
        }
    }
    format!("{:032x}.safetensors", digest.digest128())
}
