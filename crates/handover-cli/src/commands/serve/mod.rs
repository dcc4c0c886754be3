//! `handover serve`: the HTTP API and the web page.

mod connections;
mod credentials;
mod listener;
mod pool;
mod reload;
mod telemetry;

use std::time::Duration;

use handover::{CancellationToken, Error, TeamFile};
use handover_server::Server;
use tokio::net::TcpListener;

use self::credentials::Credentials;
use self::pool::Pool;
use self::reload::Reloader;
use self::telemetry::Telemetry;
use crate::args::ServeArgs;
use crate::exit::Exit;
use crate::options::Options;
use crate::output;
use crate::signals::Signals;

/// How long clients get to read the rest of their responses once the runs have ended.
const LINGER: Duration = Duration::from_secs(2);

/// Serves a team until a signal comes, and then lets the runs at work finish.
pub async fn serve(args: &ServeArgs, options: &Options) -> Result<Exit, Error> {
    let mut reloader = Reloader {
        loader: options.team_loader(&args.team),
        hangups: Signals::to_reload(),
        watches_files: args.watch,
    };
    let TeamFile { team, warnings, .. } = reloader.loader.load()?;
    output::warnings(&warnings);

    let credentials = Credentials::from_env()?;
    let store = options.store.open_or_create().await?;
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

    // Signals are caught before the announcement, because a supervisor may send one right after it.
    let signals = Signals::to_stop_serving();
    credentials.announce(address);
    serve_until_signal(&server, listener, signals, reloader, args.drain_timeout).await;

    server.team().shutdown().await;
    if let Some(telemetry) = telemetry {
        telemetry.flush();
    }
    Ok(Exit::Success)
}

/// Answers requests until the first signal, and then drains. A second signal ends the drain early.
async fn serve_until_signal(
    server: &Server,
    listener: TcpListener,
    mut signals: Signals,
    mut reloader: Reloader,
    drain_timeout: Duration,
) {
    let drained = CancellationToken::new();
    let pool = Pool::for_open_files(listener::open_file_limit());
    let http = connections::serve(listener, server.router(), pool, drained.clone());
    let http_task = tokio::spawn(http);

    tokio::select! {
        () = signals.next() => {}
        never = reloader.run(server) => match never {},
    }
    let time = humantime::format_duration(drain_timeout);
    output::note(&format!("finishing the runs at work, for up to {time}"));
    tokio::select! {
        () = server.drain(drain_timeout) => {}
        () = signals.next() => server.drain(Duration::ZERO).await,
    }

    // The connections that are still open after `LINGER` end with the process.
    drained.cancel();
    let _ = tokio::time::timeout(LINGER, http_task).await;
}
