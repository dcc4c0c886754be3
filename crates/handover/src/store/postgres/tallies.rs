//! Storing and reading the tallies that reports are made of.

use handover_core::{Error, ReportBuilder, Tally};

use super::database::Database;
use super::param::{Param, Params};
use crate::store::sql::{TALLIES_PER_PAGE, row_limit};

/// Some tallies as a statement takes them, with an array for each column.
pub(super) struct TallyColumns<'a> {
    numbers: Vec<i64>,
    times: Vec<i64>,
    bodies: Vec<&'a [u8]>,
}

impl<'a> TallyColumns<'a> {
    pub(super) fn of(tallies: &'a [Tally]) -> Self {
        Self {
            numbers: tallies.iter().map(|tally| tally.number as i64).collect(),
            times: tallies.iter().map(|tally| tally.at.cast_signed()).collect(),
            bodies: tallies.iter().map(|tally| tally.body.as_slice()).collect(),
        }
    }

    pub(super) fn params(&self) -> [&dyn Param; 3] {
        [&self.numbers, &self.times, &self.bodies]
    }
}

/// Returns the statement that gives `thread` the tallies whose columns are the parameter with the
/// number `first` and the two after it.
pub(super) fn put_statement(first: usize) -> String {
    let (numbers, times, bodies) = (first, first + 1, first + 2);
    format!(
        "INSERT INTO handover_tallies (thread, number, at, body)
         SELECT key, number, at, body FROM thread,
             unnest(${numbers}::bigint[], ${times}::bigint[], ${bodies}::bytea[])
             AS new (number, at, body)
         ON CONFLICT (thread, number) DO UPDATE SET at = excluded.at, body = excluded.body"
    )
}

/// Returns the statement that reads up to `$4` of the tallies from the time `$3` on that follow the
/// thread `$1` and the number `$2`. If it is `for_one_team`, that team is `$5`.
fn page_statement(for_one_team: bool) -> String {
    let is_of_team = if for_one_team {
        "(SELECT team IS NULL OR team = $5 FROM handover_threads WHERE key = thread)"
    } else {
        "$5::text IS NULL"
    };
    format!(
        "SELECT thread, number, body FROM handover_tallies
         WHERE (thread, number) > ($1, $2) AND at >= $3 AND {is_of_team}
         ORDER BY thread, number LIMIT $4"
    )
}

/// Does what [`Backend::add_tallies`](crate::store::Backend::add_tallies) describes.
pub(super) async fn add_to(
    report: &mut ReportBuilder,
    db: &Database,
    team: Option<&str>,
) -> Result<(), Error> {
    let sql = page_statement(team.is_some());
    let since = report.since().cast_signed();
    let limit = row_limit(TALLIES_PER_PAGE);

    let (mut thread, mut number) = (i64::MIN, i64::MIN);
    loop {
        let params: Params<'_> = &[&thread, &number, &since, &limit, &team];
        let page = db.query(&sql, params).await?;
        for row in &page {
            report.add(row.get("body"));
        }

        let Some(last) = page.get(TALLIES_PER_PAGE - 1) else {
            return Ok(());
        };
        thread = last.get("thread");
        number = last.get("number");
    }
}
