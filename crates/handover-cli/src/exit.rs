//! The exit statuses of the command.

use handover::{Code, Error, Status};

/// How a command ended. Each discriminant is the exit status that `--help` documents.
#[derive(Clone, Copy)]
pub enum Exit {
    /// The command did its work, or its run completed.
    Success = 0,
    /// The run failed, or another error occurred.
    Failure = 1,
    /// The arguments, the input or the team file are not valid.
    Usage = 2,
    /// The thread waits for an approval or for a person.
    Waiting = 3,
    /// A guardrail, a limit or a cancellation stopped the run.
    Stopped = 4,
}

impl Exit {
    /// Returns the exit status for the process.
    pub fn code(self) -> u8 {
        self as u8
    }
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Completed => Self::Success,
            Status::Suspended | Status::WithHuman => Self::Waiting,
            Status::Blocked | Status::TurnLimit | Status::Cancelled => Self::Stopped,
            _ => Self::Failure,
        }
    }
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        let run_had_begun = error.outcome().is_some() || error.run().is_some();
        if run_had_begun {
            return Self::Failure;
        }

        match error.code() {
            Code::InvalidTeam | Code::InvalidInput | Code::InvalidContext => Self::Usage,
            _ => Self::Failure,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_that_cut_a_run_short_is_no_usage_error() {
        let refusal = Error::new(Code::InvalidInput, "it is too long", "shorten it");
        let cut_short = refusal.clone().with_run("r1".into());

        assert_eq!(Exit::from(&refusal).code(), Exit::Usage.code());
        assert_eq!(Exit::from(&cut_short).code(), Exit::Failure.code());
    }
}
