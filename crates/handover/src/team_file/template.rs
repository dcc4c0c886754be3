//! Instructions and conditions over the run's context, in Jinja's syntax.

use std::sync::{Arc, LazyLock};

use handover_core::{Code, Context, ContextFn, Error, Instructions};
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};

pub(super) fn is_template(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

pub(super) fn instructions(text: &str) -> Result<Instructions, Error> {
    if !is_template(text) {
        return Ok(Instructions::Fixed(text.into()));
    }
    let mut environment = Environment::new();
    // A prompt with a hole in it is worse than an error, but `{% if name %}` may ask.
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    // Its errors would otherwise list the context's values.
    environment.set_debug(false);
    environment
        .add_template_owned("instructions", text.to_owned())
        .map_err(|error| invalid("template", &error))?;
    Ok(Instructions::Computed(Arc::new(move |context| {
        let template = environment
            .get_template("instructions")
            .map_err(|error| invalid("template", &error))?;
        template
            .render(Serde(context.read::<serde_json::Value>()?))
            .map_err(|error| {
                let mut names = Vec::from_iter(template.undeclared_variables(true));
                names.sort_unstable();
                let hint = format!(
                    "pass a context with {}, or give a default: {{{{ name | default('…') }}}}",
                    names.join(", ")
                );
                Error::new(
                    Code::InvalidContext,
                    format!("the template does not fit the run's context: {error}"),
                    hint,
                )
            })
    })))
}

/// A name that the context lacks is undefined, which equals nothing and is false.
pub(super) fn condition(text: &str) -> Result<ContextFn<bool>, Error> {
    static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Chainable);
        environment
    });
    let expression = ENVIRONMENT
        .compile_expression_owned(text.to_owned())
        .map_err(|error| invalid("condition", &error))?;
    Ok(Arc::new(move |context: &Context| {
        let value = expression.eval(Serde(context.read::<serde_json::Value>()?));
        value.map(|value| value.is_true()).map_err(|error| {
            Error::new(
                Code::InvalidContext,
                error.to_string(),
                "mend it or the context",
            )
        })
    }))
}

pub(super) fn invalid(what: &str, error: &minijinja::Error) -> Error {
    let hint = "it is in Jinja's syntax; put literal braces between {% raw %} and {% endraw %}";
    Error::new(
        Code::InvalidTeam,
        format!("the {what} is not valid: {error}"),
        hint,
    )
}
