//! Texts and conditions over the run's context, in Jinja's syntax.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use minijinja::value::Serde;
use minijinja::{Environment, Expression, Template, UndefinedBehavior};
use serde_json::{Map, Value};

use super::template_check;
use crate::{Code, Context, Error};

/// The name that Jinja's errors give to a template.
const TEMPLATE_NAME: &str = "template";

/// The environment of all conditions.
///
/// A name that the context lacks is undefined there, so it equals nothing and counts as false.
static CONDITIONS: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Chainable);
    environment
});

/// Returns whether `text` has a Jinja expression or statement.
pub(super) fn is_template(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

/// What a template does about a name that the context lacks.
#[derive(Clone, Copy)]
pub(super) enum Gaps {
    /// Printing the name is an error, but `{% if name %}` may test it.
    Refused,
    LeftEmpty,
}

/// A text with gaps that the run's context fills, such as an agent's instructions.
pub(super) struct TextTemplate {
    environment: Environment<'static>,
}

impl TextTemplate {
    /// Parses and checks the template, so that its mistakes are found before any run.
    pub(super) fn compile(text: &str, gaps: Gaps) -> Result<Self, Error> {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(match gaps {
            Gaps::Refused => UndefinedBehavior::SemiStrict,
            Gaps::LeftEmpty => UndefinedBehavior::Chainable,
        });
        // Jinja's errors would otherwise list the context's values.
        environment.set_debug(false);

        environment
            .add_template_owned(TEMPLATE_NAME, text.to_owned())
            .map_err(|error| invalid("template", &error))?;
        for (_name, template) in environment.templates() {
            template_check::check(&template)?;
        }
        Ok(Self { environment })
    }

    /// Returns the attributes that the template reads from a variable, in order and each once.
    pub(super) fn attributes_of(&self, variable: &str) -> BTreeSet<String> {
        let with_attributes = true;
        let mut attributes = BTreeSet::new();
        for (_name, template) in self.environment.templates() {
            for path in template.undeclared_variables(with_attributes) {
                let mut names = path.split('.');
                if names.next() == Some(variable) {
                    attributes.extend(names.next().map(str::to_owned));
                }
            }
        }
        attributes
    }

    /// Returns the text with its gaps filled.
    pub(super) fn render(&self, variables: &Map<String, Value>) -> Result<String, Error> {
        let template = self
            .environment
            .get_template(TEMPLATE_NAME)
            .map_err(|error| invalid("template", &error))?;
        template
            .render(Serde(variables))
            .map_err(|error| context_mismatch(&template, &error))
    }
}

/// Creates the error for a context that cannot fill `template`. Its hint lists the names needed.
fn context_mismatch(template: &Template<'_, '_>, cause: &minijinja::Error) -> Error {
    let with_attributes = true;
    let mut names = Vec::from_iter(template.undeclared_variables(with_attributes));
    names.sort_unstable();
    let names = names.join(", ");

    let message = format!("the template does not fit the run's context: {cause}");
    let hint =
        format!("pass a context with {names}, or give a default: {{{{ name | default('…') }}}}");
    Error::new(Code::InvalidContext, message, hint)
}

/// The `when` expression of a handoff.
pub(super) struct Condition {
    expression: Expression<'static, 'static>,
}

impl Condition {
    /// Parses and checks the expression, so that its mistakes are found before any run.
    pub(super) fn compile(text: &str) -> Result<Self, Error> {
        let expression = CONDITIONS
            .compile_expression_owned(text.to_owned())
            .map_err(|error| invalid("condition", &error))?;
        template_check::check_condition(text)?;
        Ok(Self { expression })
    }

    /// Returns whether the condition is true for a run with this context.
    pub(super) fn holds(&self, context: &Context) -> Result<bool, Error> {
        let variables: Value = context.read()?;
        match self.expression.eval(Serde(variables)) {
            Ok(value) => Ok(value.is_true()),
            Err(error) => {
                let hint = "mend it or the context";
                Err(Error::new(Code::InvalidContext, error.to_string(), hint))
            }
        }
    }
}

/// Creates the error for Jinja text that is not valid. `what` names the text, such as "condition".
pub(super) fn invalid(what: &str, cause: &minijinja::Error) -> Error {
    let message = format!("the {what} is not valid: {cause}");
    let hint = "it is in Jinja's syntax; put literal braces between {% raw %} and {% endraw %}";
    Error::new(Code::InvalidTeam, message, hint)
}
