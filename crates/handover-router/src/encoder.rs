//! Sentence embeddings from a model in the layout of Sentence Transformers.

use std::path::Path;

use rayon::prelude::*;
use serde::Deserialize;
use tokenizers::{EncodeOptions, Override, Tokenizer};

use crate::Error;
use crate::bert::{Bert, Config};
use crate::tensors::Tensors;

/// Such models are trained on texts up to about this long, and time grows with length.
const MAX_TOKENS: usize = 128;
const BATCH: usize = 32;

#[derive(Deserialize)]
struct Pooling {
    pooling_mode_cls_token: bool,
}

/// Turns a text into a vector of length 1, so that texts of like meaning lie close together.
pub struct Encoder {
    tokenizer: Tokenizer,
    bert: Bert,
    length: usize,
    max_tokens: usize,
    /// The first token stands for the text, and not the mean of all.
    pools_first_token: bool,
}

impl Encoder {
    /// The files that [`Encoder::open`] reads.
    pub const FILES: [&str; 4] = [
        "config.json",
        "1_Pooling/config.json",
        "tokenizer.json",
        "model.safetensors",
    ];

    /// Loads a BERT model from a folder.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let [config, pooling, tokenizer, weights] = Self::FILES;
        let read =
            |name| std::fs::read(folder.join(name)).map_err(|error| format!("{name}: {error}"));
        let config: Config = serde_json::from_slice(&read(config)?)?;
        let pooling: Pooling = serde_json::from_slice(&read(pooling)?)?;
        let (bert, tokenizer) = rayon::join(
            || Bert::new(&config, &Tensors::open(&folder.join(weights))?),
            || tokenizers::from_bytes(&read(tokenizer)?).map_err(|error| error.to_string()),
        );
        Ok(Self {
            bert: bert?,
            tokenizer: tokenizer?,
            length: config.hidden_size,
            max_tokens: MAX_TOKENS.min(config.max_position_embeddings),
            pools_first_token: pooling.pooling_mode_cls_token,
        })
    }

    /// The length of its vectors.
    pub fn length(&self) -> usize {
        self.length
    }

    /// The text's tokens; none if it is longer than the model reads.
    fn tokens(&self, text: &str) -> Option<Vec<u32>> {
        let mut options = EncodeOptions::default();
        (options.padding, options.truncation) = (Override::Off, Override::Off);
        let mut tokens = Vec::new();
        (text.len() <= self.max_tokens * 32)
            .then(|| self.tokenizer.encode_into(text, &options, &mut tokens).ok())??;
        let tokens: Vec<_> = tokens.into_iter().map(|token| token.id()).collect();
        ((1..=self.max_tokens).contains(&tokens.len())
            && tokens.iter().all(|token| self.bert.knows(*token)))
        .then_some(tokens)
    }

    /// Whether a text is short enough to be read whole.
    pub fn reads(&self, text: &str) -> bool {
        self.tokens(text).is_some()
    }

    /// Embeds a few texts on this thread. One that is too long to read whole has no embedding.
    pub fn embed(&self, texts: &[&str]) -> Vec<Option<Vec<f32>>> {
        let tokens: Vec<_> = texts.iter().map(|text| self.tokens(text)).collect();
        let (state, spans) = self
            .bert
            .forward(&Vec::from_iter(tokens.iter().flatten().cloned()));
        let mut pooled = spans.into_iter().map(|span| {
            let mut sum = vec![0.0; state.nrows()];
            for column in span.take(if self.pools_first_token {
                1
            } else {
                usize::MAX
            }) {
                sum.iter_mut()
                    .zip(state.col_as_slice(column))
                    .for_each(|(total, x)| *total += x);
            }
            let length = sum.iter().map(|x| x * x).sum::<f32>().sqrt();
            sum.into_iter().map(|x| x / length).collect()
        });
        tokens
            .iter()
            .map(|tokens| tokens.as_ref().and_then(|_| pooled.next()))
            .collect()
    }

    /// Embeds many texts on all cores, and reports each batch that is done.
    pub fn embed_all(&self, texts: &[&str], done: impl Fn(usize) + Sync) -> Vec<Option<Vec<f32>>> {
        let batch = |texts: &[&str]| {
            let embeddings = self.embed(texts);
            done(texts.len());
            embeddings
        };
        texts.par_chunks(BATCH).flat_map_iter(batch).collect()
    }
}
