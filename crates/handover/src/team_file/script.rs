//! A scripted model from a file of `[[reply]]` rules.
//!
//! Each reply follows from the request alone. The model has no state, so a thread can go on in
//! another process.

use std::path::{Path, PathBuf};

use minijinja::Environment;
use minijinja::value::Serde;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::source::Source;
use super::values::Spanned;
use super::{template, template_check};
use crate::{Code, Error, Json, Message, Reply, Request, Script, ToolResult};

/// A script file, as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    reply: Vec<Rule>,
}

/// One `[[reply]]` table: the conditions under which the rule fits, and the reply that it gives.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    /// The agent whose turn it must be.
    agent: Option<String>,
    /// A pattern that the user's latest message must contain.
    when: Option<Spanned<String>>,
    /// The tool whose result must end the request. Without this key, no result may end it.
    after: Option<String>,
    /// Whether that result must be an error.
    failed: Option<bool>,
    /// The template of the reply's text.
    say: Option<Spanned<String>>,
    /// The tool that the reply calls.
    call: Option<String>,
    /// The arguments of `call`.
    #[serde(default)]
    arguments: Map<String, Value>,
    /// Further calls, which follow `call`.
    #[serde(default)]
    calls: Vec<Call>,
}

/// One entry of a rule's `calls` list.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    call: String,
    #[serde(default)]
    arguments: Map<String, Value>,
}

/// Reads the script file at `path`, and checks its patterns and templates.
pub(super) fn load(path: &Path) -> Result<Script, Error> {
    let source = Source::read(path)?;
    let file: File = source.parse()?;

    let environment = Environment::new();
    let mut rules = Vec::new();
    for rule in file.reply {
        rules.push(CompiledRule::new(rule, &environment, &source)?);
    }

    let responder = Responder {
        path: path.to_owned(),
        environment,
        rules,
    };
    let script = Script::from_fn(move |request| Ok(responder.respond(request)?));
    Ok(script.forgetful())
}

/// Answers requests from the rules of one file.
struct Responder {
    path: PathBuf,
    environment: Environment<'static>,
    rules: Vec<CompiledRule>,
}

impl Responder {
    /// Returns the reply of the first rule that fits.
    fn respond(&self, request: &Request<'_>) -> Result<Reply, Error> {
        let turn = Turn::new(request);
        if let Some(rule) = self.rules.iter().find(|rule| rule.fits(&turn)) {
            return rule.reply(&turn, &self.environment);
        }

        let path = self.path.display();
        let message = format!("no rule in {path} fits this turn of `{}`", turn.agent);
        let hint = "add a [[reply]] for it, or use a real model";
        Err(Error::new(Code::Provider, message, hint))
    }
}

/// The parts of a request that rules look at.
struct Turn<'a> {
    agent: &'a str,
    /// The text of the user's latest message.
    message: &'a str,
    /// The tool results that end the request, in the order of their calls.
    results: Vec<&'a ToolResult>,
    /// The tool that gave the last of those results.
    last_tool: Option<&'a str>,
}

impl<'a> Turn<'a> {
    fn new(request: &'a Request<'_>) -> Self {
        let latest_first = request.messages.iter().rev();
        let last_call = latest_first
            .clone()
            .find_map(|message| message.calls().last());
        let last_tool = last_call.map(|call| call.name.as_str());

        let mut results: Vec<&ToolResult> = latest_first
            .skip_while(|message| last_tool.is_some_and(|tool| is_note_on(message, tool)))
            .map_while(|message| message.as_result())
            .collect();
        results.reverse();

        Self {
            agent: &request.agent,
            message: request.question(),
            last_tool: last_tool.filter(|_| !results.is_empty()),
            results,
        }
    }
}

/// Returns whether the engine wrote a message about a tool, such as that its call was changed.
fn is_note_on(message: &Message, tool: &str) -> bool {
    matches!(message, Message::Note(text) if text.contains(&format!("`{tool}`")))
}

/// A rule whose template has been checked and whose pattern has been compiled.
struct CompiledRule {
    rule: Rule,
    pattern: Option<Regex>,
}

impl CompiledRule {
    fn new(rule: Rule, environment: &Environment<'_>, source: &Source) -> Result<Self, Error> {
        if let Some(say) = &rule.say
            && let Err(error) = check_template(say.as_str(), environment)
        {
            return Err(source.locate(Some(say.span()), &error));
        }

        let pattern = match &rule.when {
            Some(when) => Some(compile_pattern(when, source)?),
            None => None,
        };
        Ok(Self { rule, pattern })
    }

    /// Returns whether all of the rule's conditions hold in this turn.
    fn fits(&self, turn: &Turn<'_>) -> bool {
        if let Some(agent) = &self.rule.agent
            && agent != turn.agent
        {
            return false;
        }
        if let Some(pattern) = &self.pattern
            && !pattern.is_match(turn.message)
        {
            return false;
        }
        if self.rule.after.as_deref() != turn.last_tool {
            return false;
        }

        match self.rule.failed {
            Some(failed) => turn.results.last().is_some_and(|last| last.error == failed),
            None => true,
        }
    }

    fn reply(&self, turn: &Turn<'_>, environment: &Environment<'_>) -> Result<Reply, Error> {
        let outputs: Vec<&Json> = turn.results.iter().map(|result| &result.output).collect();
        let variables = json!({
            "message": turn.message,
            "result": outputs.last(),
            "results": outputs,
        });
        let say = self.rule.say.as_ref().map_or("", Spanned::as_str);
        let text = environment
            .render_str(say, Serde(variables))
            .map_err(|error| template::invalid("script's template", &error))?;

        let mut reply = Reply::say(text);
        if let Some(tool) = &self.rule.call {
            reply = reply.and_call(tool, Value::Object(self.rule.arguments.clone()));
        }
        for entry in &self.rule.calls {
            reply = reply.and_call(&entry.call, Value::Object(entry.arguments.clone()));
        }
        Ok(reply)
    }
}

fn check_template(text: &str, environment: &Environment<'_>) -> Result<(), Error> {
    match environment.template_from_str(text) {
        Ok(template) => template_check::check(&template),
        Err(error) => Err(template::invalid("template", &error)),
    }
}

fn compile_pattern(pattern: &Spanned<String>, source: &Source) -> Result<Regex, Error> {
    Regex::new(pattern.as_str()).map_err(|cause| {
        let error = Error::new(Code::InvalidTeam, cause.to_string(), "mend the pattern");
        source.locate(Some(pattern.span()), &error)
    })
}
