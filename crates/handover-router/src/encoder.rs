//! Computes embeddings with a model in the layout of Sentence Transformers.
//!
//! A text is first split into *tokens*, which are words or parts of words. BERT computes a vector
//! for each token, and those vectors are then *pooled* into one vector for the whole text.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::thread;

use faer::Mat;
use serde::Deserialize;
use tokenizers::{EncodeOptions, Override, Tokenizer};

use crate::Error;
use crate::bert::{Bert, Config};
use crate::cores::Cores;
use crate::tensor_file::TensorFile;
use crate::vectors::normalize;

const CONFIG_FILE: &str = "config.json";
const POOLING_FILE: &str = "1_Pooling/config.json";
const TOKENIZER_FILE: &str = "tokenizer.json";
const WEIGHTS_FILE: &str = "model.safetensors";

/// Such models are trained on texts of up to about this many tokens, and time grows with length.
const MAX_TOKENS: usize = 128;

/// A text with more than this many bytes for each allowed token is too long to be worth splitting.
const MAX_BYTES_PER_TOKEN: usize = 32;

/// The number of texts that one core embeds together in [`Encoder::embed_all`].
const BATCH_SIZE: usize = 8;

/// An `Encoder` turns texts into embeddings, which lie close together if their meanings do.
pub struct Encoder {
    tokenizer: Tokenizer,
    bert: Bert,
    pooling: Pooling,
    dimension: usize,
    max_tokens: usize,
    cores: Cores,
}

impl Encoder {
    /// The files that [`Encoder::open`] reads.
    pub const FILES: [&str; 4] = [CONFIG_FILE, POOLING_FILE, TOKENIZER_FILE, WEIGHTS_FILE];

    /// Loads a BERT model from a folder.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let config: Config = serde_json::from_slice(&read_file(folder, CONFIG_FILE)?)?;
        let pooling = Pooling::load(folder)?;

        // These two are slow to load, so they are loaded side by side.
        let (bert, tokenizer) =
            rayon::join(|| load_bert(folder, &config), || load_tokenizer(folder));

        Ok(Self {
            bert: bert?,
            tokenizer: tokenizer?,
            pooling,
            dimension: config.hidden_size,
            max_tokens: MAX_TOKENS.min(config.max_position_embeddings),
            cores: Cores::new()?,
        })
    }

    /// Returns the number of values in each embedding.
    pub fn length(&self) -> usize {
        self.dimension
    }

    /// Embeds texts on one core at a time. A text that is too long to read whole gets `None`.
    pub fn embed(&self, texts: &[&str]) -> Vec<Option<Vec<f32>>> {
        let mut embeddings = Vec::with_capacity(texts.len());
        for batch in texts.chunks(BATCH_SIZE) {
            embeddings.extend(self.cores.run(|| self.embed_batch(batch)));
        }
        embeddings
    }

    /// Embeds many texts on all cores. After each batch, `done` is called with the batch's size.
    pub fn embed_all(&self, texts: &[&str], done: impl Fn(usize) + Sync) -> Vec<Option<Vec<f32>>> {
        let mut embeddings = vec![None; texts.len()];
        let part_size = texts.len().div_ceil(self.cores.count()).max(1);
        let embed_part = |core: usize, texts: &[&str], results: &mut [Option<Vec<f32>>]| {
            for (batch, results) in texts.chunks(BATCH_SIZE).zip(results.chunks_mut(BATCH_SIZE)) {
                results.swap_with_slice(&mut self.cores.run_on(core, || self.embed_batch(batch)));
                done(batch.len());
            }
        };

        thread::scope(|scope| {
            let parts = texts
                .chunks(part_size)
                .zip(embeddings.chunks_mut(part_size));
            for (core, (texts, results)) in parts.enumerate() {
                scope.spawn(move || embed_part(core, texts, results));
            }
        });
        embeddings
    }

    fn embed_batch(&self, texts: &[&str]) -> Vec<Option<Vec<f32>>> {
        let mut batch = Vec::new();
        let mut indices_in_texts = Vec::new();
        for (index, text) in texts.iter().enumerate() {
            if let Some(tokens) = self.tokenize(text) {
                batch.push(tokens);
                indices_in_texts.push(index);
            }
        }

        let output = self.bert.forward(&batch);

        let mut embeddings = vec![None; texts.len()];
        for (index, span) in indices_in_texts.into_iter().zip(output.spans) {
            embeddings[index] = Some(self.pooling.pool(&output.states, span));
        }
        embeddings
    }

    /// Returns the ids of a text's tokens, or `None` if the model cannot read the whole text.
    fn tokenize(&self, text: &str) -> Option<Vec<u32>> {
        if text.len() > self.max_tokens * MAX_BYTES_PER_TOKEN {
            return None;
        }

        // The tokenizer's file may ask for every text to be padded or cut to one length.
        let mut options = EncodeOptions::default();
        options.padding = Override::Off;
        options.truncation = Override::Off;

        let mut tokens = Vec::new();
        let encoded = self.tokenizer.encode_into(text, &options, &mut tokens);
        if encoded.is_err() || tokens.is_empty() || tokens.len() > self.max_tokens {
            return None;
        }

        let ids: Vec<u32> = tokens.into_iter().map(|token| token.id()).collect();
        if ids.iter().any(|&id| !self.bert.knows_token(id)) {
            return None;
        }
        Some(ids)
    }
}

/// `Pooling` says how the vectors of a text's tokens become one vector.
#[derive(Clone, Copy)]
enum Pooling {
    /// The first token stands for the whole text.
    FirstToken,
    /// The mean of all tokens stands for the text.
    Mean,
}

/// The part of a model's pooling file that matters here.
#[derive(Deserialize)]
struct PoolingConfig {
    pooling_mode_cls_token: bool,
}

impl Pooling {
    fn load(folder: &Path) -> Result<Self, Error> {
        let config: PoolingConfig = serde_json::from_slice(&read_file(folder, POOLING_FILE)?)?;
        if config.pooling_mode_cls_token {
            Ok(Self::FirstToken)
        } else {
            Ok(Self::Mean)
        }
    }

    /// Returns the embedding of one text, whose tokens are the columns `span` of `states`.
    fn pool(self, states: &Mat<f32>, span: Range<usize>) -> Vec<f32> {
        let tokens = match self {
            Self::FirstToken => span.start..span.start + 1,
            Self::Mean => span,
        };

        // The sum serves as well as the mean, since the result is scaled anyway.
        let mut embedding = vec![0.0; states.nrows()];
        for token in tokens {
            for (sum, value) in embedding.iter_mut().zip(states.col_as_slice(token)) {
                *sum += value;
            }
        }
        normalize(&mut embedding);
        embedding
    }
}

fn load_bert(folder: &Path, config: &Config) -> Result<Bert, Error> {
    let weights = TensorFile::open(&folder.join(WEIGHTS_FILE))?;
    Bert::load(&weights, config)
}

fn load_tokenizer(folder: &Path) -> Result<Tokenizer, Error> {
    let bytes = read_file(folder, TOKENIZER_FILE)?;
    tokenizers::from_bytes(&bytes).map_err(|error| error.to_string().into())
}

fn read_file(folder: &Path, name: &str) -> Result<Vec<u8>, Error> {
    fs::read(folder.join(name)).map_err(|error| format!("{name}: {error}").into())
}
