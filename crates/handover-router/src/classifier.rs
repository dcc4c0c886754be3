//! Kernel ridge regression over embeddings: one score for each agent, and one for "none of them".

use std::path::Path;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::solvers::Solve;
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Accum, ColMut, ColRef, Mat, MatRef, Par};
use rayon::prelude::*;
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use crate::Error;
use crate::calibration::{Calibration, Trial};
use crate::tensors::{Coarse, Columns, Tensors, exp};

/// Learning takes four bytes for each pair of examples.
pub const MAX_EXAMPLES: usize = 20_000;
/// The kernel is `exp(SHARPNESS * (cosine - 1))`.
const SHARPNESS: f32 = 2.0;
const RIDGE: f32 = 0.03;
/// Examples come in near-duplicates, which new messages do not have. So each is tried without so many of its nearest
/// that are at least so alike, and without all that are the same in effect.
const NEIGHBOURS: usize = 3;
const ALIKE: f32 = 0.7;
const SAME: f32 = 0.95;
const MAX_HELD_OUT: usize = 64;
/// Columns that are worked on together.
const BLOCK: usize = 512;

/// An embedding, and the index of its agent; none if no agent should get it.
pub type Example = (Vec<f32>, Option<usize>);

/// The likeliest agent for a text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Guess {
    /// Its index.
    pub agent: usize,
    /// Its lead over the next agent and over "none", plus the cosine to its nearest example.
    pub score: f32,
    /// Whether it leads "none" at all.
    pub is_in_scope: bool,
}

/// What was learned from examples.
pub struct Classifier {
    examples: Coarse,
    /// Each example's class. The last class is "none".
    classes: Vec<usize>,
    /// For each example, its weight in each class's score.
    weights: Columns,
    calibration: Calibration,
}

impl Classifier {
    /// Learns from examples of so many agents, and tries itself on each as if it were new.
    pub fn learn(examples: &[Example], agents: usize) -> Result<Self, Error> {
        let length = examples.first().ok_or("there are no examples")?.0.len();
        let classes: Vec<_> = examples
            .iter()
            .map(|(_, agent)| agent.unwrap_or(agents))
            .collect();
        let examples = Columns {
            values: examples
                .iter()
                .flat_map(|(embedding, _)| embedding)
                .copied()
                .collect(),
            length,
        };
        let (count, par) = (classes.len(), Par::rayon(0));

        let mut matrix = Mat::zeros(count, count);
        matmul(
            &mut matrix,
            Accum::Replace,
            examples.matrix().transpose(),
            examples.matrix(),
            1.0,
            par,
        );
        let held_out: Vec<_> = (0..count)
            .into_par_iter()
            .map(|it| HeldOut::new(it, matrix.col_as_slice(it), &classes, agents))
            .collect();
        matrix.par_col_iter_mut().for_each(|column| {
            column
                .iter_mut()
                .for_each(|cosine| *cosine = kernel(*cosine))
        });
        (0..count).for_each(|index| matrix[(index, index)] += RIDGE);

        let mut scratch = MemBuffer::new(cholesky_in_place_scratch::<f32>(
            count,
            par,
            Default::default(),
        ));
        cholesky_in_place(
            matrix.as_mut(),
            Default::default(),
            par,
            MemStack::new(&mut scratch),
            Default::default(),
        )?;
        let mut weights = Mat::from_fn(count, agents + 1, |example, class| {
            f32::from(classes[example] == class)
        });
        solve_lower_triangular_in_place(matrix.as_ref(), weights.as_mut(), par);
        solve_upper_triangular_in_place(matrix.transpose(), weights.as_mut(), par);

        invert_lower_triangle(&mut matrix, par);
        let trial = |(held_out, class): (&HeldOut, &usize)| {
            let guess = guess(
                &held_out.scores(*class, matrix.as_ref(), weights.as_ref()),
                |agent| held_out.nearest[agent],
            );
            Trial {
                score: guess.score,
                is_right: guess.agent == *class,
                is_in_scope: *class < agents,
                weight: held_out.weight,
            }
        };
        let calibration = Calibration::new(
            &held_out
                .par_iter()
                .zip(&classes)
                .map(trial)
                .collect::<Vec<_>>(),
        );
        let weights = Columns {
            values: weights
                .row_iter()
                .flat_map(|row| row.iter().copied())
                .collect(),
            length: agents + 1,
        };
        Ok(Self {
            examples: Coarse::new(&examples),
            classes,
            weights,
            calibration,
        })
    }

    /// The likeliest agent for an embedding.
    pub fn guess(&self, embedding: &[f32]) -> Guess {
        let cosines = self.examples.cosines(embedding);
        let scores = product(
            self.weights.matrix(),
            &Vec::from_iter(cosines.iter().copied().map(kernel)),
        );
        let of_agent = |agent| {
            cosines
                .iter()
                .zip(&self.classes)
                .filter(move |(_, class)| **class == agent)
        };
        guess(&scores, |agent| {
            of_agent(agent)
                .map(|(cosine, _)| *cosine)
                .fold(-1.0, f32::max)
        })
    }

    /// What its scores mean.
    pub fn calibration(&self) -> &Calibration {
        &self.calibration
    }

    /// Writes it to a file.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        let classes = Columns {
            values: self.classes.iter().map(|class| *class as f32).collect(),
            length: 1,
        };
        let parts = [
            ("examples", &self.examples.to_columns()),
            ("classes", &classes),
            ("weights", &self.weights),
            ("calibration", &self.calibration.0),
        ];
        let mut views = Vec::new();
        for (name, it) in parts {
            views.push((
                name,
                TensorView::new(
                    Dtype::F32,
                    vec![it.count(), it.length],
                    bytemuck::cast_slice(&it.values),
                )?,
            ));
        }
        Ok(safetensors::serialize_to_file(views, None, path)?)
    }

    /// Reads what was saved for embeddings of this length and so many agents.
    pub fn load(path: &Path, length: usize, agents: usize) -> Result<Self, Error> {
        let file = Tensors::open(path)?;
        let classes: Vec<_> = file
            .read("classes", 1)?
            .values
            .into_iter()
            .map(|class| class as usize)
            .collect();
        let (examples, weights) = (
            file.read("examples", length)?,
            file.read("weights", agents + 1)?,
        );
        if [examples.count(), weights.count()] != [classes.len(); 2]
            || classes.iter().any(|class| *class > agents)
        {
            return Err("its parts do not fit together".into());
        }
        Ok(Self {
            examples: Coarse::new(&examples),
            classes,
            weights,
            calibration: Calibration(file.read("calibration", 1)?),
        })
    }
}

fn product(matrix: MatRef<'_, f32>, vector: &[f32]) -> Vec<f32> {
    let mut result = vec![0.0; matrix.nrows()];
    matmul(
        ColMut::from_slice_mut(&mut result).as_mat_mut(),
        Accum::Replace,
        matrix,
        ColRef::from_slice(vector).as_mat(),
        1.0,
        Par::Seq,
    );
    result
}

/// The series has no negative term, so this is a valid kernel too.
fn kernel(cosine: f32) -> f32 {
    exp::<8>(cosine * SHARPNESS) * (-SHARPNESS).exp()
}

fn guess(scores: &[f32], nearest: impl Fn(usize) -> f32) -> Guess {
    let none = scores.len() - 1;
    let agent = (0..none)
        .max_by(|a, b| scores[*a].total_cmp(&scores[*b]))
        .unwrap_or(0);
    let next = (0..=none)
        .filter(|class| *class != agent)
        .map(|class| scores[class])
        .fold(f32::MIN, f32::max);
    Guess {
        agent,
        score: scores[agent] - next + nearest(agent),
        is_in_scope: scores[agent] > scores[none],
    }
}

/// One example, as it looks once it and its near-duplicates are taken out.
struct HeldOut {
    /// The example itself comes first.
    group: Vec<usize>,
    /// For each agent, the cosine to its nearest example outside the group.
    nearest: Vec<f32>,
    /// Copies of one example share the weight of one.
    weight: f32,
}

impl HeldOut {
    fn new(example: usize, cosines: &[f32], classes: &[usize], agents: usize) -> Self {
        let mut alike: Vec<_> = (0..cosines.len())
            .filter(|other| *other != example && cosines[*other] > ALIKE)
            .collect();
        alike.sort_unstable_by(|a, b| cosines[*b].total_cmp(&cosines[*a]));
        let close = alike
            .into_iter()
            .enumerate()
            .take_while(|(rank, other)| *rank < NEIGHBOURS || cosines[*other] > SAME);
        let group: Vec<_> = std::iter::once(example)
            .chain(close.map(|(_, other)| other))
            .take(MAX_HELD_OUT)
            .collect();
        let mut nearest = vec![-1.0; agents + 1];
        for (other, (cosine, class)) in cosines.iter().zip(classes).enumerate() {
            if *cosine > nearest[*class] && !group.contains(&other) {
                nearest[*class] = *cosine;
            }
        }
        Self {
            group,
            nearest,
            weight: 1.0
                / cosines
                    .iter()
                    .filter(|cosine| **cosine > SAME)
                    .count()
                    .max(1) as f32,
        }
    }

    /// The scores that learning without the group would give, in closed form: the group's residuals are its weights
    /// divided by its block of the inverse kernel matrix. `root` is the inverse of that matrix's Cholesky factor.
    fn scores(&self, class: usize, root: MatRef<'_, f32>, weights: MatRef<'_, f32>) -> Vec<f32> {
        let (group, size) = (&self.group, self.group.len());
        let below = |column: usize, row: usize| root.col(column).subrows(row, root.nrows() - row);
        let block = Mat::from_fn(size, size, |a, b| {
            let row = group[a].max(group[b]);
            faer::linalg::matmul::dot::inner_prod(
                below(group[a], row).transpose(),
                faer::Conj::No,
                below(group[b], row),
                faer::Conj::No,
            )
        });
        let residuals =
            block
                .partial_piv_lu()
                .solve(Mat::from_fn(size, weights.ncols(), |member, class| {
                    weights[(group[member], class)]
                }));
        (0..weights.ncols())
            .map(|other| f32::from(other == class) - residuals[(0, other)])
            .collect()
    }
}

/// In place, a block of columns at a time, since a second matrix of this size may not fit in memory.
fn invert_lower_triangle(matrix: &mut Mat<f32>, par: Par) {
    for start in (0..matrix.nrows()).step_by(BLOCK) {
        let rest = matrix.nrows() - start;
        let mut columns = Mat::identity(rest, BLOCK.min(rest));
        solve_lower_triangular_in_place(
            matrix.submatrix(start, start, rest, rest),
            columns.as_mut(),
            par,
        );
        matrix
            .submatrix_mut(start, start, rest, columns.ncols())
            .copy_from(&columns);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Points scattered around one axis for each agent, or around none.
    fn sample(rng: &mut fastrand::Rng, count: usize, spread: f32) -> Vec<Example> {
        let mut point = |agent: Option<usize>| {
            let point: Vec<_> = (0..24)
                .map(|axis| f32::from(agent == Some(axis)) + spread * (rng.f32() - 0.5))
                .collect();
            let length = point.iter().map(|x| x * x).sum::<f32>().sqrt();
            (point.into_iter().map(|x| x / length).collect(), agent)
        };
        (0..count)
            .map(|index| point(Some(index % 5).filter(|agent| *agent < 4)))
            .collect()
    }

    #[test]
    fn the_precision_asked_for_holds_on_new_points() {
        for seed in 0..5 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let classifier = Classifier::learn(&sample(rng, 1200, 0.9), 4).unwrap();
            let threshold = classifier.calibration().threshold(0.98).unwrap();
            let guesses = sample(rng, 3000, 0.9)
                .into_iter()
                .map(|(point, agent)| (classifier.guess(&point), agent));
            let routed: Vec<_> = guesses
                .filter(|(guess, _)| guess.score >= threshold)
                .map(|(guess, agent)| Some(guess.agent) == agent)
                .collect();
            let right = routed.iter().filter(|is_right| **is_right).count();
            assert!(
                routed.len() > 600 && right * 100 >= routed.len() * 98,
                "seed {seed}: {right} of {}",
                routed.len()
            );
        }
    }

    #[test]
    fn few_examples_promise_nothing_however_often_they_are_repeated() {
        let few = sample(&mut fastrand::Rng::with_seed(1), 20, 0.3);
        for copies in [1, 20] {
            let examples: Vec<_> = few
                .iter()
                .cycle()
                .take(few.len() * copies)
                .cloned()
                .collect();
            assert_eq!(
                Classifier::learn(&examples, 4)
                    .unwrap()
                    .calibration()
                    .threshold(0.98),
                None
            );
        }
    }
}
