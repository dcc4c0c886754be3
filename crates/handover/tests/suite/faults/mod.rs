//! The kinds of fault that handoffs are known for, each with its right result.

mod approval_and_crash;
mod context;
mod guardrails_across_a_handoff;
mod loops_and_budgets;
mod mixed_calls;
mod names_and_arguments;
mod people;
mod receiver;
mod routing;
mod who_did_what;
