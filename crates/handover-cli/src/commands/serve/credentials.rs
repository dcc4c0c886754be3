//! The server's tokens, and the lines that tell the operator how to connect.

use std::env;
use std::io::{self, IsTerminal};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use handover::Error;
use handover_server::Tokens;

use crate::output;

/// How long the link to the web page works if it is printed to a terminal.
const LINK_LIFETIME_IN_A_TERMINAL: Duration = Duration::from_hours(8);

/// How long the link works if it is printed to a log, which more people may read.
const LINK_LIFETIME_IN_A_LOG: Duration = Duration::from_mins(15);

/// The length below which a token is probably not a random one.
const SHORT_TOKEN_BYTES: usize = 16;

/// The application's token and the operator's token.
pub struct Credentials {
    application: Token,
    operator: Token,
    tokens: Tokens,
}

impl Credentials {
    /// Reads both tokens from the environment, and generates those that are not set.
    pub fn from_env() -> Result<Self, Error> {
        let application = Token::from_env("HANDOVER_TOKEN");
        let operator = Token::from_env("HANDOVER_OPERATOR_TOKEN");
        let tokens = Tokens::new(&application.value, &operator.value)?;
        Ok(Self {
            application,
            operator,
            tokens,
        })
    }

    /// Returns the tokens in the form that the server checks.
    pub fn tokens(&self) -> Tokens {
        self.tokens.clone()
    }

    /// Warns of a short token, for a server that customers will use.
    pub fn warn_if_easy_to_guess(&self) {
        for token in [&self.application, &self.operator] {
            if token.value.len() < SHORT_TOKEN_BYTES {
                output::note(&format!(
                    "warning: {} is short enough to be guessed; set it to a long random word, such \
                     as from `openssl rand -hex 24`",
                    token.variable
                ));
            }
        }
    }

    /// Prints the address, the generated tokens, and a link to the web page.
    ///
    /// A token that came from the environment is never printed.
    pub fn announce(&self, address: SocketAddr) {
        let mut lines = vec![format!("listening on http://{address}")];
        for token in [&self.application, &self.operator] {
            if token.is_generated {
                lines.push(format!("{}={}", token.variable, token.value));
            }
        }
        lines.push(format!("open {}", self.page_link(address)));

        // One write keeps the lines together for a program that reads them.
        output::note(&lines.join("\n"));
    }

    fn page_link(&self, address: SocketAddr) -> String {
        let mut reachable_address = address;
        if address.ip().is_unspecified() {
            reachable_address.set_ip(Ipv4Addr::LOCALHOST.into());
        }

        match self.link_token(address) {
            Some(token) => format!("http://{reachable_address}/#token={token}"),
            None => format!("http://{reachable_address}/"),
        }
    }

    /// Returns the token with which the link signs the operator in.
    ///
    /// A minted token stands in for a token from the environment. There is none if the
    /// output is probably the log of a server that others can reach.
    fn link_token(&self, address: SocketAddr) -> Option<String> {
        if self.operator.is_generated {
            Some(self.operator.value.clone())
        } else if io::stderr().is_terminal() {
            Some(self.tokens.operator_pass(LINK_LIFETIME_IN_A_TERMINAL))
        } else if address.ip().is_loopback() {
            Some(self.tokens.operator_pass(LINK_LIFETIME_IN_A_LOG))
        } else {
            None
        }
    }
}

/// One token, and where it came from.
struct Token {
    /// The environment variable that sets the token.
    variable: &'static str,
    value: String,
    is_generated: bool,
}

impl Token {
    fn from_env(variable: &'static str) -> Self {
        match env::var_os(variable) {
            Some(value) if !value.is_empty() => Self {
                variable,
                value: value.to_string_lossy().into_owned(),
                is_generated: false,
            },
            _ => Self {
                variable,
                value: Tokens::generate(),
                is_generated: true,
            },
        }
    }
}
