//! A TOML file that people write, and errors that show their place in it.

use std::ops::Range;
use std::path::{Path, PathBuf};

use handover_core::{Code, Error};
use serde::de::DeserializeOwned;

const MAX_BYTES: usize = 8 << 20;
/// A line that has one of these words may hold a key, so only its start is shown.
const SECRET_WORDS: [&str; 9] = [
    "notify",
    "key",
    "token",
    "secret",
    "password",
    "authorization",
    "headers",
    "env",
    "url",
];

pub(super) struct Source {
    path: PathBuf,
    text: String,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let text = crate::plumbing::text_file::read(path, MAX_BYTES)
            .map_err(|error| Error::new(Code::InvalidTeam, error.message(), error.hint()))?;
        Ok(Self {
            path: path.into(),
            text,
        })
    }

    /// Where its relative paths start.
    pub fn folder(&self) -> PathBuf {
        let path = std::path::absolute(&self.path).unwrap_or_else(|_| self.path.clone());
        path.parent().unwrap_or(&path).into()
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        toml::from_str(&self.text).map_err(|error| {
            let (message, hint) = explain(error.message());
            let hint = error
                .span()
                .and_then(|span| self.typographic_mark(span.start))
                .unwrap_or(hint);
            self.locate(error.span(), &Error::new(Code::InvalidTeam, message, hint))
        })
    }

    /// Word processors and web pages put in marks that look like the plain ones.
    fn typographic_mark(&self, at: usize) -> Option<String> {
        let (before, after) = self.text.split_at_checked(at)?;
        let word = after.split([' ', '\n']).next().unwrap_or_default();
        let name = before
            .chars()
            .next_back()
            .into_iter()
            .chain(word.chars())
            .find_map(|c| match c {
                '\u{a0}' => Some("a no-break space"),
                '“' | '”' | '‘' | '’' => Some("a curly quote"),
                _ => None,
            });
        name.map(|name| format!("there is {name} here; type a plain one"))
    }

    /// Adds the file, the line's number and the line itself to an error.
    pub fn locate(&self, span: Option<Range<usize>>, error: &Error) -> Error {
        let (path, message) = (self.path.display(), error.message());
        let Some((before, after)) = span
            .as_ref()
            .and_then(|span| self.text.split_at_checked(span.start))
        else {
            return Error::new(error.code(), format!("{path}: {message}"), error.hint());
        };
        let number = before.matches('\n').count() + 1;
        let (lead, rest) = (
            before.rsplit('\n').next().unwrap_or_default(),
            after.lines().next().unwrap_or_default(),
        );
        let line = format!("{lead}{rest}").replace('\t', " ");
        let may_hold_a_key = SECRET_WORDS.iter().any(|word| {
            line.split('=')
                .next()
                .unwrap_or_default()
                .to_lowercase()
                .contains(word)
        });
        let line = match line.split_once('=') {
            Some((key, _)) if may_hold_a_key && !key.contains("max_token") => format!("{key}= …"),
            _ => line.chars().take(240).collect(),
        };
        let (column, shown) = (lead.chars().count(), line.chars().count());
        let width = rest
            .char_indices()
            .take_while(|(at, _)| span.as_ref().is_some_and(|span| *at < span.len()))
            .count();
        let indent = column.min(shown.saturating_sub(1));
        let marks = format!(
            "{}{}",
            " ".repeat(indent),
            "^".repeat(width.min(shown - indent).max(1))
        );
        let gutter = " ".repeat(number.to_string().len());
        let message = format!(
            "{path}:{number}:{}: {message}\n {number} | {line}\n {gutter} | {marks}",
            column + 1
        );
        Error::new(error.code(), message, error.hint())
    }
}

/// Turns serde's "unknown field `x`, expected one of `a`, `b`" into a cause and a suggestion.
fn explain(message: &str) -> (String, String) {
    let kind = [("unknown field", "key"), ("unknown variant", "value")]
        .into_iter()
        .find(|(start, _)| message.starts_with(start));
    let mut names = message.split('`').skip(1).step_by(2);
    match (kind, names.next()) {
        (Some(_), Some("api_key")) => (
            "unknown key `api_key`".into(),
            "keys never stand in the file: name a variable with `api_key_env`".into(),
        ),
        (Some((_, "key")), Some(name))
            if super::TeamFile::schema()["properties"].get(name).is_some() =>
        {
            (
                format!("unknown key `{name}`"),
                "if it is meant for the whole team, move it above the first [table]".into(),
            )
        }
        (Some((_, kind)), Some(name)) => (format!("unknown {kind} `{name}`"), suggest(name, names)),
        _ if message.contains("recurs") => (
            "it is nested past the limit of 80 levels".into(),
            "flatten it".into(),
        ),
        _ if message.contains("duration") => (
            message.trim().into(),
            r#"write it like "30s" or "24h""#.into(),
        ),
        _ => (
            message.trim().into(),
            "mend that line; `handover schema` describes each key".into(),
        ),
    }
}

/// Points to the nearest of the known names.
pub(super) fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let likeness = |other: &&str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
    match known
        .iter()
        .copied()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
    {
        Some(nearest) if likeness(&nearest) > 0.8 => format!("did you mean `{nearest}`?"),
        Some(nearest) => format!(
            "the nearest is `{nearest}`; known here: {}",
            known[..known.len().min(30)].join(", ")
        ),
        None => "define it first".into(),
    }
}
