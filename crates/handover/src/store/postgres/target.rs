//! Reads a URL into where and how to connect.
//!
//! The URL may hold a password, so no error repeats it, in its message or in its source.

use std::error::Error as _;
use std::fmt::Display;
use std::time::Duration;

use handover_core::{Code, Error};
use regex::Regex;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::{self, PemObject};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::settings::{DEFAULT_PORT, Settings};
use super::tls::{TlsMode, client_config};

const DEFAULT_APPLICATION_NAME: &str = "handover";
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_TCP_USER_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_KEEPALIVE_IDLE: Duration = Duration::from_secs(15);

/// The value of `sslrootcert` that means the operating system's roots, and not a file.
const SYSTEM_ROOTS: &str = "system";

/// Matches the setting of the search path in `options`, where a backslash escapes a space.
const SEARCH_PATH_OPTION: &str = r"(?:^|\s)(?:-c\s*|--)search[_-]path=((?:\\.|\S)*)";

/// A database to connect to.
pub(super) struct Target {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// The search path that the URL sets. It is not sent with `config`, as a pooler would drop it.
    pub search_path: Option<String>,
    /// Where the database is, for error messages, such as "on localhost:5432".
    pub location: String,
}

impl Target {
    pub(super) fn parse(url: &str) -> Result<Self, Error> {
        let mut settings = Settings::gather(url).map_err(invalid_url)?;

        // The driver does not understand the options of TLS as `psql` does.
        let root_file = settings.take("sslrootcert");
        let mode = tls_mode(settings.take("sslmode"), root_file.as_deref())?;
        let options = settings.take("options").unwrap_or_default();
        let (search_path, other_options) = split_search_path(&options);
        settings.set_default("options", &other_options);

        let mut config = driver_config(&settings)?;
        set_defaults(&mut config);
        config.ssl_mode(mode.for_driver());
        let roots = match root_file.as_deref() {
            None | Some(SYSTEM_ROOTS) => None,
            Some(path) => Some(read_roots(path)?),
        };

        let location = location(&config);
        let tls = client_config(mode, roots);
        let tls = tls.map_err(|error| invalid_url(&error).with_source(error))?;
        Ok(Self {
            config,
            tls: MakeRustlsConnect::new(tls),
            search_path,
            location,
        })
    }
}

fn driver_config(settings: &Settings) -> Result<Config, Error> {
    // The driver's error is not kept as the source, because it was made from the URL.
    settings.to_pairs().parse::<Config>().map_err(|error| {
        let cause = error.source().unwrap_or(&error);
        invalid_url(cause)
    })
}

/// Splits the value of `options` into the search path that it sets last, and all the rest.
fn split_search_path(options: &str) -> (Option<String>, String) {
    let setting = Regex::new(SEARCH_PATH_OPTION).expect("the pattern is valid");
    let last_setting = setting.captures_iter(options).last();
    let search_path = last_setting.map(|captures| captures[1].replace("\\ ", " "));
    let rest = setting.replace_all(options, "");
    (search_path, rest.trim().to_owned())
}

fn set_defaults(config: &mut Config) {
    if config.get_application_name().is_none() {
        config.application_name(DEFAULT_APPLICATION_NAME);
    }
    // Of several hosts, a failover may leave the first as a standby.
    if config.get_hosts().len() > 1 && config.get_target_session_attrs() == TargetSessionAttrs::Any
    {
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    }

    // Without these timeouts, a database that vanishes would be waited for for hours.
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(DEFAULT_CONNECT_TIMEOUT);
    }
    if config.get_tcp_user_timeout().is_none() {
        config.tcp_user_timeout(DEFAULT_TCP_USER_TIMEOUT);
    }
    if config.get_keepalives_idle() > MAX_KEEPALIVE_IDLE {
        config.keepalives_idle(MAX_KEEPALIVE_IDLE);
    }
}

fn tls_mode(name: Option<String>, root_file: Option<&str>) -> Result<TlsMode, Error> {
    let Some(name) = name else {
        return match root_file {
            Some(SYSTEM_ROOTS) => Ok(TlsMode::VerifyFull),
            _ => Ok(TlsMode::Prefer),
        };
    };
    TlsMode::from_name(&name).ok_or_else(|| {
        invalid_url("`sslmode` is none of disable, prefer, require, verify-ca and verify-full")
    })
}

fn read_roots(path: &str) -> Result<RootCertStore, Error> {
    let certificates = read_certificates(path).map_err(|error| {
        let why = format!("`sslrootcert` {path}: {error}");
        invalid_url(why).with_source(error)
    })?;

    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    if roots.is_empty() {
        let why = format!("`sslrootcert` {path} holds no certificate");
        return Err(invalid_url(why));
    }
    Ok(roots)
}

fn read_certificates(path: &str) -> Result<Vec<CertificateDer<'static>>, pem::Error> {
    CertificateDer::pem_file_iter(path)?.collect()
}

fn location(config: &Config) -> String {
    let port = config.get_ports().first().unwrap_or(&DEFAULT_PORT);
    match (config.get_hosts(), config.get_hostaddrs()) {
        ([Host::Tcp(host), ..], _) => format!("on {host}:{port}"),
        #[cfg(unix)]
        ([Host::Unix(folder), ..], _) => format!("in {}", folder.display()),
        ([], [address, ..]) => format!("on {address}:{port}"),
        ([], []) => format!("on port {port}"),
    }
}

fn invalid_url(why: impl Display) -> Error {
    Error::new(
        Code::InvalidInput,
        format!("the store's URL is not valid: {why}"),
        "write it as postgres://user:password@host:5432/database?sslmode=verify-full, with special \
         characters percent-encoded; variables such as PGPORT count too",
    )
}
