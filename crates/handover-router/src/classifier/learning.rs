//! Learns a classifier, and finds out how far it can be trusted.
//!
//! There are two sources. *Examples* are what someone gave. *Traffic* is what users have really
//! written, with the newest first, and labelled by what the models did with it.

use faer::Mat;
use rayon::iter::{
    IndexedParallelIterator, IntoParallelIterator, IntoParallelRefIterator, ParallelIterator,
};

use super::Classifier;
use super::classes::Classes;
use super::guess::Changes;
use super::held_out::HeldOut;
use super::regression::{Regression, cosine_matrix};
use crate::Error;
use crate::calibration::{Calibrations, Trial};
use crate::example::{Embed, Example, Label};
use crate::follow_ups::FollowUps;
use crate::vectors::{QuantizedVectors, Vectors};

/// The most examples to learn from, apart from those that stayed with their holder. Learning takes
/// four bytes of memory for each pair of examples.
pub const MAX_EXAMPLES: usize = 20_000;

/// Of the messages that stayed, the regression takes those that the first stage would pass on. It
/// takes plainer ones too, up to the first number, and never more than the second.
const MIN_STAYS: usize = 2_500;
const MAX_STAYS: usize = 6_000;

/// An example that the regression learns from.
struct Row<'a> {
    /// The example's place among all that were offered.
    index: usize,
    example: Example<'a>,
    novelty: f32,
    embedding: Vec<f32>,
}

impl Classifier {
    /// Learns from examples and from traffic, whose agents are numbered below `agents`.
    ///
    /// The classifier also tries itself on each message as if the message were new. The results
    /// become its [`Calibrations`].
    pub fn learn(
        examples: &[Example<'_>],
        traffic: &[Example<'_>],
        agents: usize,
        embed: &mut Embed<'_>,
    ) -> Result<Self, Error> {
        let all = [examples, traffic].concat();
        let (rows, follow_ups) = choose_rows(&all, embed);
        if !rows
            .iter()
            .any(|row| matches!(row.example.label, Label::Agent(_)))
        {
            return Err("none of them names an agent".into());
        }
        let (mut classifier, held_out_trials) = Self::fit(&rows, follow_ups, Classes { agents })?;

        // The router's own choices were not learned from, so they are new to it as they are.
        let mut trials = classifier.try_on(&all, |example| example.label == Label::Unknown, embed);
        for (row, trial) in rows.iter().zip(held_out_trials) {
            let first_stage = classifier.follow_ups.as_ref();
            let is_passed_on = first_stage.is_some_and(|stage| row.novelty >= stage.threshold);
            if row.example.holder.is_none() || is_passed_on {
                trials[row.index] = Some(trial);
            }
        }

        let (of_examples, of_traffic) = trials.split_at(examples.len());
        let of_examples: Vec<Trial> = of_examples.iter().flatten().copied().collect();
        let of_traffic: Vec<Trial> = of_traffic.iter().flatten().copied().collect();

        // Whole conversations are a sample of traffic, and a list of messages is not.
        let by_examples = if examples.iter().any(|example| example.holder.is_some()) {
            Calibrations::of_sample(&of_examples)
        } else {
            Calibrations::of_list(&of_examples)
        };
        classifier.calibrations = by_examples
            .or(&Calibrations::of_sample(&of_traffic))
            .limited_by(&of_traffic);
        Ok(classifier)
    }

    /// Returns the calibrations that hold on this traffic, from which nothing is learned.
    pub fn calibrations_on(&self, traffic: &[Example<'_>], embed: &mut Embed<'_>) -> Calibrations {
        let trials = self.try_on(traffic, |_| true, embed);
        let trials: Vec<Trial> = trials.into_iter().flatten().collect();
        self.calibrations.limited_by(&trials)
    }

    /// Returns a classifier that promises nothing yet, and its trial on each row.
    fn fit(
        rows: &[Row<'_>],
        follow_ups: Option<FollowUps>,
        classes: Classes,
    ) -> Result<(Self, Vec<Trial>), Error> {
        let examples: Vec<Example> = rows.iter().map(|row| row.example).collect();
        let example_classes: Vec<usize> =
            examples.iter().map(|example| classes.of(example)).collect();
        let changes = Changes::count(&examples, classes.agents);
        let embeddings = Vectors {
            values: rows
                .iter()
                .flat_map(|row| &row.embedding)
                .copied()
                .collect(),
            dimension: rows[0].embedding.len(),
        };

        // Near-duplicates are found first, because the regression overwrites the cosines.
        let cosines = cosine_matrix(&embeddings);
        let held_out: Vec<HeldOut> = (0..rows.len())
            .into_par_iter()
            .map(|row| HeldOut::new(row, &cosines, &example_classes, classes))
            .collect();

        let targets = Mat::from_fn(rows.len(), classes.count(), |row, class| {
            classes.target(&examples[row], class)
        });
        let regression = Regression::fit(cosines, targets)?;
        let trials = held_out
            .par_iter()
            .zip(rows)
            .map(|(held_out, row)| held_out.trial(&row.example, row.novelty, &regression, &changes))
            .collect();

        let classifier = Self {
            classes,
            embeddings: QuantizedVectors::new(&embeddings),
            example_classes,
            weights: regression.weights_by_example(),
            changes,
            follow_ups,
            calibrations: Calibrations::of_sample(&[]),
        };
        Ok((classifier, trials))
    }

    /// Tries the classifier on the wanted messages. One that it would not guess at has no trial.
    fn try_on(
        &self,
        messages: &[Example<'_>],
        is_wanted: impl Fn(&Example<'_>) -> bool,
        embed: &mut Embed<'_>,
    ) -> Vec<Option<Trial>> {
        let mut indices = Vec::new();
        for (index, message) in messages.iter().enumerate() {
            if is_wanted(message)
                && (message.holder.is_none() || self.may_change_topic(message.text))
            {
                indices.push(index);
            }
        }

        let mut trials = vec![None; messages.len()];
        for (index, embedding) in embed_some(messages, &indices, embed) {
            let message = &messages[index];
            let guess = match message.holder {
                None => self.guess(&embedding),
                Some(holder) => self.guess_later(message.text, &embedding, holder),
            };
            trials[index] = Some(Trial::new(message, &guess, 1.0));
        }
        trials
    }
}

/// Learns the first stage if there are later messages, and embeds what the regression needs.
fn choose_rows<'a>(
    all: &[Example<'a>],
    embed: &mut Embed<'_>,
) -> (Vec<Row<'a>>, Option<FollowUps>) {
    let labelled = (0..all.len()).filter(|&index| all[index].label != Label::Unknown);
    let labelled: Vec<usize> = labelled.collect();
    let (mut stays, mut chosen): (Vec<usize>, Vec<usize>) =
        labelled.iter().partition(|&&index| all[index].stays());
    chosen.truncate(MAX_EXAMPLES);

    let mut novelties = vec![0.0; all.len()];
    let mut follow_ups = None;
    if labelled.iter().any(|&index| all[index].holder.is_some()) {
        let examples: Vec<Example> = labelled.iter().map(|&index| all[index]).collect();
        let (mut first_stage, of_labelled) = FollowUps::learn(&examples);
        for (&index, novelty) in labelled.iter().zip(of_labelled) {
            novelties[index] = novelty;
        }

        // The stays that look most like changes teach the most, so they come first.
        stays.sort_by(|&left, &right| novelties[right].total_cmp(&novelties[left]));
        let passed_on = stays.partition_point(|&index| novelties[index] >= first_stage.threshold);
        let room = passed_on
            .clamp(MIN_STAYS, MAX_STAYS)
            .min(MAX_EXAMPLES - chosen.len());
        // No promise can be made about messages like those that had no room.
        if let Some(&first_left_out) = stays.get(room) {
            first_stage.threshold = first_stage
                .threshold
                .max(novelties[first_left_out].next_up());
        }
        chosen.extend(stays.into_iter().take(room));
        follow_ups = Some(first_stage);
    }

    let rows = embed_some(all, &chosen, embed)
        .into_iter()
        .map(|(index, embedding)| Row {
            index,
            example: all[index],
            novelty: novelties[index],
            embedding,
        });
    (rows.collect(), follow_ups)
}

/// Embeds the messages at these indices, and leaves out those that cannot be read.
fn embed_some(
    messages: &[Example<'_>],
    indices: &[usize],
    embed: &mut Embed<'_>,
) -> Vec<(usize, Vec<f32>)> {
    let texts: Vec<&str> = indices.iter().map(|&index| messages[index].text).collect();
    let mut embedded = Vec::with_capacity(indices.len());
    for (&index, embedding) in indices.iter().zip(embed(&texts)) {
        if let Some(embedding) = embedding {
            embedded.push((index, embedding));
        }
    }
    embedded
}
