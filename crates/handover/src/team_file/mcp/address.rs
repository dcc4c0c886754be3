//! How a server is reached, whether a table says so or the `mcp_file`.

use std::path::Path;

use super::super::diagnostics::Diagnostics;
use super::super::format::UrlFromEnv;
use super::super::values::{Span, StringOr};
use super::super::{headers, programs, urls};
use super::format::{Command, Mcp};
use super::json_file::{Entry, Scalar};
use super::variables::Variables;
use crate::{Headers, McpServer, Program};

/// One server's entry in the `mcp_file` and its table. Either may be empty, and the table wins.
pub(super) struct Address<'a> {
    pub name: &'a str,
    pub entry: &'a Entry,
    pub table: &'a Mcp,
    /// The place in the team file at which mistakes are shown, unless a key has its own.
    pub span: Span,
    pub folder: &'a Path,
}

impl Address<'_> {
    /// Returns the server, with the default settings.
    pub fn load(&self, diagnostics: &mut Diagnostics) -> Option<McpServer> {
        let mut variables = Variables::new(self.folder);
        let mut server = match (self.command(), self.url()) {
            (Some((command, span)), None) => {
                self.check_transport(&["stdio"], diagnostics)?;
                let program = self.program(command, span, &mut variables, diagnostics)?;
                McpServer::command(self.name, program)
            }
            (None, Some((url, span))) => {
                self.check_transport(&["http", "streamablehttp"], diagnostics)?;
                self.server_at(&url, span, &mut variables, diagnostics)?
            }
            (Some(_), Some(_)) | (None, None) => {
                let name = self.name;
                let message = format!("`{name}` must have exactly one of `command` and `url`");
                diagnostics.reject(self.span.clone(), message, "give it one, and only one");
                return None;
            }
        };

        self.report(&variables, diagnostics);
        for variable in &variables.used {
            server = server.uses_env(variable);
        }
        Some(server)
    }

    fn command(&self) -> Option<(&Command, Span)> {
        if self.table.has_address() {
            let command = self.table.command.as_ref()?;
            return Some((command.get_ref(), command.span()));
        }
        Some((self.entry.command.as_ref()?, self.span.clone()))
    }

    fn url(&self) -> Option<(StringOr<UrlFromEnv>, Span)> {
        if self.table.has_address() {
            let url = self.table.url.as_ref()?;
            return Some((url.get_ref().clone(), url.span()));
        }
        let url = StringOr::String(self.entry.url.clone()?);
        Some((url, self.span.clone()))
    }

    /// Returns `None` if `type` is none of the `fitting` ones, which are in lower case letters.
    fn check_transport(&self, fitting: &[&str], diagnostics: &mut Diagnostics) -> Option<()> {
        let written = self.table.transport.as_ref();
        let Some(written) = written.or(self.entry.transport.as_ref()) else {
            return Some(());
        };
        let transport = written.to_lowercase().replace(['-', '_'], "");
        if fitting.contains(&transport.as_str()) {
            return Some(());
        }

        let hint = if transport == "sse" {
            "use the server's URL for streamable HTTP, which often ends in /mcp, with the type `http`"
        } else {
            "use `stdio` with a `command`, or `http` with a `url`"
        };
        let message = format!("`{}` cannot have the type `{written}`", self.name);
        diagnostics.reject(self.span.clone(), message, hint);
        None
    }

    fn program(
        &self,
        command: &Command,
        span: Span,
        variables: &mut Variables<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Option<Program> {
        let Self { entry, table, .. } = self;
        let mut words = match command {
            Command::Program(program) => vec![variables.expand(program)],
            Command::Words(words) => words.clone(),
        };
        let entrys_arguments = entry.args.iter().map(|Scalar(argument)| argument);
        for argument in entrys_arguments.chain(&table.args) {
            words.push(variables.expand(argument));
        }

        let mut folder = self.folder.to_owned();
        if let Some(cwd) = table.cwd.as_ref().or(entry.cwd.as_ref()) {
            folder.push(variables.expand(cwd));
            if !folder.is_dir() {
                let message = format!("there is no folder {}", folder.display());
                let hint = "a relative `cwd` starts at the team file's folder";
                diagnostics.warn(self.span.clone(), message, hint);
            }
        }

        let mut env = table.env.clone();
        for (name, Scalar(value)) in &entry.env {
            env.entry(name.clone()).or_insert_with(|| value.clone());
        }
        for value in env.values_mut() {
            *value = variables.expand(value);
        }
        let program = programs::load_words(&words, span, &folder, diagnostics)?;
        Some(programs::with_environment(program, &env, &table.pass_env))
    }

    fn server_at(
        &self,
        url: &StringOr<UrlFromEnv>,
        span: Span,
        variables: &mut Variables<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Option<McpServer> {
        headers::warn_of_unset_variables(&self.table.headers, self.span.clone(), diagnostics);
        let headers = urls::guard(self.headers(variables), url);
        let url = match url {
            StringOr::String(url) => variables.expand(url),
            StringOr::Table(_) => urls::read(span.clone(), url, diagnostics),
        };

        // Without its variables the URL may not be valid. Such a server is never started.
        if variables.missing().next().is_some() || !variables.inputs.is_empty() {
            return Some(McpServer::command(self.name, Program::new([""])));
        }
        diagnostics.check(span, McpServer::url(self.name, &url, headers))
    }

    fn headers(&self, variables: &mut Variables<'_>) -> Headers {
        let mut headers = Headers::new();
        for (name, Scalar(value)) in &self.entry.headers {
            let mut replacements = self.table.headers.keys();
            if !replacements.any(|other| other.eq_ignore_ascii_case(name)) {
                headers = headers.set(name, &variables.expand(value));
            }
        }
        for (name, value) in &self.table.headers {
            headers = match value {
                StringOr::String(value) => headers.set(name, &variables.expand(value)),
                StringOr::Table(value) => headers.prefixed_env(name, &value.prefix, &value.env),
            };
        }
        headers
    }

    /// Reports the references that have no value.
    fn report(&self, variables: &Variables<'_>, diagnostics: &mut Diagnostics) {
        let name = self.name;
        for variable in variables.missing() {
            let message = format!("the MCP server `{name}` needs {variable}, which is not set");
            diagnostics.warn(self.span.clone(), message, "set it");
        }
        for input in &variables.inputs {
            let message = format!("the MCP server `{name}` asks an editor for the input `{input}`");
            let hint = "name an environment variable in its place, as ${NAME}";
            diagnostics.reject(self.span.clone(), message, hint);
        }
    }
}
