//! A server from its start to its orderly end.

use std::net::SocketAddr;
use std::time::Duration;

use clap::Parser;
use handover::{CancellationToken, Code, Error, Store, Team};
use handover_server::Server;
use tokio::task::JoinHandle;

use super::credentials::Credentials;
use super::pool::Pool;
use super::telemetry::Telemetry;
use super::{connections, listener};
use crate::args::{Cli, Command, ServeArgs};
use crate::options::Options;
use crate::output;

/// How long clients get to read the rest of their responses once the runs have ended.
const LINGER: Duration = Duration::from_secs(2);

/// The server of `handover serve`, while it answers requests.
pub struct Serving {
    server: Server,
    address: SocketAddr,
    credentials: Credentials,
    telemetry: Option<Telemetry>,
    drain_timeout: Duration,
    /// The task that accepts connections, and the token that ends it.
    http: JoinHandle<()>,
    drained: CancellationToken,
}

impl Serving {
    /// Serves a team as `handover serve` would with these flags. A `store` wins over `--store`.
    pub async fn with_flags(
        team: Team,
        store: Option<Store>,
        flags: &[String],
    ) -> Result<Self, Error> {
        let mut arguments = vec!["handover", "serve", "TEAM"];
        arguments.extend(flags.iter().map(String::as_str));

        let Cli { command, options } = Cli::try_parse_from(arguments).map_err(|error| {
            let text = error.to_string();
            let first_line = text.lines().next().unwrap_or_default();
            let message = first_line.trim_start_matches("error: ");
            Error::new(Code::InvalidInput, message, "see `handover serve --help`")
        })?;
        let Command::Serve(args) = command else {
            unreachable!("the subcommand is `serve`");
        };
        Self::start(team, store, &args, &options).await
    }

    pub(super) async fn start(
        team: Team,
        store: Option<Store>,
        args: &ServeArgs,
        options: &Options,
    ) -> Result<Self, Error> {
        let credentials = Credentials::from_env()?;
        let store = match store {
            Some(store) => store,
            None => options.store.open_or_create().await?,
        };
        let telemetry = Telemetry::from_env()?;
        let (listener, address) = listener::bind(&args.listen).await?;
        #[cfg(unix)]
        listener::raise_open_file_limit();
        team.prepare().await;

        let mut builder = Server::builder(team, store, credentials.tokens())
            .show_tools(args.show_tools)
            .max_runs(args.max_runs.get())
            .customer_rate(args.customer_rate)
            .customer_streams(args.customer_streams)
            .on_trouble(|error| output::note(&format!("error: {error}")));
        for origin in &args.allow_origin {
            builder = builder.allow_origin(origin)?;
        }
        if !args.allow_origin.is_empty() {
            credentials.warn_if_easy_to_guess();
        }
        if let Some(telemetry) = &telemetry {
            builder = builder.trace(telemetry.tracer(), telemetry.captures_text());
        }
        let server = builder.start();

        let drained = CancellationToken::new();
        let pool = Pool::for_open_files(listener::open_file_limit());
        let http = connections::serve(listener, server.router(), pool, drained.clone());
        Ok(Self {
            server,
            address,
            credentials,
            telemetry,
            drain_timeout: args.drain_timeout,
            http: tokio::spawn(http),
            drained,
        })
    }

    /// Returns the address that the server listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub(super) fn server(&self) -> &Server {
        &self.server
    }

    /// Prints the address, the generated tokens, and a link to the web page.
    pub fn announce(&self) {
        self.credentials.announce(self.address);
    }

    /// Lets the runs at work finish, unless `hurry` comes first, and then stops serving.
    pub async fn stop(self, hurry: impl Future<Output = ()>) {
        let time = humantime::format_duration(self.drain_timeout);
        output::note(&format!("finishing the runs at work, for up to {time}"));
        tokio::select! {
            () = self.server.drain(self.drain_timeout) => {}
            () = hurry => self.server.drain(Duration::ZERO).await,
        }

        // The connections that are still open after `LINGER` end with the process.
        self.drained.cancel();
        let _ = tokio::time::timeout(LINGER, self.http).await;

        self.server.team().shutdown().await;
        if let Some(telemetry) = self.telemetry {
            telemetry.flush();
        }
    }
}
