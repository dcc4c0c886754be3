//! The tools, MCP servers and guardrails of a team file.

use indexmap::IndexMap;

use super::format::{self, Spanned, Word, WordOr};
use super::models::headers;
use super::{Loader, Optional};
use crate::{Guardrail, Headers, McpServer, Model, Notify, Program, Tool};

impl Loader<'_> {
    pub(super) fn load_parts(&mut self, forced_model: Option<&Model>, team_model: Option<&Model>) {
        let file = self.file;
        self.tools = file
            .tools
            .iter()
            .map(|(name, it)| (name.get_ref().as_str(), self.tool(name, it)))
            .collect();
        self.servers = file
            .mcp
            .iter()
            .map(|(name, it)| (name.get_ref().as_str(), self.server(name, it)))
            .collect();
        for (name, table) in &file.guardrails {
            let own_model = table
                .model
                .as_ref()
                .filter(|_| forced_model.is_none())
                .map(|model| self.model_at(model));
            let guardrail = self.guardrail(name, table, own_model.as_ref().or(team_model));
            self.guardrails.insert(name.get_ref(), guardrail);
        }
    }

    pub(super) fn notify(&mut self) -> Option<Notify> {
        let entry = self.file.notify.as_ref()?;
        let notify = match entry.get_ref() {
            WordOr::Word(url) => Notify::url(url, Headers::new()),
            WordOr::Table(table) => {
                Notify::url(&table.url, self.headers(entry.span(), &table.headers))
            }
        };
        self.at(entry, notify)
    }

    fn tool(&mut self, name: &Word, table: &format::Tool) -> Option<Tool> {
        let tool = match (&table.command, &table.url) {
            (Some(command), None) => Tool::command(
                name.get_ref(),
                self.program(command, &table.env, &table.pass_env)?,
            ),
            (None, Some(url)) => {
                let headers = self.headers(name.span(), &table.headers);
                self.at(url, Tool::url(name.get_ref(), url.get_ref(), headers))?
            }
            _ => return self.needs_one_of(name, "`command` and `url`"),
        };
        let tool = tool
            .description(&table.description)
            .set(
                table
                    .parameters
                    .as_ref()
                    .map(|schema| schema.get_ref().clone()),
                Tool::parameters,
            )
            .set(table.timeout.as_deref().copied(), Tool::timeout)
            .set_if(table.idempotent, Tool::idempotent)
            .set_if(table.approval, Tool::needs_approval)
            .set_if(table.transfers, Tool::may_transfer);
        if let (Some(why), Some(schema)) = (&tool.problem, &table.parameters) {
            let hint = "write a JSON Schema with `type = \"object\"` that refers to no other file";
            self.reject(
                schema.span(),
                format!("the schema of the arguments of `{name}` {why}"),
                hint,
            );
            return None;
        }
        Some(tool)
    }

    fn server(&mut self, name: &Word, table: &format::Mcp) -> Option<McpServer> {
        let server = match (&table.command, &table.url) {
            (Some(command), None) => McpServer::command(
                name.get_ref(),
                self.program(command, &table.env, &table.pass_env)?,
            ),
            (None, Some(url)) => {
                let headers = self.headers(name.span(), &table.headers);
                self.at(url, McpServer::url(name.get_ref(), url.get_ref(), headers))?
            }
            _ => return self.needs_one_of(name, "`command` and `url`"),
        };
        let server = server
            .needs_approval(&table.approval)
            .idempotent(&table.idempotent);
        Some(
            server
                .set(table.allow.as_ref(), McpServer::allow)
                .set(table.timeout.as_deref().copied(), McpServer::timeout),
        )
    }

    fn guardrail(
        &mut self,
        word: &Word,
        table: &format::Guardrail,
        model: Option<&Model>,
    ) -> Option<Guardrail> {
        let name = word.get_ref();
        let mut kinds = Vec::new();
        kinds.extend(
            table
                .deny
                .as_ref()
                .map(|pattern| self.at(pattern, Guardrail::deny(name, pattern.get_ref()))),
        );
        kinds.extend(table.profanity.then(|| Some(Guardrail::profanity(name))));
        kinds.extend(
            table
                .max_chars
                .map(|limit| Some(Guardrail::max_chars(name, limit))),
        );
        kinds.extend(
            table
                .mask
                .clone()
                .map(|masks| Some(Guardrail::mask(name, masks))),
        );
        kinds.extend(table.command.as_ref().map(|it| {
            Some(Guardrail::command(
                name,
                self.program(it, &IndexMap::new(), &[])?,
            ))
        }));
        kinds.extend(table.judge.as_ref().map(|policy| {
            if model.is_none() {
                self.reject(
                    word.span(),
                    format!("the judge `{name}` has no model"),
                    "give it or the team a `model`",
                );
            }
            Some(Guardrail::judge(name, model?.clone(), policy))
        }));
        match <[_; 1]>::try_from(kinds) {
            Ok([guardrail]) => {
                Some(guardrail?.set(table.timeout.as_deref().copied(), Guardrail::timeout))
            }
            Err(_) => self.needs_one_of(
                word,
                "`deny`, `profanity`, `max_chars`, `mask`, `judge` and `command`",
            ),
        }
    }

    fn headers(&mut self, span: std::ops::Range<usize>, table: &format::Headers) -> Headers {
        let headers = headers(table);
        for variable in headers
            .variables()
            .filter(|name| std::env::var_os(name).is_none())
        {
            // A key that was put in place of a variable's name must not be repeated.
            let name = if variable.contains(char::is_lowercase) {
                "a variable"
            } else {
                variable
            };
            self.warn(
                Some(span.clone()),
                format!("a header needs {name}, which is not set"),
                "set it",
            );
        }
        headers
    }

    fn needs_one_of<T>(&mut self, name: &Word, keys: &str) -> Option<T> {
        self.reject(
            name.span(),
            format!("`{name}` must have exactly one of {keys}"),
            "give it one, and only one",
        );
        None
    }

    fn program(
        &mut self,
        command: &Spanned<Vec<String>>,
        env: &IndexMap<String, String>,
        passed: &[String],
    ) -> Option<Program> {
        if command.get_ref().is_empty() {
            self.reject(
                command.span(),
                "the command is empty",
                "list the program and then its arguments",
            );
            return None;
        }
        let program = Program::new(command.get_ref()).folder(self.source.folder());
        let path = program.path();
        if path.is_absolute() && !path.exists() {
            self.warn(
                Some(command.span()),
                format!("there is no program {}", path.display()),
                "a relative path starts at the team file's folder",
            );
        }
        let program = env
            .iter()
            .fold(program, |program, (name, value)| program.env(name, value));
        Some(
            passed
                .iter()
                .fold(program, |program, name| program.pass_env(name)),
        )
    }
}
