//! What happens to a run that no one is working on, and that no one asks about.
//!
//! Work that no one asked for is bounded. Past those bounds the run fails, so that a person hears
//! of it.

use std::time::Duration;

use crate::error::{Code, Error};
use crate::log::Entry;
use crate::machine::{Effect, Machine, Next, Progress};
use crate::outcome::{Decider, Status};

/// How long the user may be expected to still want the run's work done.
const MAX_AGE: Duration = Duration::from_hours(1);

/// For each try, how long the run must have been still before it. The run may be what kills its
/// process, and that process needs time for its other work in between.
const PAUSES: [Duration; 3] = [
    Duration::ZERO,
    Duration::from_secs(5),
    Duration::from_secs(15),
];

/// How long a run whose agent is unknown here is left to replicas with another version of the team.
const DEPLOY_TIME: Duration = Duration::from_mins(1);

impl Machine<'_> {
    pub(super) fn recover(&mut self) -> Progress {
        // A thread of 0.1.0 does not name its team, but one that began elsewhere is not ours.
        if let Some(first_run) = self.thread().runs().first()
            && self.team.find(first_run.starting_agent()).is_none()
        {
            self.check_agents_exist()?;
        }

        match self.thread().status() {
            Some(Status::Running) => self.recover_interrupted_run(),
            Some(Status::Suspended) => self.expire_approvals(),
            _ => Ok(Next::Perform(Effect::Stop)),
        }
    }

    fn recover_interrupted_run(&mut self) -> Progress {
        let still_for = self.time_since(self.thread().updated_at);
        if still_for > MAX_AGE {
            return self.give_up("it was cut off more than an hour ago");
        }

        let Some(pause) = PAUSES.get(self.run().recoveries) else {
            let tries = PAUSES.len();
            return self.give_up(&format!("{tries} tries to finish it were cut off too"));
        };
        if still_for < *pause {
            return Ok(Next::Perform(Effect::Stop));
        }

        if let Err(error) = self.check_agents_exist() {
            if still_for < DEPLOY_TIME {
                return Err(error);
            }
            return self.give_up(error.message());
        }
        self.record(Entry::RunResumed { recovery: true })?;
        self.deny_expired_approvals()?;
        Ok(Next::Continue)
    }

    /// Denies the calls that have waited too long, and has the agent tell the user.
    fn expire_approvals(&mut self) -> Progress {
        let Some(overdue) = self.time_past_approval_timeout() else {
            return Ok(Next::Perform(Effect::Stop));
        };
        // A user who has not answered needs no telling, and that is nothing for an operator.
        if self.thread().waits_for() == Some(Decider::User) {
            self.deny_expired_approvals()?;
            return self.cancel_run();
        }
        if overdue > MAX_AGE {
            self.deny_expired_approvals()?;
            return self.give_up("its approval expired more than an hour ago");
        }
        self.resume()
    }

    fn give_up(&mut self, why: &str) -> Progress {
        self.fail_run(Error::new(
            Code::Abandoned,
            format!("the run was given up: {why}"),
            "look at the thread, and resume it or answer the user yourself",
        ))
    }
}
