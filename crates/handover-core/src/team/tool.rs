//! A tool as the core knows it: what a model is told, and the rules for calling it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::context::Context;
use crate::error::{Code, Error};
use crate::json::Json;
use crate::team::schema::Schema;
use crate::text::{Name, Text};

/// A `ToolSpec` is a tool as a model is told of it, with the rules for calling it.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a rule of its own")]
pub struct ToolSpec {
    /// The tool's name.
    pub name: Name,
    /// What the tool does.
    pub description: Text,
    /// The shape of the tool's arguments.
    pub parameters: Schema,
    /// Whether running the tool twice does no more than running it once.
    pub idempotent: bool,
    /// Whether a call is meant to run again although it equals an earlier one.
    pub repeatable: bool,
    /// Whether each call needs approval.
    pub approval: bool,
    /// What the user must agree to before each call.
    pub confirm: Option<Question>,
    /// The part of a result that enters the context.
    pub sets: Option<Sets>,
    /// Whether end users may see a call's arguments and its result.
    pub show: bool,
}

impl ToolSpec {
    /// Describes a tool that has the default rules.
    pub fn new(name: Name, description: Text, parameters: Schema) -> Self {
        Self {
            name,
            description,
            parameters,
            idempotent: false,
            repeatable: false,
            approval: false,
            confirm: None,
            sets: None,
            show: false,
        }
    }
}

type QuestionFn = dyn Fn(&Json, &Context) -> Result<String, Error> + Send + Sync;

/// A `Question` asks the user to agree to a call. A string converts into a fixed one.
#[derive(Clone)]
pub struct Question(Arc<QuestionFn>);

impl Question {
    /// Has the question written from the call's arguments, which are decoded as an `A`.
    pub fn from_arguments<A: DeserializeOwned>(
        write: impl Fn(A) -> String + Send + Sync + 'static,
    ) -> Self {
        Self::try_from_call(move |arguments, _| match arguments.read() {
            Ok(arguments) => Ok(write(arguments)),
            Err(error) => Err(Error::new(
                Code::InvalidTeam,
                format!("the arguments are not a `{}`", std::any::type_name::<A>()),
                "write the question from the type that the tool takes",
            )
            .with_source(error)),
        })
    }

    /// Has the question written from the untyped arguments and the context. An error fails the run.
    pub fn try_from_call(
        write: impl Fn(&Json, &Context) -> Result<String, Error> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(write))
    }

    pub(crate) fn write(&self, arguments: &Json, context: &Context) -> Result<Text, Error> {
        let question = (self.0)(arguments, context)?;
        if question.trim().is_empty() {
            let hint = "write what the user is to agree to";
            return Err(Error::new(Code::InvalidTeam, "it is empty", hint));
        }
        Ok(question.trim().into())
    }
}

impl From<&str> for Question {
    fn from(text: &str) -> Self {
        let text = text.to_owned();
        Self::try_from_call(move |_, _| Ok(text.clone()))
    }
}

impl fmt::Debug for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Question").finish_non_exhaustive()
    }
}

/// `Sets` says which part of a tool's result enters the context.
///
/// One name converts into [`Sets::Whole`], and an array of names into [`Sets::Fields`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sets {
    /// The whole result becomes the value of this key.
    Whole(Name),
    /// Each of these fields that the result has becomes a key of the same name.
    Fields(Vec<Name>),
}

impl Sets {
    /// Returns the keys that a result sets, if it sets any.
    pub(crate) fn keys_in(&self, result: &Json) -> Option<Context> {
        let keys = match self {
            Self::Whole(key) => BTreeMap::from([(key.to_string(), result.clone())]),
            Self::Fields(names) => {
                let mut fields: BTreeMap<String, Json> = result.read().ok()?;
                fields.retain(|field, _| names.iter().any(|name| name == field));
                fields
            }
        };
        if keys.is_empty() {
            return None;
        }
        Some(Context::from_fields(&keys))
    }
}

impl From<&str> for Sets {
    fn from(key: &str) -> Self {
        Self::Whole(key.into())
    }
}

impl<const N: usize> From<[&str; N]> for Sets {
    fn from(fields: [&str; N]) -> Self {
        Self::Fields(fields.map(Name::from).into())
    }
}
