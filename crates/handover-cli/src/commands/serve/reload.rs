//! Gives a running server the team that its file describes now.

use std::convert::Infallible;

use handover::TeamFile;
use handover_server::Server;
use tokio::task::block_in_place;

use crate::output;
use crate::signals::Signals;
use crate::teams::TeamSource;

/// A `Reloader` reads the team file again after each SIGHUP, and perhaps whenever it is saved.
pub struct Reloader {
    pub source: TeamSource,
    pub hangups: Signals,
    pub watches_files: bool,
}

impl Reloader {
    /// Keeps the server's team up to date, until the future is dropped.
    pub async fn run(&mut self, server: &Server) -> Infallible {
        loop {
            if let Some(loader) = self.source.loader()
                && self.watches_files
            {
                tokio::select! {
                    () = self.hangups.next() => {}
                    () = loader.changed() => {}
                }
            } else {
                self.hangups.next().await;
            }
            self.reload(server).await;
        }
    }

    async fn reload(&mut self, server: &Server) {
        let TeamFile { team, warnings, .. } = match block_in_place(|| self.source.load()) {
            Ok(file) => file,
            Err(error) => {
                output::note(&format!("error: {error}"));
                output::note("the team was not reloaded, and the old one goes on serving");
                return;
            }
        };
        output::warnings(&warnings);

        let old_name = server.team().name().clone();
        if *team.name() != old_name {
            output::note(&format!(
                "warning: the team's name has changed, so this server no longer recovers the \
                 threads of `{old_name}`, or sends their notices"
            ));
        }

        // The old team serves while a changed router learns.
        team.prepare().await;
        let agents = team.agents().join(", ");
        server.replace_team(team);
        output::note(&format!("reloaded the team. Its agents: {agents}"));
    }
}
