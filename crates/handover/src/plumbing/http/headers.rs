//! Extra headers, and keeping their values secret.

use std::sync::Arc;

use handover_core::{Code, Context, Error};
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};

type HeaderFn = dyn Fn(&Context) -> Result<Vec<(String, String)>, Error> + Send + Sync;

/// Extra HTTP headers for a provider, a URL tool or an MCP server. Their values are treated as keys: they are never
/// stored, and are masked in errors.
///
/// ```
/// # use handover::Headers;
/// # fn token_of(_: &str) -> String { String::new() }
/// #[derive(serde::Deserialize)]
/// struct Customer { id: String }
///
/// let headers = Headers::new()
///     .set("x-tenant", "acme")
///     .env("x-api-key", "BILLING_KEY")
///     .computed(|customer: Customer| [("authorization", format!("Bearer {}", token_of(&customer.id)))]);
/// ```
#[derive(Clone, Default)]
pub struct Headers(Vec<HeaderSource>);

#[derive(Clone)]
enum HeaderSource {
    Fixed(String, SecretString),
    Env {
        name: String,
        prefix: String,
        variable: String,
    },
    Computed(Arc<HeaderFn>),
}

impl Headers {
    /// No headers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a header.
    #[must_use]
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.0.push(HeaderSource::Fixed(name.into(), value.into()));
        self
    }

    /// Adds a header whose value is in an environment variable.
    #[must_use]
    pub fn env(self, name: &str, variable: &str) -> Self {
        self.prefixed_env(name, "", variable)
    }

    /// Adds a header whose value is a prefix, such as `"Bearer "`, and then an environment variable.
    #[must_use]
    pub fn prefixed_env(mut self, name: &str, prefix: &str, variable: &str) -> Self {
        self.0.push(HeaderSource::Env {
            name: name.into(),
            prefix: prefix.into(),
            variable: variable.into(),
        });
        self
    }

    /// Adds headers that depend on the run's context, such as the customer's own token.
    #[must_use]
    pub fn computed<C, H, N>(mut self, compute: impl Fn(C) -> H + Send + Sync + 'static) -> Self
    where
        C: serde::de::DeserializeOwned,
        H: IntoIterator<Item = (N, String)>,
        N: Into<String>,
    {
        self.0.push(HeaderSource::Computed(Arc::new(move |context| {
            Ok(compute(context.read()?)
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect())
        })));
        self
    }

    pub(crate) fn resolve(&self, context: &Context) -> Result<HeaderMap, Error> {
        let mut headers = HeaderMap::new();
        for source in &self.0 {
            match source {
                HeaderSource::Fixed(name, value) => {
                    insert_secret(&mut headers, name, value.expose_secret())?
                }
                HeaderSource::Env {
                    name,
                    prefix,
                    variable,
                } => {
                    let value = secret_from_env(variable, format_args!("the header `{name}`"))?;
                    insert_secret(
                        &mut headers,
                        name,
                        &format!("{prefix}{}", value.expose_secret()),
                    )?;
                }
                HeaderSource::Computed(compute) => {
                    compute(context)?
                        .iter()
                        .try_for_each(|(name, value)| insert_secret(&mut headers, name, value))?;
                }
            }
        }
        Ok(headers)
    }

    /// The variables that it reads.
    pub(crate) fn variables(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|source| match source {
            HeaderSource::Env { variable, .. } => Some(variable.as_str()),
            _ => None,
        })
    }
}

pub(crate) fn secret_from_env(
    variable: &str,
    user: impl std::fmt::Display,
) -> Result<SecretString, Error> {
    match std::env::var(variable) {
        Ok(value) if !value.trim().is_empty() => Ok(value.trim().into()),
        _ => Err(Error::new(
            Code::MissingKey,
            format!("{user} needs the environment variable {variable}, which is not set"),
            format!("set {variable}, and resume the thread or send the message again"),
        )),
    }
}

pub(crate) fn insert_secret(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), Error> {
    let (Ok(header), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value))
    else {
        let message = format!("the header `{name}` has a name or value that HTTP does not allow");
        return Err(Error::new(
            Code::InvalidTeam,
            message,
            "look for a line break or a stray character in it",
        ));
    };
    value.set_sensitive(true);
    headers.insert(header, value);
    Ok(())
}

const MASK: &str = "[key]";
/// So many characters in a row do not match a key by chance.
const TELLING: usize = 8;

/// The values of the sensitive headers, without a scheme such as `Bearer`.
fn secrets(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    headers
        .values()
        .filter(|value| value.is_sensitive())
        .filter_map(|value| value.to_str().ok()?.rsplit(' ').next())
}

/// Masks keys that a server echoes in a result. A short header, such as a tenant's name, is taken for data.
pub(crate) fn mask_whole_secrets(text: &str, headers: &HeaderMap) -> String {
    secrets(headers)
        .filter(|it| it.len() >= TELLING)
        .fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
}

/// Masks keys in a server's complaint, where they are also quoted in part, with stars for the rest.
fn mask_secrets(text: &str, headers: &HeaderMap) -> String {
    let (text, secrets) = (
        mask_whole_secrets(text, headers),
        secrets(headers).collect::<Vec<_>>(),
    );
    let shares_a_run = |word: &str, secret: &str| {
        word.as_bytes()
            .windows(TELLING)
            .any(|run| secret.as_bytes().windows(TELLING).any(|other| other == run))
    };
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && !"-_*".contains(c);
    let mut masked = String::new();
    for piece in text.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        let telling = secrets
            .iter()
            .any(|secret| word == *secret || word.contains("***") || shares_a_run(word, secret));
        masked.extend([
            if telling && !word.is_empty() {
                MASK
            } else {
                word
            },
            &piece[word.len()..],
        ]);
    }
    masked
}

/// A server's words, fit for an error message: without secrets, and short.
pub(crate) fn quote(text: &str, headers: &HeaderMap) -> String {
    const LONGEST: usize = 1000;
    // Cut generously before masking and tightly after, so that no key is left cut in half.
    let masked = mask_secrets(
        text[..text.floor_char_boundary(4 * LONGEST)].trim(),
        headers,
    );
    if masked.len() > LONGEST {
        format!("{}…", &masked[..masked.floor_char_boundary(LONGEST)])
    } else {
        masked
    }
}
