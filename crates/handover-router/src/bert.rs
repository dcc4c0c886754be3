//! BERT's forward pass. Each token is a column, and the texts of a batch stand side by side with no padding.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use serde::Deserialize;

use crate::Error;
use crate::tensors::{Columns, Tensors, exp};

/// A short text is bound by reading the weights from memory. In panels of so many outputs they are read once, in order,
/// and each stays in the cache while all tokens use it.
const PANEL: usize = 48;

#[derive(Deserialize)]
pub(crate) struct Config {
    model_type: String,
    hidden_act: String,
    pub hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    pub max_position_embeddings: usize,
    vocab_size: usize,
    type_vocab_size: usize,
    layer_norm_eps: f32,
}

pub(crate) struct Bert {
    heads: usize,
    words: Columns,
    positions: Columns,
    types: Columns,
    norm: Norm,
    layers: Vec<Layer>,
}

struct Layer {
    query: Linear,
    key: Linear,
    value: Linear,
    attended: Linear,
    attended_norm: Norm,
    widen: Linear,
    narrow: Linear,
    norm: Norm,
}

struct Linear {
    /// The weights of `PANEL` outputs at a time, input by input.
    panels: Columns,
    bias: Vec<f32>,
}

struct Norm {
    weight: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

struct Weights<'a>(&'a Tensors);

impl Weights<'_> {
    fn columns(&self, name: &str, count: usize, length: usize) -> Result<Columns, Error> {
        let columns = self.0.read(name, length)?;
        if columns.count() == count {
            Ok(columns)
        } else {
            Err(format!("its tensor `{name}` does not have {count} rows").into())
        }
    }

    fn vector(&self, name: &str, length: usize) -> Result<Vec<f32>, Error> {
        Ok(self.columns(name, 1, length)?.values)
    }

    fn linear(&self, name: &str, outputs: usize, inputs: usize) -> Result<Linear, Error> {
        let mut panels = self.columns(&format!("{name}.weight"), outputs, inputs)?;
        for panel in panels.values.chunks_mut(PANEL * inputs) {
            let (rows, height) = (panel.to_vec(), panel.len() / inputs);
            MatMut::from_column_major_slice_mut(panel, height, inputs)
                .copy_from(MatRef::from_row_major_slice(&rows, height, inputs));
        }
        Ok(Linear {
            panels,
            bias: self.vector(&format!("{name}.bias"), outputs)?,
        })
    }

    fn norm(&self, name: &str, config: &Config) -> Result<Norm, Error> {
        let part = |part| self.vector(&format!("{name}.LayerNorm.{part}"), config.hidden_size);
        Ok(Norm {
            weight: part("weight")?,
            bias: part("bias")?,
            epsilon: config.layer_norm_eps,
        })
    }

    fn layer(&self, name: &str, config: &Config) -> Result<Layer, Error> {
        let (size, wide) = (config.hidden_size, config.intermediate_size);
        let square = |part| self.linear(&format!("{name}.attention.{part}"), size, size);
        Ok(Layer {
            query: square("self.query")?,
            key: square("self.key")?,
            value: square("self.value")?,
            attended: square("output.dense")?,
            attended_norm: self.norm(&format!("{name}.attention.output"), config)?,
            widen: self.linear(&format!("{name}.intermediate.dense"), wide, size)?,
            narrow: self.linear(&format!("{name}.output.dense"), size, wide)?,
            norm: self.norm(&format!("{name}.output"), config)?,
        })
    }
}

impl Bert {
    pub fn new(config: &Config, tensors: &Tensors) -> Result<Self, Error> {
        let Config {
            hidden_size: size,
            num_attention_heads: heads,
            ..
        } = *config;
        if config.model_type != "bert"
            || config.hidden_act != "gelu"
            || heads == 0
            || !size.is_multiple_of(heads)
        {
            return Err(format!(
                "it is a `{}` model, and only BERT with GELU is supported",
                config.model_type
            )
            .into());
        }
        let weights = Weights(tensors);
        let table = |name, count| {
            weights.columns(&format!("embeddings.{name}_embeddings.weight"), count, size)
        };
        let (positions, types) = (
            table("position", config.max_position_embeddings)?,
            table("token_type", config.type_vocab_size)?,
        );
        let layers = (0..config.num_hidden_layers)
            .map(|index| weights.layer(&format!("encoder.layer.{index}"), config));
        let (words, norm) = (
            table("word", config.vocab_size)?,
            weights.norm("embeddings", config)?,
        );
        Ok(Self {
            heads,
            words,
            positions,
            types,
            norm,
            layers: layers.collect::<Result<_, _>>()?,
        })
    }

    pub fn knows(&self, token: u32) -> bool {
        (token as usize) < self.words.count()
    }

    /// The last layer's columns, and which of them belong to each text.
    pub fn forward(&self, texts: &[Vec<u32>]) -> (Mat<f32>, Vec<Range<usize>>) {
        let spans: Vec<_> = texts
            .iter()
            .scan(0, |end, text| {
                Some(std::mem::replace(end, *end + text.len())..*end)
            })
            .collect();
        let tokens: Vec<_> = texts
            .iter()
            .flat_map(|text| text.iter().enumerate())
            .collect();
        let mut state = Mat::from_fn(self.words.length, tokens.len(), |row, column| {
            let (position, word) = tokens[column];
            self.words.get(*word as usize)[row]
                + self.positions.get(position)[row]
                + self.types.values[row]
        });
        self.norm.apply(&mut state);
        for layer in &self.layers {
            let mut attended = layer
                .attended
                .apply(self.attend(layer, state.as_ref(), &spans).as_ref());
            attended += &state;
            layer.attended_norm.apply(&mut attended);
            let mut wide = layer.widen.apply(attended.as_ref());
            each_column(&mut wide, |column| {
                column.iter_mut().for_each(|x| *x = gelu(*x))
            });
            state = layer.narrow.apply(wide.as_ref());
            state += &attended;
            layer.norm.apply(&mut state);
        }
        (state, spans)
    }

    fn attend(&self, layer: &Layer, state: MatRef<'_, f32>, spans: &[Range<usize>]) -> Mat<f32> {
        let [queries, keys, values] =
            [&layer.query, &layer.key, &layer.value].map(|linear| linear.apply(state));
        let (mut mixed, size) = (
            Mat::zeros(state.nrows(), state.ncols()),
            state.nrows() / self.heads,
        );
        for span in spans {
            let mut attention = Mat::zeros(span.len(), span.len());
            for top in (0..self.heads).map(|head| head * size) {
                let [queries, keys, values] = [&queries, &keys, &values]
                    .map(|it| it.submatrix(top, span.start, size, span.len()));
                matmul(
                    &mut attention,
                    Accum::Replace,
                    keys.transpose(),
                    queries,
                    (size as f32).sqrt().recip(),
                    Par::Seq,
                );
                each_column(&mut attention, softmax);
                matmul(
                    mixed.submatrix_mut(top, span.start, size, span.len()),
                    Accum::Replace,
                    values,
                    &attention,
                    1.0,
                    Par::Seq,
                );
            }
        }
        mixed
    }
}

impl Linear {
    fn apply(&self, input: MatRef<'_, f32>) -> Mat<f32> {
        let (mut output, inputs) = (
            Mat::from_fn(self.bias.len(), input.ncols(), |row, _| self.bias[row]),
            self.panels.length,
        );
        for (index, panel) in self.panels.values.chunks(PANEL * inputs).enumerate() {
            let panel = MatRef::from_column_major_slice(panel, panel.len() / inputs, inputs);
            matmul(
                output.subrows_mut(index * PANEL, panel.nrows()),
                Accum::Add,
                panel,
                input,
                1.0,
                Par::Seq,
            );
        }
        output
    }
}

impl Norm {
    fn apply(&self, state: &mut Mat<f32>) {
        each_column(state, |column| {
            let mean = column.iter().sum::<f32>() / column.len() as f32;
            let variance =
                column.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / column.len() as f32;
            let scale = (variance + self.epsilon).sqrt().recip();
            for ((x, weight), bias) in column.iter_mut().zip(&self.weight).zip(&self.bias) {
                *x = (*x - mean) * scale * weight + bias;
            }
        });
    }
}

/// With the widest vector instructions that the processor has.
#[inline(always)]
fn each_column(matrix: &mut Mat<f32>, mut change: impl FnMut(&mut [f32])) {
    pulp::Arch::new().dispatch(|| {
        for column in 0..matrix.ncols() {
            change(matrix.col_as_slice_mut(column));
        }
    });
}

#[inline(always)]
fn softmax(scores: &mut [f32]) {
    let highest = scores.iter().copied().fold(f32::MIN, f32::max);
    // Anything lower counts for nothing.
    scores
        .iter_mut()
        .for_each(|score| *score = exp::<32>((*score - highest).max(-20.0)));
    let scale = scores.iter().sum::<f32>().recip();
    scores.iter_mut().for_each(|score| *score *= scale);
}

/// With the error function by Abramowitz and Stegun's formula 7.1.28, which is good to 3e-7 and vectorizes.
#[inline(always)]
fn gelu(x: f32) -> f32 {
    const COEFFICIENTS: [f32; 7] = [
        4.30638e-5,
        2.765672e-4,
        1.520143e-4,
        9.270527e-3,
        4.228201e-2,
        7.052308e-2,
        1.0,
    ];
    let z = x.abs() * std::f32::consts::FRAC_1_SQRT_2;
    let erf = 1.0
        - COEFFICIENTS
            .iter()
            .fold(0.0, |sum, coefficient| sum * z + coefficient)
            .powi(16)
            .recip();
    0.5 * (x + x.abs() * erf)
}
