//! What happened in a simulation, and what must not have.

use std::collections::BTreeMap;
use std::fmt;

/// An `Occurrence` is something that the simulation counts, to prove that it does happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Occurrence {
    Run,
    Payment,

    // Models.
    CallTwiceInOneReply,
    CallOfAPaidCharge,
    ParallelDelegates,
    ModelFailure,

    // Clients.
    ClientTimeout,
    Resend,
    QueuedMessage,
    CancelledRun,
    Regeneration,
    JoinedMessage,
    Confirmation,
    ConfirmationByWord,
    EarlyWord,
    Decline,

    // Tools and guardrails.
    PlainToolFailure,
    AmbiguityBeforePayment,
    AmbiguityAfterPayment,
    ToolTimeout,
    ToolPanic,
    NoVerdict,
    ContextWrite,
    Arrival,
    RefusedArrival,

    // Replicas and the database.
    Crash,
    Freeze,
    FreezeAtToolStart,
    WakeAfterReplacement,
    OutageBeforeCommit,
    OutageAfterCommit,
    ResultWaitedForStore,
    Recovery,

    // The operator.
    Approval,
    ChangedArguments,
    Denial,
    ExpiredApproval,
    Takeover,
    HandBack,
    Settlement,

    // How things ended.
    ApprovedSecondPayment,
    ResultLostWithItsProcess,
    MessageAnswered,
    MessageBlocked,
    MessageAskedAbout,
    MessageBeforeAPerson,
    MessageTakenBack,
}

/// A `Tally` counts occurrences, and lists the promises that were broken.
#[derive(Default)]
pub struct Tally {
    counts: BTreeMap<Occurrence, usize>,
    /// The cases in which each promise was broken.
    violations: BTreeMap<&'static str, Vec<String>>,
}

impl Tally {
    pub fn count(&mut self, occurrence: Occurrence) {
        *self.counts.entry(occurrence).or_default() += 1;
    }

    pub fn count_of(&self, occurrence: Occurrence) -> usize {
        self.counts.get(&occurrence).copied().unwrap_or_default()
    }

    pub fn add_violation(&mut self, kind: &'static str, case: String) {
        self.violations.entry(kind).or_default().push(case);
    }

    pub fn add_all(&mut self, other: Self) {
        for (occurrence, count) in other.counts {
            *self.counts.entry(occurrence).or_default() += count;
        }
        for (kind, cases) in other.violations {
            self.violations.entry(kind).or_default().extend(cases);
        }
    }

    /// Panics with the first few cases of each kind of violation, if there are any.
    pub fn assert_no_violation(&self) {
        let mut lines = Vec::new();
        for (kind, cases) in &self.violations {
            lines.push(format!("{kind}: {} cases", cases.len()));
            lines.extend(cases.iter().take(8).map(|case| format!("  {case}")));
        }
        assert!(lines.is_empty(), "\n{}", lines.join("\n"));
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (occurrence, count) in &self.counts {
            writeln!(f, "{count:>8} {occurrence:?}")?;
        }
        Ok(())
    }
}
