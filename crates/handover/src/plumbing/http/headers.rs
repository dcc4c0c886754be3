//! The extra headers of a request, some of which hold keys.

use std::fmt;
use std::sync::Arc;

use handover_core::{Code, Context, Error};
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;

use super::sensitive::is_secret;
use super::url_keys;

/// Extra HTTP headers for a provider, a URL tool or an MCP server.
///
/// A value that is a key is masked wherever a server repeats it, in a result or in an error. Every
/// value from the environment counts as a key. Any other does if its header's name says so (as
/// `authorization`, `cookie` and `x-api-key` do), or if it looks like one.
///
/// ```
/// # use handover::Headers;
/// # fn token_of(_: &str) -> String { String::new() }
/// #[derive(serde::Deserialize)]
/// struct Customer {
///     id: String,
/// }
///
/// let headers = Headers::new()
///     .set("x-tenant", "acme")
///     .env("x-api-key", "BILLING_KEY")
///     .computed(|customer: Customer| {
///         let token = token_of(&customer.id);
///         [("authorization", format!("Bearer {token}"))]
///     });
/// ```
#[derive(Clone, Default)]
pub struct Headers {
    sources: Vec<HeaderSource>,
}

/// A function that adds the headers for a run's context to a map.
type InsertHeaders = dyn Fn(&Context, &mut HeaderMap) -> Result<(), Error> + Send + Sync;

/// The place that the value of a header comes from.
#[derive(Clone)]
enum HeaderSource {
    Fixed {
        name: String,
        value: SecretString,
    },
    Env {
        name: String,
        prefix: String,
        variable: String,
    },
    Computed(Arc<InsertHeaders>),
    /// This adds no header. The request's URL came from this variable.
    Url {
        variable: String,
    },
}

impl Headers {
    /// Creates an empty set of headers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a header.
    #[must_use]
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.sources.push(HeaderSource::Fixed {
            name: name.into(),
            value: value.into(),
        });
        self
    }

    /// Adds a header whose value is in an environment variable.
    #[must_use]
    pub fn env(self, name: &str, variable: &str) -> Self {
        self.prefixed_env(name, "", variable)
    }

    /// Adds a header whose value is a prefix, such as `"Bearer "`, and an environment variable.
    #[must_use]
    pub fn prefixed_env(mut self, name: &str, prefix: &str, variable: &str) -> Self {
        self.sources.push(HeaderSource::Env {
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
        C: DeserializeOwned,
        H: IntoIterator<Item = (N, String)>,
        N: Into<String>,
    {
        let insert = move |context: &Context, headers: &mut HeaderMap| {
            for (name, value) in compute(context.read()?) {
                insert_given(headers, &name.into(), &value)?;
            }
            Ok(())
        };
        self.sources.push(HeaderSource::Computed(Arc::new(insert)));
        self
    }

    /// Declares that the URL which these headers go to was read from an environment variable.
    ///
    /// The variable then counts as a key: no request is sent while it is not set, and the programs
    /// that the team starts do not inherit it.
    #[must_use]
    pub fn url_from_env(mut self, variable: &str) -> Self {
        let variable = variable.into();
        self.sources.push(HeaderSource::Url { variable });
        self
    }

    /// Returns the headers for one request, with their values as they are at this moment.
    pub(crate) fn resolve(&self, context: &Context) -> Result<HeaderMap, Error> {
        let mut headers = HeaderMap::new();
        for source in &self.sources {
            source.insert_into(&mut headers, context)?;
        }
        Ok(headers)
    }

    /// Returns whether both are known to give the same headers for every request.
    #[cfg(feature = "mcp")]
    pub(crate) fn equals(&self, other: &Self) -> bool {
        let mut pairs = self.sources.iter().zip(&other.sources);
        self.sources.len() == other.sources.len() && pairs.all(|(ours, theirs)| ours.equals(theirs))
    }

    /// Returns each part of a URL from the environment that could be a key.
    pub(super) fn url_secrets(&self) -> Vec<String> {
        let mut secrets = Vec::new();
        for source in &self.sources {
            if let HeaderSource::Url { variable } = source
                && let Ok(value) = std::env::var(variable)
                && let Ok(url) = value.trim().parse()
            {
                secrets.extend(url_keys::possible(&url));
            }
        }
        secrets
    }

    /// Returns the names of the environment variables that values are read from.
    pub(crate) fn variables(&self) -> impl Iterator<Item = &str> {
        self.sources.iter().filter_map(|source| match source {
            HeaderSource::Env { variable, .. } | HeaderSource::Url { variable } => {
                Some(variable.as_str())
            }
            HeaderSource::Fixed { .. } | HeaderSource::Computed(_) => None,
        })
    }
}

impl HeaderSource {
    #[cfg(feature = "mcp")]
    fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Computed(ours), Self::Computed(theirs)) => Arc::ptr_eq(ours, theirs),
            _ => self.settings() == other.settings(),
        }
    }

    /// Returns the texts that describe the source. A function has none.
    #[cfg(feature = "mcp")]
    fn settings(&self) -> Vec<&str> {
        match self {
            Self::Fixed { name, value } => vec![name, value.expose_secret()],
            Self::Env {
                name,
                prefix,
                variable,
            } => vec![name, prefix, variable],
            Self::Url { variable } => vec![variable],
            Self::Computed(_) => Vec::new(),
        }
    }

    fn insert_into(&self, headers: &mut HeaderMap, context: &Context) -> Result<(), Error> {
        match self {
            Self::Fixed { name, value } => insert_given(headers, name, value.expose_secret()),
            Self::Env {
                name,
                prefix,
                variable,
            } => {
                let secret = secret_from_env(variable, format_args!("the header `{name}`"))?;
                let value = format!("{prefix}{}", secret.expose_secret());
                insert_secret(headers, name, &value)
            }
            Self::Computed(insert) => insert(context, headers),
            Self::Url { variable } => secret_from_env(variable, "the URL").map(drop),
        }
    }
}

/// Reads a key from the environment. If there is none, the error names what it is `needed_by`.
pub(crate) fn secret_from_env(
    variable: &str,
    needed_by: impl fmt::Display,
) -> Result<SecretString, Error> {
    let value = std::env::var(variable).unwrap_or_default();
    let secret = value.trim();
    if secret.is_empty() {
        return Err(Error::new(
            Code::MissingKey,
            format!("{needed_by} needs the environment variable {variable}, which is not set"),
            format!("set {variable}, and resume the thread or send the message again"),
        ));
    }
    Ok(secret.into())
}

/// Makes headers of the fields whose values are neither empty nor unfit for a header.
pub(crate) fn header_map(fields: &[(&'static str, &str)]) -> HeaderMap {
    let mut headers = HeaderMap::with_capacity(fields.len());
    for (name, value) in fields.iter().copied() {
        if !value.is_empty()
            && let Ok(value) = HeaderValue::from_str(value)
        {
            headers.insert(HeaderName::from_static(name), value);
        }
    }
    headers
}

/// Adds a header that is marked as sensitive, so that its value is masked in results and errors.
pub(crate) fn insert_secret(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), Error> {
    let (header_name, mut header_value) = parse(name, value)?;
    header_value.set_sensitive(true);
    headers.insert(header_name, header_value);
    Ok(())
}

/// Adds a fixed or computed header, which is sensitive only if it seems to hold a key.
fn insert_given(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), Error> {
    let (header_name, mut header_value) = parse(name, value)?;
    header_value.set_sensitive(is_secret(header_name.as_str(), value));
    headers.insert(header_name, header_value);
    Ok(())
}

fn parse(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), Error> {
    let header_name = HeaderName::try_from(name).map_err(|_| invalid_header(name))?;
    let header_value = HeaderValue::try_from(value).map_err(|_| invalid_header(name))?;
    Ok((header_name, header_value))
}

fn invalid_header(name: &str) -> Error {
    Error::new(
        Code::InvalidTeam,
        format!("the header `{name}` has a name or value that HTTP does not allow"),
        "look for a line break or a stray character in it",
    )
}
