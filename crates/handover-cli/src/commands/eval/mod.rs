//! `handover eval`: measures how well a team routes.

mod print;
mod report;

use handover::{Error, Evaluation, Examples};

use self::report::Report;
use crate::args::EvalArgs;
use crate::exit::Exit;
use crate::options::Options;
use crate::{input, output};

/// Routes each case, and prints the figures. The command fails if the accuracy is too low.
pub async fn eval(args: &EvalArgs, options: &Options) -> Result<Exit, Error> {
    let team = options.load_team(&args.team)?.team;
    let cases = Examples::from_file(&args.cases)?;
    let context = input::context(&args.context)?;

    // A router that learns or audits is measured as a server on this store would have it.
    if !team.routers().is_empty() {
        team.learn(&options.store.open().await?).await?;
    }

    let mut evaluation = Evaluation::of(&team)
        .concurrency(args.concurrency)
        .context(context);
    if args.router_only {
        evaluation = evaluation.router_only();
    }
    let result = evaluation.run(&cases).await;
    team.shutdown().await;
    let rows = result?;

    let report = Report::new(&rows);
    if options.json {
        output::json(&report);
    } else {
        print::report(&report);
    }

    if let Some(minimum) = args.min_accuracy
        && let Some(accuracy) = report.accuracy
        && accuracy < minimum
    {
        output::note(&format!(
            "error: the accuracy of {accuracy:.4} is below --min-accuracy {minimum}"
        ));
        return Ok(Exit::Failure);
    }
    Ok(Exit::Success)
}
