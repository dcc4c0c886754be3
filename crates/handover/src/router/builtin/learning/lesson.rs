//! Learns from labelled traffic, or only checks the router's thresholds against it.

use std::collections::HashMap;
use std::sync::Arc;

use handover_router::{Classifier, Embed, Encoder, Example, Label, on_one_core};

use super::labels::{Labelled, Message, Verdict};
use crate::router::builtin::Settings;
use crate::router::builtin::learned::{Agents, Learned};
use crate::router::builtin::setup::Setup;

/// A `Lesson` is what a router has made of the traffic.
#[derive(Clone, Default)]
pub(in crate::router::builtin) struct Lesson {
    /// What the router decides with. Without this, it goes by its examples alone.
    pub learned: Option<Arc<Learned>>,
    pub counts: Counts,
}

/// The counts of a [`RouterStatus`](crate::RouterStatus).
#[derive(Clone, Copy, Default)]
pub(in crate::router::builtin) struct Counts {
    pub learned: usize,
    pub audits: usize,
    pub agreed: usize,
}

/// The embedding of each text that the last lesson needed.
pub(super) type Embeddings = HashMap<String, Option<Vec<f32>>>;

impl Lesson {
    /// Works a lesson out on one core. This function blocks.
    pub(super) fn learn(
        settings: &Settings,
        setup: &Setup,
        labelled: &Labelled,
        embeddings: &mut Embeddings,
    ) -> Self {
        // The embeddings that are not needed again go, such as those of deleted threads.
        let earlier = std::mem::take(embeddings);
        if labelled.messages.is_empty() {
            return Self::default();
        }

        let result = on_one_core(|| {
            let mut embed = |texts: &[&str]| embed(&setup.encoder, texts, &earlier, embeddings);
            if settings.learn {
                learn_anew(settings, labelled, &mut embed)
            } else {
                recalibrate(settings, setup, labelled, &mut embed)
            }
        });
        let learned = match result.flatten() {
            Ok(learned) => Some(Arc::new(learned)),
            Err(cause) => {
                tracing::debug!("the router has learned nothing from the store: {cause}");
                None
            }
        };
        Self {
            learned,
            counts: Counts::of(&labelled.messages, settings.learn),
        }
    }
}

impl Counts {
    fn of(messages: &[Message], is_learning: bool) -> Self {
        let mut counts = Self::default();
        for message in messages {
            counts.learned += usize::from(is_learning && message.verdict != Verdict::NotAsked);
            if let Some(choice) = &message.audited {
                counts.audits += 1;
                counts.agreed += usize::from(message.verdict == Verdict::Agent(choice.clone()));
            }
        }
        counts
    }
}

/// Learns from the examples and the traffic together.
fn learn_anew(
    settings: &Settings,
    labelled: &Labelled,
    embed: &mut Embed<'_>,
) -> Result<Learned, handover_router::Error> {
    let agents = Agents::new(&labelled.handoffs);
    let examples = agents.number(settings.examples.rows());
    let traffic = number(&labelled.messages, &agents);

    let classifier = Classifier::learn(&examples, &traffic, agents.count(), embed)?;
    Ok(Learned::of(classifier, agents, settings.precision))
}

/// Keeps the classifier of the examples, with the thresholds that the traffic calls for.
fn recalibrate(
    settings: &Settings,
    setup: &Setup,
    labelled: &Labelled,
    embed: &mut Embed<'_>,
) -> Result<Learned, handover_router::Error> {
    let given = setup.from_examples.as_ref().ok_or("it has no examples")?;
    let traffic = number(&labelled.messages, &given.agents);

    let calibrations = given.classifier.calibrations_on(&traffic, embed);
    let classifier = Arc::clone(&given.classifier);
    Ok(Learned::new(
        classifier,
        given.agents.clone(),
        calibrations,
        settings.precision,
    ))
}

/// Returns messages in the form that a classifier takes, without those whose holder it does not know.
fn number<'a>(messages: &'a [Message], agents: &Agents) -> Vec<Example<'a>> {
    let numbered = messages.iter().filter_map(|message| {
        let holder = match &message.holder {
            Some(holder) => Some(agents.index_of(holder)?),
            None => None,
        };
        let label = match &message.verdict {
            Verdict::Agent(agent) => agents.label(Some(agent)),
            Verdict::NoAgent => Label::OutOfScope,
            Verdict::NotAsked => Label::Unknown,
        };
        Some(Example {
            text: &message.text,
            holder,
            label,
            is_audit: message.audited.is_some(),
        })
    });
    numbered.collect()
}

/// Embeds the texts that were not embedded `earlier`, and adds all of them to `needed`.
fn embed(
    encoder: &Encoder,
    texts: &[&str],
    earlier: &Embeddings,
    needed: &mut Embeddings,
) -> Vec<Option<Vec<f32>>> {
    let mut embeddings = Vec::with_capacity(texts.len());
    for &text in texts {
        // One text at a time keeps no user's message waiting for the encoder.
        let embedding = needed
            .entry(text.to_owned())
            .or_insert_with(|| match earlier.get(text) {
                Some(known) => known.clone(),
                None => encoder.embed(&[text]).pop().flatten(),
            });
        embeddings.push(embedding.clone());
    }
    embeddings
}
