//! BERT, the neural network that computes a vector for each token of a text.
//!
//! A token's vector is called its *state*, and has `hidden_size` values. The first state of a token
//! is looked up in tables. Each [`Layer`] then refines the state with what the other tokens of the
//! same text say.
//!
//! The states of a batch are one `hidden_size × tokens` matrix. Each token is a column, and the
//! texts stand side by side with no padding.

mod attention;
mod layer;
mod linear;
mod norm;

use std::ops::Range;

use faer::Mat;
use serde::Deserialize;

use self::layer::Layer;
use self::norm::LayerNorm;
use crate::Error;
use crate::tensor_file::TensorFile;
use crate::vectors::Vectors;

/// The part of a model's `config.json` that gives the network's shape.
#[derive(Deserialize)]
pub(crate) struct Config {
    model_type: String,
    /// The activation function between the two halves of a layer's feed-forward step.
    hidden_act: String,
    /// The number of values in a token's state.
    pub hidden_size: usize,
    /// The number of values that the feed-forward step widens a state to.
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    /// The most tokens that a text can have.
    pub max_position_embeddings: usize,
    vocab_size: usize,
    type_vocab_size: usize,
    layer_norm_eps: f32,
}

impl Config {
    fn is_supported(&self) -> bool {
        let heads = self.num_attention_heads;
        let heads_divide_state = heads > 0 && self.hidden_size.is_multiple_of(heads);
        self.model_type == "bert" && self.hidden_act == "gelu" && heads_divide_state
    }
}

/// A BERT network with its weights.
pub(crate) struct Bert {
    /// A vector for each token in the vocabulary.
    token_table: Vectors,
    /// A vector for each position in a text.
    position_table: Vectors,
    /// A vector for each text of a pair. Texts come singly here, so only the first is used.
    type_table: Vectors,
    norm: LayerNorm,
    layers: Vec<Layer>,
}

/// The result of [`Bert::forward`].
pub(crate) struct Output {
    /// The states after the last layer, as a `hidden_size × tokens` matrix.
    pub states: Mat<f32>,
    /// For each text, the columns of `states` that hold its tokens.
    pub spans: Vec<Range<usize>>,
}

impl Bert {
    /// Reads the weights of the network that `config` describes.
    pub fn load(file: &TensorFile, config: &Config) -> Result<Self, Error> {
        if !config.is_supported() {
            let kind = &config.model_type;
            let message = format!("it is a `{kind}` model, and only BERT with GELU is supported");
            return Err(message.into());
        }

        let read_table = |kind: &str, rows: usize| {
            let name = format!("embeddings.{kind}_embeddings.weight");
            read_matrix(file, &name, rows, config.hidden_size)
        };
        let position_table = read_table("position", config.max_position_embeddings)?;
        let type_table = read_table("token_type", config.type_vocab_size)?;
        let token_table = read_table("word", config.vocab_size)?;
        let norm = LayerNorm::load(file, "embeddings", config)?;

        let mut layers = Vec::new();
        for index in 0..config.num_hidden_layers {
            let name = format!("encoder.layer.{index}");
            layers.push(Layer::load(file, &name, config)?);
        }

        Ok(Self {
            token_table,
            position_table,
            type_table,
            norm,
            layers,
        })
    }

    /// Returns `true` if the token is in the network's vocabulary.
    pub fn knows_token(&self, id: u32) -> bool {
        (id as usize) < self.token_table.count()
    }

    /// Runs the network on a batch of texts, each given as the ids of its tokens.
    pub fn forward(&self, texts: &[Vec<u32>]) -> Output {
        let mut spans = Vec::with_capacity(texts.len());
        let mut token_count = 0;
        for text in texts {
            spans.push(token_count..token_count + text.len());
            token_count += text.len();
        }

        let mut states = Mat::zeros(self.token_table.dimension, token_count);
        for (text, span) in texts.iter().zip(&spans) {
            for (position, &id) in text.iter().enumerate() {
                let state = states.col_as_slice_mut(span.start + position);
                self.write_first_state(state, id, position);
            }
        }
        self.norm.apply(&mut states);

        for layer in &self.layers {
            states = layer.apply(&states, &spans);
        }
        Output { states, spans }
    }

    /// A token's first state is the sum of three vectors from the tables.
    fn write_first_state(&self, state: &mut [f32], id: u32, position: usize) {
        let of_token = self.token_table.get(id as usize);
        let of_position = self.position_table.get(position);
        let of_type = self.type_table.get(0);

        for (i, value) in state.iter_mut().enumerate() {
            *value = of_token[i] + of_position[i] + of_type[i];
        }
    }
}

/// Reads a `rows × columns` matrix of weights, as a list of its rows.
fn read_matrix(
    file: &TensorFile,
    name: &str,
    rows: usize,
    columns: usize,
) -> Result<Vectors, Error> {
    let matrix = file.read(name, columns)?;
    if matrix.count() != rows {
        return Err(format!("its tensor `{name}` does not have {rows} rows").into());
    }
    Ok(matrix)
}

/// Reads a single vector of weights.
fn read_vector(file: &TensorFile, name: &str, dimension: usize) -> Result<Vec<f32>, Error> {
    let matrix = read_matrix(file, name, 1, dimension)?;
    Ok(matrix.values)
}
