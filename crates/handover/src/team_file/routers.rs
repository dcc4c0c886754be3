//! An agent's `router` table.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::diagnostics::Diagnostics;
use super::values::Spanned;
use crate::{Code, Error, Examples};

/// A classifier that learns which handoff to take, from examples or from the models.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Router {
    /// The path of a CSV file of `text,agent` rows, or of a JSON Lines file of conversations.
    pub examples: Option<Spanned<String>>,
    /// Whether to learn from how the models route in stored threads. Then `examples` may be left out.
    #[serde(default)]
    pub learn: bool,
    /// The share of its sure cases that go to the model anyway: 0.02 with `learn`, and otherwise 0.
    pub audit: Option<f32>,
    /// The share of the router's choices that should be right. The default is 0.98.
    pub precision: Option<f32>,
    /// A Sentence Transformers model, by name or by folder.
    pub model: Option<String>,
}

/// All that a team file says of one router, with its examples read.
#[derive(PartialEq)]
pub(super) struct RouterSettings {
    examples: Examples,
    learn: bool,
    audit: Option<f32>,
    precision: Option<f32>,
    model: Option<String>,
}

impl RouterSettings {
    /// Reads a router's table and its examples, or reports why that cannot be done.
    pub fn load(
        table: &Spanned<Router>,
        folder: &Path,
        diagnostics: &mut Diagnostics,
    ) -> Option<Self> {
        let router = table.get_ref();
        let examples = match &router.examples {
            Some(file) => {
                diagnostics.check(file.span(), Examples::from_file(folder.join(file.as_str())))?
            }
            None if router.learn => Examples::default(),
            None => {
                let error = Error::new(
                    Code::InvalidTeam,
                    "the router has nothing to learn from",
                    "give it `examples`, or `learn = true`",
                );
                diagnostics.check(table.span(), Err(error))?
            }
        };
        Some(Self {
            examples,
            learn: router.learn,
            audit: router.audit,
            precision: router.precision,
            model: router.model.clone(),
        })
    }

    /// Creates a router that has learned nothing yet.
    pub fn new_router(&self, folder: &Path) -> crate::Router {
        let mut router = crate::Router::new(self.examples.clone()).learn(self.learn);
        if let Some(share) = self.audit {
            router = router.audit(share);
        }
        if let Some(precision) = self.precision {
            router = router.precision(precision);
        }
        let Some(model) = &self.model else {
            return router;
        };

        let path = folder.join(model);
        if path.is_dir() || model.starts_with(['.', '/']) {
            router.model_folder(path)
        } else {
            router.model(model)
        }
    }
}
