//! A scripted model from a file of rules. It decides from the request alone, so it works across processes.

use std::path::Path;

use handover_core::{Code, Error, Message, Reply, ToolResult};
use minijinja::Environment;
use minijinja::value::Serde;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::format::Word;
use super::source::Source;
use super::template;
use crate::{Request, Script};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    reply: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    agent: Option<String>,
    when: Option<Word>,
    after: Option<String>,
    failed: Option<bool>,
    say: Option<Word>,
    call: Option<String>,
    #[serde(default)]
    arguments: Map<String, Value>,
    #[serde(default)]
    calls: Vec<Call>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    call: String,
    #[serde(default)]
    arguments: Map<String, Value>,
}

impl Script {
    /// A script from a TOML file of `[[reply]]` rules, as `model = "script:FILE"` reads it.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, environment) = (path.as_ref().to_owned(), Environment::new());
        let source = Source::read(&path)?;
        let mut rules = Vec::new();
        for rule in source.parse::<File>()?.reply {
            if let Some(say) = &rule.say {
                let invalid =
                    |error| source.locate(Some(say.span()), &template::invalid("template", &error));
                environment
                    .template_from_str(say.get_ref())
                    .map_err(invalid)?;
            }
            let compile = |when: &Word| {
                let invalid = |error: regex::Error| {
                    Error::new(Code::InvalidTeam, error.to_string(), "mend the pattern")
                };
                Regex::new(when.get_ref())
                    .map_err(|error| source.locate(Some(when.span()), &invalid(error)))
            };
            rules.push((rule.when.as_ref().map(compile).transpose()?, rule));
        }
        let respond = move |request: &Request<'_>| {
            let result = match request.messages.last().map(|message| &**message) {
                Some(Message::Tool(result)) => Some(result),
                _ => None,
            };
            let fits = |(when, rule): &&(Option<Regex>, Rule)| {
                when.as_ref()
                    .is_none_or(|when| when.is_match(request.question()))
                    && rule.fits(request, result)
            };
            let Some((_, rule)) = rules.iter().find(fits) else {
                let message = format!(
                    "no rule in {} fits this turn of `{}`",
                    path.display(),
                    request.agent
                );
                return Err(Error::new(
                    Code::Provider,
                    message,
                    "add a [[reply]] for it, or use a real model",
                )
                .into());
            };
            Ok(rule.reply(&environment, request, result)?)
        };
        Ok(Self::from_fn(respond).forgetful())
    }
}

impl Rule {
    fn fits(&self, request: &Request<'_>, result: Option<&ToolResult>) -> bool {
        let last_call = request
            .messages
            .iter()
            .rev()
            .find_map(|message| message.calls().last());
        self.agent
            .as_ref()
            .is_none_or(|agent| *agent == request.agent)
            && self.after.as_deref() == result.and(last_call).map(|call| call.name.as_str())
            && self
                .failed
                .is_none_or(|failed| result.is_some_and(|result| result.error == failed))
    }

    fn reply(
        &self,
        environment: &Environment<'_>,
        request: &Request<'_>,
        result: Option<&ToolResult>,
    ) -> Result<Reply, Error> {
        let latest = request
            .messages
            .rsplit(|message| !matches!(**message, Message::Tool(_)))
            .next();
        let results = latest
            .into_iter()
            .flatten()
            .filter_map(|message| match &**message {
                Message::Tool(result) => Some(&result.output),
                _ => None,
            });
        let (result, results) = (result.map(|result| &result.output), Vec::from_iter(results));
        let names = json!({"message": request.question(), "result": result, "results": results});
        let text = environment.render_str(
            self.say.as_ref().map_or("", |say| say.get_ref()),
            Serde(names),
        );
        let reply =
            Reply::say(text.map_err(|error| template::invalid("script's template", &error))?);
        let calls = self.call.iter().map(|tool| (tool, &self.arguments));
        let calls = calls.chain(self.calls.iter().map(|it| (&it.call, &it.arguments)));
        Ok(calls.fold(reply, |reply, (tool, arguments)| {
            reply.and_call(tool, Value::Object(arguments.clone()))
        }))
    }
}
