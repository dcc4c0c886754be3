//! The kinds of fault that handoffs are known for, each with the result that the engine must give.
//!
//! Most tests here use the team of [`Scenario`](crate::support::Scenario). Its root, `triage`, can
//! transfer to `billing` and to `technical`. Billing has the tools `lookup_invoice` and `refund`,
//! and a refund needs approval.

mod approvals;
mod context;
mod crashes;
mod guardrails_across_a_handoff;
mod loops_and_budgets;
mod mixed_calls;
mod names_and_arguments;
mod people;
mod receiver;
mod redeploys;
mod routing;
mod who_did_what;
