//! Tries the classifier on its own examples as if they were new.
//!
//! An example is *held out* by taking it away from what was learned. Examples often come with
//! near-duplicates, which a new message would not have. So its nearest neighbours are held out too.

use faer::Mat;

use super::LOWEST_COSINE;
use super::classes::Classes;
use super::guess::{Changes, Scores};
use super::regression::Regression;
use crate::calibration::Trial;
use crate::example::Example;

/// Two examples whose cosine is above this are neighbours.
const NEIGHBOUR_COSINE: f32 = 0.7;

/// The number of nearest neighbours that are held out with an example.
const HELD_OUT_NEIGHBOURS: usize = 3;

/// Two examples whose cosine is above this are in effect copies. All copies are held out together.
const COPY_COSINE: f32 = 0.95;

/// The most examples that are held out together.
const MAX_GROUP_SIZE: usize = 64;

/// A `HeldOut` is one example, as it looks once it and its near-duplicates are taken away.
pub(super) struct HeldOut {
    classes: Classes,
    /// The indices of the examples that are taken away. The example itself comes first.
    group: Vec<usize>,
    /// For each class, the cosine with the nearest example of that class outside the group.
    nearest_cosines: Vec<f32>,
    /// The number of copies of the example, with the example itself.
    copies: usize,
}

impl HeldOut {
    /// Holds out the example at index `example`, given the cosines between all pairs of examples.
    pub fn new(
        example: usize,
        all_cosines: &Mat<f32>,
        example_classes: &[usize],
        classes: Classes,
    ) -> Self {
        let cosines = all_cosines.col_as_slice(example);
        let group = group_around(example, cosines);

        let mut nearest_cosines = vec![LOWEST_COSINE; classes.count()];
        for (other, (&cosine, &class)) in cosines.iter().zip(example_classes).enumerate() {
            if cosine > nearest_cosines[class] && !group.contains(&other) {
                nearest_cosines[class] = cosine;
            }
        }

        let copies = cosines.iter().filter(|&&cosine| cosine > COPY_COSINE);
        Self {
            classes,
            group,
            nearest_cosines,
            copies: copies.count().max(1),
        }
    }

    /// Returns how the classifier would do on this example, had it learned without the group.
    pub fn trial(
        &self,
        example: &Example<'_>,
        novelty: f32,
        regression: &Regression,
        changes: &Changes,
    ) -> Trial {
        let scores = self.scores(example, regression);
        let guess = match example.holder {
            None => scores.guess_first(|agent| self.nearest_cosines[agent]),
            Some(holder) => {
                let mut other_changes = changes.starting_at(holder).to_vec();
                if let Some((_, to)) = example.change() {
                    other_changes[to] -= 1.0;
                }
                scores.guess_later(holder, novelty, &other_changes)
            }
        };
        Trial::new(example, &guess, 1.0 / self.copies as f32)
    }

    /// Returns the example's score for each class, which is its target minus its error.
    fn scores(&self, example: &Example<'_>, regression: &Regression) -> Scores {
        let errors_of_group = regression.errors_without(&self.group);
        let own_errors = errors_of_group.row(0);

        let mut values = Vec::with_capacity(own_errors.ncols());
        for (class, error) in own_errors.iter().enumerate() {
            values.push(self.classes.target(example, class) - error);
        }
        Scores {
            classes: self.classes,
            values,
        }
    }
}

/// Returns an example with its copies and nearest neighbours, given its cosine with each example.
fn group_around(example: usize, cosines: &[f32]) -> Vec<usize> {
    let mut neighbours: Vec<usize> = (0..cosines.len())
        .filter(|&other| other != example && cosines[other] > NEIGHBOUR_COSINE)
        .collect();
    // The nearest comes first.
    neighbours.sort_unstable_by(|&left, &right| cosines[right].total_cmp(&cosines[left]));

    let mut group = vec![example];
    for (rank, neighbour) in neighbours.into_iter().enumerate() {
        let belongs = rank < HELD_OUT_NEIGHBOURS || cosines[neighbour] > COPY_COSINE;
        if !belongs || group.len() == MAX_GROUP_SIZE {
            break;
        }
        group.push(neighbour);
    }
    group
}
