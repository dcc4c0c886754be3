//! Warns of Ollama's context window.
//!
//! Ollama does not refuse a request that is too long. It drops the oldest messages and answers, so
//! the only way to know is to ask it for the size of the window.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use handover_core::{Code, Error};
use hyper::HeaderMap;
use serde::Deserialize;
use tokio::sync::OnceCell;

use crate::model::Request;
use crate::plumbing::http::{self, Endpoint};

/// The window that Ollama gives a model by default, with less than 24 GiB of video memory.
const DEFAULT_WINDOW: usize = 4096;

/// A shorter request fits the smallest window that Ollama has had as its default.
const SAFE_TOKENS: usize = 2048;

const QUERY_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_LIST_BYTES: usize = 1024 * 1024;

const REMEDY: &str = "start Ollama with OLLAMA_CONTEXT_LENGTH=32768, or as much as the model takes";

/// The context window of one model that Ollama runs.
pub(super) struct OllamaWindow {
    /// The list of the models that are loaded.
    endpoint: Endpoint,
    model: String,
    /// The size in tokens, or `None` if Ollama was asked and did not tell.
    size: OnceCell<Option<usize>>,
    has_warned: AtomicBool,
}

#[derive(Deserialize)]
struct LoadedModels {
    models: Vec<LoadedModel>,
}

#[derive(Deserialize)]
struct LoadedModel {
    name: String,
    context_length: Option<usize>,
}

impl OllamaWindow {
    pub(super) fn new(base: &Endpoint, model: &str) -> Self {
        Self {
            endpoint: base.parent().join(&["api", "ps"]),
            model: model.into(),
            size: OnceCell::new(),
            has_warned: AtomicBool::new(false),
        }
    }

    /// Warns, once, if a request that was answered is likely to have been cut.
    pub(super) async fn check(&self, request: &Request<'_>, headers: HeaderMap) {
        if self.has_warned.load(Ordering::Relaxed) {
            return;
        }
        let tokens = request.estimated_tokens();
        if tokens <= SAFE_TOKENS {
            return;
        }

        if let Some(window) = self.size(headers).await
            && tokens > window
            && !self.has_warned.swap(true, Ordering::Relaxed)
        {
            tracing::warn!(
                target: "handover::ollama",
                model = self.model,
                tokens,
                window,
                "a request may not fit Ollama's context window, and Ollama drops the oldest \
                 messages without saying so: {REMEDY}"
            );
        }
    }

    /// Returns a warning if the window is small. Only a model that has just been used has one.
    pub(super) async fn warning(&self, headers: HeaderMap) -> Option<Error> {
        let window = self.size(headers).await?;
        if window > DEFAULT_WINDOW {
            return None;
        }
        let message = format!(
            "Ollama gives it a context window of {window} tokens, and drops the oldest messages \
             of a longer request without saying so"
        );
        Some(Error::new(Code::Provider, message, REMEDY))
    }

    async fn size(&self, headers: HeaderMap) -> Option<usize> {
        let asking = async || {
            let answer = tokio::time::timeout(QUERY_TIMEOUT, self.ask(headers)).await;
            answer.unwrap_or_default()
        };
        *self.size.get_or_init(asking).await
    }

    async fn ask(&self, headers: HeaderMap) -> Option<usize> {
        let response = self.endpoint.get(headers).await.ok()?;
        let body = http::read_body(response.into_body(), MAX_LIST_BYTES).await;
        let loaded: LoadedModels = serde_json::from_slice(&body.ok()?).ok()?;

        let wanted = without_default_tag(&self.model);
        let mut models = loaded.models.into_iter();
        let model = models.find(|model| without_default_tag(&model.name) == wanted)?;
        model.context_length
    }
}

fn without_default_tag(model: &str) -> &str {
    model.trim_end_matches(":latest")
}
