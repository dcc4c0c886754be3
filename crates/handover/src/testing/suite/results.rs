//! How tests did, for programs and for people.

use std::fmt::{self, Display};

use handover_core::{Usage, add_costs};
use serde::Serialize;

use super::attempt::Attempt;
use crate::plumbing::terminal::printable;
use crate::run::trace::{count, describe_spending};
use crate::testing::file::Test;
use crate::testing::wording::hang;

/// `Results` say how some tests did. They are displayed as `handover test` prints them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[must_use = "a test that fails is no error, so look at `passed`"]
pub struct Results {
    /// Whether every test has passed.
    pub passed: bool,
    /// The share of all runs that passed.
    pub pass_rate: f64,
    /// Whether the runner was cancelled before all runs had ended.
    pub interrupted: bool,
    /// The result of each test, in the order in which they were given.
    pub tests: Vec<TestResult>,
}

/// A `TestResult` says how one test did. It is displayed with all that is known of its failures.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct TestResult {
    /// The test's [name](Test::name).
    pub name: String,
    /// Whether all of the test's runs have ended, and enough of them have passed.
    pub passed: bool,
    /// The number of runs that have ended.
    pub runs: usize,
    /// The number of those that passed.
    pub passes: usize,
    /// The share of those that passed.
    pub pass_rate: f64,
    /// The ways in which runs failed, the commonest first.
    pub failures: Vec<Failure>,
    /// The time of all the runs together.
    pub seconds: f64,
    /// The tokens of all the runs, including those of judges.
    pub usage: Usage,
    /// The cost of those tokens, as far as their models have a price.
    pub cost: Option<f64>,
    #[serde(skip)]
    is_unfinished: bool,
}

/// A `Failure` is a turn whose checks did not hold. A run ends at its first such turn.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// The number of the turn, from 1.
    pub turn: usize,
    /// The line of the test on which the turn begins.
    pub line: usize,
    /// The number of runs in which these checks of this turn failed. The first of them is described.
    pub runs: usize,
    /// The checks that did not hold.
    pub mismatches: Vec<Mismatch>,
    /// What was said and done up to the end of the turn, a line at a time.
    pub conversation: Vec<String>,
}

/// A `Mismatch` is one check that did not hold.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Mismatch {
    /// The check's key, such as `path`. It is `tools` for a call that has no stand-in, and `turn`
    /// for a turn that the thread refused.
    pub check: &'static str,
    /// What the test asks for.
    pub expected: String,
    /// What came.
    pub got: String,
}

impl Results {
    pub(super) fn of(tests: &[Test]) -> Self {
        let tests = tests.iter().map(|test| TestResult {
            name: test.name().into(),
            ..TestResult::default()
        });
        Self {
            passed: false,
            pass_rate: 0.0,
            interrupted: false,
            tests: tests.collect(),
        }
    }

    /// Works out the verdicts, once no more runs will end.
    pub(super) fn conclude(&mut self, repeat: usize, min_pass_rate: f64) {
        for test in &mut self.tests {
            test.pass_rate = share(test.passes, test.runs);
            test.is_unfinished = test.runs < repeat;
            test.passed = !test.is_unfinished && test.pass_rate >= min_pass_rate;
            let failures = &mut test.failures;
            failures.sort_by_key(|failure| (std::cmp::Reverse(failure.runs), failure.turn));
        }
        self.passed = self.tests.iter().all(|test| test.passed);
        self.interrupted = self.tests.iter().any(|test| test.is_unfinished);
        self.pass_rate = share(self.total(|test| test.passes), self.total(|test| test.runs));
    }

    pub(super) fn total(&self, of: impl Fn(&TestResult) -> usize) -> usize {
        self.tests.iter().map(of).sum()
    }

    fn summary(&self) -> String {
        let passed = self.total(|test| test.passed.into());
        let failed = self.total(|test| test.has_failed().into());
        let tests = count(self.tests.len(), "test");
        let mut parts = vec![format!("{tests}: {passed} passed, {failed} failed")];
        if self.interrupted {
            let rest = self.tests.len() - passed - failed;
            parts.push(format!("interrupted, with {rest} unfinished"));
        }

        let runs = self.total(|test| test.runs);
        if runs > self.tests.len() {
            parts.push(describe_rate(self.total(|test| test.passes), runs));
        }
        let usage: Usage = self.tests.iter().map(|test| test.usage).sum();
        if usage != Usage::default() {
            let costs = self.tests.iter().map(|test| test.cost);
            parts.push(describe_spending(usage, costs.fold(None, add_costs)));
        }
        parts.join(" · ")
    }
}

impl TestResult {
    pub(super) fn add(&mut self, attempt: Attempt) {
        self.runs += 1;
        self.seconds += attempt.time.as_secs_f64();
        self.usage = self.usage + attempt.usage;
        self.cost = add_costs(self.cost, attempt.cost);

        let Some(failure) = attempt.failure else {
            self.passes += 1;
            return;
        };
        let mut known = self.failures.iter_mut();
        match known.find(|known| known.is_like(&failure)) {
            Some(known) => known.runs += 1,
            None => self.failures.push(failure),
        }
    }

    /// A test that was interrupted before any run of it failed has neither passed nor failed.
    pub(super) fn has_failed(&self) -> bool {
        let is_open = self.is_unfinished && self.failures.is_empty();
        !self.passed && !is_open
    }

    fn headline(&self) -> String {
        let verdict = if self.passed {
            "ok  "
        } else if self.has_failed() {
            "FAIL"
        } else {
            "skip"
        };
        let name = self.name.replace('\n', " ");
        match self.runs {
            0 | 1 => format!("{verdict} {name}"),
            runs => format!("{verdict} {name}: {}", describe_rate(self.passes, runs)),
        }
    }

    fn describe(&self, failure: &Failure) -> String {
        let mut lines = Vec::new();
        for line in &failure.conversation {
            lines.push(format!("    {}", hang(line, 8)));
        }
        lines.push(String::new());

        let place = format!("{}:{}: turn {}", self.name, failure.line, failure.turn);
        lines.push(match self.runs {
            0 | 1 => format!("  {place}"),
            runs => format!("  {place}, in {} of {runs} runs", failure.runs),
        });
        for mismatch in &failure.mismatches {
            lines.push(format!("    {}", mismatch.check));
            lines.push(format!("      expected: {}", hang(&mismatch.expected, 16)));
            lines.push(format!("      got:      {}", hang(&mismatch.got, 16)));
        }
        lines.join("\n")
    }
}

impl Failure {
    fn is_like(&self, other: &Self) -> bool {
        let mut pairs = self.mismatches.iter().zip(&other.mismatches);
        self.turn == other.turn
            && self.mismatches.len() == other.mismatches.len()
            && pairs.all(|(own, other)| own.check == other.check && own.expected == other.expected)
    }
}

impl Mismatch {
    pub(super) fn new(check: &'static str, expected: impl Display, got: impl Display) -> Self {
        Self {
            check,
            expected: expected.to_string(),
            got: got.to_string(),
        }
    }
}

impl Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The failures come last, where a terminal still shows them.
        for test in self.tests.iter().filter(|test| !test.has_failed()) {
            writeln!(f, "{}", printable(&test.headline()))?;
        }
        let mut needs_gap = self.tests.iter().any(|test| !test.has_failed());
        for test in self.tests.iter().filter(|test| test.has_failed()) {
            let gap = if needs_gap { "\n" } else { "" };
            writeln!(f, "{gap}{test}")?;
            needs_gap = true;
        }
        write!(f, "\n{}", self.summary())
    }
}

impl Display for TestResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.headline()))?;
        for failure in &self.failures {
            write!(f, "\n\n{}", printable(&self.describe(failure)))?;
        }
        Ok(())
    }
}

fn share(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

fn describe_rate(passes: usize, runs: usize) -> String {
    // Rounding down keeps a rate that is short of all from reading as 100%.
    let percent = passes * 100 / runs;
    format!("{passes} of {runs} runs passed ({percent}%)")
}
