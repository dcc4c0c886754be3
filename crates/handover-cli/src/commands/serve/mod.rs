//! `handover serve`: the HTTP API and the web page.

mod connections;
mod credentials;
mod listener;
mod pool;
mod reload;
mod serving;
mod telemetry;

use handover::{Code, Error, TeamFile};

use self::reload::Reloader;
pub use self::serving::Serving;
use crate::args::ServeArgs;
use crate::exit::Exit;
use crate::options::Options;
use crate::output;
use crate::signals::Signals;

/// Serves a team until a signal comes, and then lets the runs at work finish.
///
/// A second signal ends that wait early.
pub async fn serve(args: &ServeArgs, options: &Options) -> Result<Exit, Error> {
    let mut reloader = Reloader {
        source: options.team_source(&args.team),
        hangups: Signals::to_reload(),
        watches_files: args.watch,
    };
    let TeamFile { team, warnings, .. } = reloader.source.load()?;
    if args.watch && reloader.source.loader().is_none() {
        let message = "--watch reloads a team file, and cannot reload a program";
        let hint = "leave it out, and restart the server after a change";
        return Err(Error::new(Code::InvalidInput, message, hint));
    }
    output::warnings(&warnings);

    let serving = Serving::start(team, None, args, options).await?;

    // Signals are caught before the announcement, because a supervisor may send one right after it.
    let mut signals = Signals::to_stop_serving();
    serving.announce();
    tokio::select! {
        () = signals.next() => {}
        never = reloader.run(serving.server()) => match never {},
    }

    serving.stop(signals.next()).await;
    Ok(Exit::Success)
}
