//! Building a team checks that each delegate is an agent with a model.

use handover::{Agent, Script, Team, TeamBuilder};

use crate::support::assert_contains;

/// Returns a builder with the agents `a` and `b`, in which `a` delegates to `delegate`.
fn team_that_delegates_to(delegate: &str) -> TeamBuilder {
    Team::builder(Script::new())
        .root(Agent::new("a").delegate(delegate))
        .agent(Agent::new("b"))
}

#[test]
fn a_delegate_must_be_an_agent_of_the_team() {
    let error = team_that_delegates_to("c").build().unwrap_err();

    assert_contains(error.message(), "cannot delegate to `c`");
}

#[test]
fn a_delegate_must_not_be_a_person() {
    let builder = team_that_delegates_to("c").agent(Agent::human("c"));

    let error = builder.build().unwrap_err();

    assert_contains(error.message(), "is a person");
}

#[test]
fn a_delegate_with_no_handoffs_is_not_reported_as_a_dead_end() {
    let team = team_that_delegates_to("b").build().unwrap();

    assert_eq!(team.warnings(), []);
}
