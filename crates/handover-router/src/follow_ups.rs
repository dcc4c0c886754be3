//! The cheap first stage, which knows a plain follow-up by its words.
//!
//! It is a logistic regression on a message's *features*, which are its words and its pairs of
//! neighbouring words. A message's *novelty* is the log of the odds that it opens a topic.

use crate::example::Example;

/// Features share this many weights, by their hash.
pub(crate) const BUCKETS: usize = 1 << 17;

/// The examples are cut into this many parts, and each is judged by what the others teach.
const FOLDS: usize = 5;
const PASSES: usize = 4;
const LEARNING_RATE: f32 = 0.5;
/// Keeps the first step of a weight from being as large as the rate allows.
const INITIAL_SQUARED_GRADIENT: f32 = 0.01;

/// The share of the changes of agent that may be taken for follow-ups.
const MISSED_CHANGES: f32 = 0.02;

/// A longer text is too long to embed as well, so the rest of it would make no difference.
const MAX_CHARACTERS: usize = 4096;

/// A `FollowUps` tells plain follow-ups from messages that deserve a closer look.
pub(crate) struct FollowUps {
    pub weights: Vec<f32>,
    /// A message of less novelty is a plain follow-up.
    pub threshold: f32,
}

impl FollowUps {
    /// Learns from labelled examples. Also returns the novelty of each, as if it were new.
    pub fn learn(examples: &[Example<'_>]) -> (Self, Vec<f32>) {
        let features: Vec<Features> = examples.iter().map(|row| Features::of(row.text)).collect();
        let mut novelties = vec![0.0; examples.len()];
        let mut mean_weights = vec![0.0; BUCKETS];

        for fold in 0..FOLDS {
            // Neighbours are held out together, because they are of the same conversation.
            let held_out = fold * examples.len() / FOLDS..(fold + 1) * examples.len() / FOLDS;
            let rest = (0..examples.len()).filter(|index| !held_out.contains(index));
            let weights = fit(&rest.map(|index| (&features[index], !examples[index].stays())));

            for index in held_out {
                novelties[index] = features[index].novelty(&weights);
            }
            for (mean, weight) in mean_weights.iter_mut().zip(weights) {
                *mean += weight / FOLDS as f32;
            }
        }

        let follow_ups = Self {
            weights: mean_weights,
            threshold: threshold(examples, &novelties),
        };
        (follow_ups, novelties)
    }

    pub fn novelty(&self, text: &str) -> f32 {
        Features::of(text).novelty(&self.weights)
    }
}

/// Returns the novelty that nearly all changes of agent reach. With no change, none is enough.
fn threshold(examples: &[Example<'_>], novelties: &[f32]) -> f32 {
    let mut of_changes = Vec::new();
    for (example, &novelty) in examples.iter().zip(novelties) {
        if example.change().is_some() {
            of_changes.push(novelty);
        }
    }
    of_changes.sort_unstable_by(f32::total_cmp);

    let missed = (of_changes.len() as f32 * MISSED_CHANGES) as usize;
    of_changes.get(missed).copied().unwrap_or(f32::MAX)
}

/// Finds weights by AdaGrad, given the features of messages and whether each opens a topic.
fn fit<'a>(messages: &(impl Iterator<Item = (&'a Features, bool)> + Clone)) -> Vec<f32> {
    let mut weights = vec![0.0; BUCKETS];
    let mut squared_gradients = vec![INITIAL_SQUARED_GRADIENT; BUCKETS];

    for _ in 0..PASSES {
        for (features, opens_topic) in messages.clone() {
            let chance = 1.0 / (1.0 + (-features.novelty(&weights)).exp());
            let gradient = (chance - f32::from(opens_topic)) * features.value();

            // The more a weight has moved already, the smaller are its steps.
            for &bucket in &features.buckets {
                squared_gradients[bucket] += gradient * gradient;
                weights[bucket] -= LEARNING_RATE * gradient / squared_gradients[bucket].sqrt();
            }
        }
    }
    weights
}

/// The distinct buckets of one text's features. There is at least one.
struct Features {
    buckets: Vec<usize>,
}

impl Features {
    fn of(text: &str) -> Self {
        let start = text.chars().take(MAX_CHARACTERS);
        let text: String = start.flat_map(char::to_lowercase).collect();
        let words = text
            .split(|character: char| !character.is_alphanumeric())
            .filter(|word| !word.is_empty());

        // The empty word stands before and after the text, so that pairs show how it begins and ends.
        let mut buckets = Vec::new();
        let mut previous = "";
        for word in words.chain([""]) {
            buckets.push(bucket_of(&[word]));
            buckets.push(bucket_of(&[previous, word]));
            previous = word;
        }
        buckets.sort_unstable();
        buckets.dedup();
        Self { buckets }
    }

    /// Returns what each feature counts for, so that long and short texts weigh the same.
    fn value(&self) -> f32 {
        (self.buckets.len() as f32).sqrt().recip()
    }

    fn novelty(&self, weights: &[f32]) -> f32 {
        let sum: f32 = self.buckets.iter().map(|&bucket| weights[bucket]).sum();
        sum * self.value()
    }
}

/// Weights are saved by their bucket, so the hash must be the same in every build.
fn bucket_of(words: &[&str]) -> usize {
    let hash = xxhash_rust::xxh3::xxh3_64(words.join(" ").as_bytes());
    (hash % BUCKETS as u64) as usize
}
