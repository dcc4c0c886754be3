//! Guardrails that run a program.

use handover::{Guardrail, Program};

use super::{block_reason, failure_of};
use crate::support::assert_contains;

fn shell(script: &str) -> Guardrail {
    Guardrail::command("shell", Program::new(["sh", "-c", script]))
}

#[tokio::test]
async fn a_program_gets_the_text_and_the_stage_and_allows_by_silence() {
    let guardrail = shell(r#"test "$(cat) $HANDOVER_STAGE" = "Hi. input""#);

    assert_eq!(block_reason(guardrail, "Hi.").await, None);
}

#[tokio::test]
async fn a_program_blocks_by_its_status_and_its_output_is_not_kept() {
    let guardrail = shell("cat; exit 3");

    let reason = block_reason(guardrail, "Hi.").await.unwrap();

    assert_eq!(reason, "its command ended with exit status: 3");
}

#[tokio::test]
async fn a_program_blocks_by_printing_a_verdict() {
    let guardrail = shell(r#"echo '{"verdict": "block", "reason": "no"}'"#);

    let reason = block_reason(guardrail, "Hi.").await.unwrap();

    assert_eq!(reason, "no");
}

#[tokio::test]
async fn a_program_that_prints_anything_else_fails_the_run() {
    let guardrail = shell("echo fine");

    let reason = failure_of(guardrail, "Hi.").await;

    assert_contains(&reason, "no verdict");
}

#[tokio::test]
async fn a_program_that_cannot_be_started_fails_the_run() {
    let guardrail = Guardrail::command("absent", Program::new(["./absent"]));

    let reason = failure_of(guardrail, "Hi.").await;

    assert_contains(&reason, "could not be started");
}

#[tokio::test]
async fn a_program_that_is_killed_or_not_found_by_its_shell_fails_the_run() {
    for script in ["kill -9 $$", "exit 137", "no-such-checker"] {
        let reason = failure_of(shell(script), "Hi.").await;

        assert_contains(&reason, "its command ended with");
    }
}
