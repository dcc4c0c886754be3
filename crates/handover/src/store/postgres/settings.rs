//! Gathers the settings of a connection from where `psql` does.
//!
//! The URL comes first, then the service that it or `PGSERVICE` names, and then the variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use percent_encoding::percent_decode_str;

use super::password_file;

/// Each setting that has an environment variable, with that variable.
const VARIABLES: [(&str, &str); 15] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
];

pub(super) const DEFAULT_PORT: u16 = 5432;

/// The folder of the server's socket on most Linux systems. Elsewhere it is `/tmp`.
const LINUX_SOCKET_FOLDER: &str = "/var/run/postgresql";

/// The settings of a connection, by the names that `psql` has for them. None is empty.
#[derive(Default)]
pub(super) struct Settings(BTreeMap<String, String>);

impl Settings {
    /// Reads a URL, and adds what it leaves out. An error never repeats the URL.
    pub fn gather(url: &str) -> Result<Self, String> {
        let mut settings = Self::from_url(url.trim())?;
        if let Some(service) = settings.take("service").or_else(|| variable("PGSERVICE")) {
            settings.add_service(&service)?;
        }
        for (name, variable_name) in VARIABLES {
            settings.set_default(name, &variable(variable_name).unwrap_or_default());
        }

        if settings.get("hostaddr").is_none() {
            settings.set_default("host", default_host());
        }
        settings.set_default("user", &whoami::username().unwrap_or_default());
        settings.add_saved_password();
        Ok(settings)
    }

    /// Removes a setting, and returns its value.
    pub fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    /// Sets a value, unless it is empty or the setting has one.
    pub fn set_default(&mut self, name: &str, value: &str) {
        if !value.is_empty() && !self.0.contains_key(name) {
            self.0.insert(name.into(), value.into());
        }
    }

    /// Returns the settings as `name='value'` pairs, which the driver reads.
    pub fn to_pairs(&self) -> String {
        let mut pairs = Vec::new();
        for (name, value) in &self.0 {
            // The driver takes a list of hosts only as one pair for each.
            let values = match name.as_str() {
                "host" => value.split(',').collect(),
                _ => vec![value.as_str()],
            };
            for value in values {
                let escaped = value.replace('\\', "\\\\").replace('\'', "\\'");
                pairs.push(format!("{name}='{escaped}'"));
            }
        }
        pairs.join(" ")
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Reads a URL. The driver's reader would not tell a port that is left out from 5432.
    fn from_url(url: &str) -> Result<Self, String> {
        let Some(("postgres" | "postgresql", rest)) = url.split_once("://") else {
            return Err("it must begin with postgres://".into());
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (credentials, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(split_port).unzip();

        // The first value stays, so the query is read first, and from its end.
        let mut settings = Self::default();
        for pair in query.rsplit('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or_default();
            if name.is_empty() || !name.chars().all(is_name_character) {
                return Err("an option in it is not of the form name=value".into());
            }
            settings.set_default(name, &decode(value)?);
        }
        settings.set_default("user", &decode(user)?);
        settings.set_default("password", &decode(password)?);
        settings.set_default("host", &decode(&hosts.join(","))?);
        settings.set_default("dbname", &decode(database)?);
        if ports.iter().any(|port| !port.is_empty()) {
            settings.set_default("port", &ports.join(","));
        }
        Ok(settings)
    }

    /// Adds the settings of the first section `[service]` in the user's or the system's file.
    fn add_service(&mut self, service: &str) -> Result<(), String> {
        let users_file = match variable("PGSERVICEFILE") {
            Some(path) => Some(path.into()),
            None => users_file(".pg_service.conf", ".pg_service.conf"),
        };
        let systems_file =
            variable("PGSYSCONFDIR").map(|folder| Path::new(&folder).join("pg_service.conf"));

        let header = format!("[{service}]");
        for path in [users_file, systems_file].into_iter().flatten() {
            let text = fs::read_to_string(path).unwrap_or_default();
            let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
            if !lines.any(|line| line == header) {
                continue;
            }
            for line in lines.take_while(|line| !line.starts_with('[')) {
                if let Some((name, value)) = line.split_once('=')
                    && !line.starts_with('#')
                {
                    self.set_default(name.trim(), value.trim());
                }
            }
            return Ok(());
        }
        Err(format!("no service file defines the service `{service}`"))
    }

    /// Adds the password that the password file has for the first host that it knows.
    fn add_saved_password(&mut self) {
        let path = match self.take("passfile") {
            Some(path) => Some(path.into()),
            None => users_file(".pgpass", "pgpass.conf"),
        };
        if self.get("password").is_none()
            && let Some(path) = path
            && let Some(file) = password_file::read(&path)
            && let Some(password) = self.find_password(&file)
        {
            self.set_default("password", &password);
        }
    }

    fn find_password(&self, file: &str) -> Option<String> {
        let user = self.get("user")?;
        let database = self.get("dbname").unwrap_or(user);
        let hosts = self.get("host").or(self.get("hostaddr"))?.split(',');
        // One port is that of all hosts.
        let ports = self.get("port").unwrap_or_default().split(',').cycle();
        let default_port = DEFAULT_PORT.to_string();

        for (mut host, mut port) in hosts.zip(ports) {
            if host == default_host() {
                host = "localhost";
            }
            if port.is_empty() {
                port = &default_port;
            }
            if let Some(password) = password_file::find(file, [host, port, database, user]) {
                return Some(password);
            }
        }
        None
    }
}

/// Splits `host:port` or `[address]:port`. The port is empty if there is none.
fn split_port(server: &str) -> (&str, &str) {
    if let Some(rest) = server.strip_prefix('[')
        && let Some((address, port)) = rest.split_once(']')
    {
        return (address, port.trim_start_matches(':'));
    }
    server.split_once(':').unwrap_or((server, ""))
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_lowercase() || character == '_'
}

fn decode(text: &str) -> Result<String, String> {
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) => Ok(decoded.into_owned()),
        Err(_) => Err("a percent-encoded part of it is not UTF-8".into()),
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn default_host() -> &'static str {
    if !cfg!(unix) {
        "localhost"
    } else if Path::new(LINUX_SOCKET_FOLDER).is_dir() {
        LINUX_SOCKET_FOLDER
    } else {
        "/tmp"
    }
}

/// Returns the path of one of the user's files for Postgres, which has another name on Windows.
fn users_file(name: &str, windows_name: &str) -> Option<PathBuf> {
    if cfg!(windows) {
        let folder = Path::new(&variable("APPDATA")?).join("postgresql");
        return Some(folder.join(windows_name));
    }
    Some(env::home_dir()?.join(name))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::proptest;
    use tokio_postgres::Config;

    use super::Settings;

    fn pairs(url: &str) -> String {
        Settings::from_url(url).unwrap().to_pairs()
    }

    #[test]
    fn only_what_a_url_says_is_set() {
        assert_eq!(pairs("postgres://"), "");
        assert_eq!(pairs("postgresql:///shop"), "dbname='shop'");
        assert_eq!(pairs("postgres://ada@db"), "host='db' user='ada'");
        assert_eq!(pairs("postgres://%2Frun:7"), "host='/run' port='7'");
        assert_eq!(pairs("postgres://a/?host=b&host=c"), "host='c'");
        assert_eq!(
            pairs("postgres://[::1]:7,b"),
            "host='::1' host='b' port='7,'"
        );
    }

    proptest! {
        #[test]
        fn any_password_reaches_the_driver_as_it_is(password in "[ -~é]{1,12}") {
            let encoded: String = password.bytes().map(|byte| format!("%{byte:02x}")).collect();

            let config: Config = pairs(&format!("postgres://ada:{encoded}@db")).parse().unwrap();

            assert_eq!(config.get_password(), Some(password.as_bytes()));
        }
    }
}
