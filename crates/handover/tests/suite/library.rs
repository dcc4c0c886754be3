//! Tools, context, typed output, orchestration by hand, and middleware.

use std::sync::Arc;
use std::time::Duration;

use handover::*;
use parking_lot::Mutex;
use serde_json::json;

use crate::support::*;

#[derive(serde::Serialize, serde::Deserialize)]
struct Customer {
    name: String,
    pro: bool,
}

/// The balance of one account.
#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Account {
    number: u32,
}

async fn balance(
    account: Account,
    call: Call<Customer>,
) -> Result<serde_json::Value, std::io::Error> {
    Ok(json!({"account": account.number, "owner": call.context.name}))
}

#[test]
fn a_team_is_shared_between_tasks_and_can_be_listed() {
    fn shareable<T: Send + Sync + Clone + 'static>(_: &T) {}
    let it = Scenario::new();
    shareable(&it.team);
    shareable(&it.store);
    assert_eq!(
        it.team.tool_names("triage"),
        ["transfer_to_billing", "transfer_to_technical"]
    );
    assert_eq!(it.team.handoff_targets("triage"), ["billing", "technical"]);
}

#[tokio::test]
async fn a_transfer_is_described_by_its_edge_its_target_or_the_targets_first_sentence() {
    let it = Scenario::new()
        .add_agent(Agent::new("sales"))
        .agent("triage", |it| {
            it.handoff(Handoff::to("sales").tool_name("sell").description("Money"))
        });
    let it = it
        .team(|team| team.transfer_prefix("go_"))
        .replies("triage", [say("Hi.")]);
    it.send("Hi.").await;
    let tools: Vec<_> = it
        .last_request("triage")
        .tools
        .iter()
        .map(|it| format!("{}: {}", it.name, it.description))
        .collect();
    assert_eq!(
        tools,
        [
            "go_billing: Handle billing.",
            "go_technical: Bugs",
            "sell: Money"
        ]
    );
}

#[tokio::test]
async fn the_context_reaches_tools_conditions_and_instructions_and_carries_over() {
    let it = Scenario::new().edge(Handoff::to("billing").when(|customer: Customer| customer.pro));
    let it = it.agent("triage", |it| {
        it.tool(balance)
            .instructions_from(|customer: Customer| format!("Help {}.", customer.name))
    });
    let it = it.agent("technical", |it| {
        it.instructions_from(|_: Customer| unreachable!("it is never reached"))
    });
    let it = it.replies(
        "triage",
        [
            transfer("billing"),
            say("No."),
            Reply::call("balance", r#"{"number": 7}"#),
            say("Done."),
        ],
    );

    assert_eq!(
        it.thread().send("Hi.").await.unwrap_err().code(),
        Code::InvalidContext
    );
    let outcome = it
        .thread()
        .send("Hi.")
        .context(&Customer {
            name: "acme".into(),
            pro: false,
        })
        .await
        .unwrap();
    assert_eq!(results(&outcome, 0), ["unknown_tool"]);
    let it = it.restart();
    assert_eq!(
        results(&it.send("More.").await, 0),
        [r#"{"account":7,"owner":"acme"}"#]
    );
    let request = it.last_request("triage");
    assert_eq!(
        (request.instructions.as_str(), request.tool_names()),
        ("Help acme.", vec!["balance", "transfer_to_technical"])
    );
    assert_eq!(request.tools[0].description, "The balance of one account.");
}

fn with_bad_tools() -> Scenario {
    Scenario::new().agent("triage", |it| {
        it.tool(Tool::new("fails", async || Err::<(), _>("no such invoice")))
            .tool(Tool::new("panics", async || assert_eq!("a bug".len(), 0)))
            .tool(Tool::new("hangs", std::future::pending::<()>).idempotent())
            .tool(Tool::new("floods", async || "x".repeat(2 << 20)).idempotent())
    })
}

#[tokio::test(start_paused = true)]
async fn errors_panics_timeouts_and_floods_are_results() {
    let it = with_bad_tools().replies(
        "triage",
        [
            call("fails")
                .and_call("panics", "")
                .and_call("hangs", "")
                .and_call("floods", ""),
            say("Sorry."),
        ],
    );
    let outcome = it.send("Hi.").await;
    for (result, words) in outcome.steps[0].tool_results.iter().zip([
        "no such invoice",
        "panicked",
        "timed out after 30s",
        "1 MiB",
    ]) {
        assert!(
            result.error && result.output.as_str().contains(words),
            "{result:?}"
        );
    }
}

#[tokio::test]
async fn a_tools_error_can_fail_the_run_and_resuming_lets_the_model_read_it() {
    let it = with_bad_tools().team(|team| team.on_tool_error(OnToolError::Fail));
    let it = it.replies(
        "triage",
        [
            call("fails").and_call("transfer_to_billing", ""),
            say("Sorry."),
        ],
    );
    let error = it.thread().send("Hi.").await.unwrap_err();
    assert_eq!(
        (error.code(), error.outcome().unwrap().agent.as_str()),
        (Code::Tool, "triage")
    );
    assert_eq!(it.thread().resume().await.unwrap().text(), "Sorry.");
}

#[tokio::test(start_paused = true)]
async fn the_calls_of_a_reply_run_at_once() {
    let it = Scenario::new().agent("triage", |it| {
        it.tool(Tool::new("slow", || {
            tokio::time::sleep(Duration::from_secs(1))
        }))
    });
    let it = it.replies(
        "triage",
        [
            call("slow").and_call("slow", "").and_call("slow", ""),
            say("Done."),
        ],
    );
    let start = tokio::time::Instant::now();
    it.send("Hi.").await;
    assert_eq!(start.elapsed().as_secs(), 1);
}

#[tokio::test]
async fn the_roots_output_type_governs_and_is_repaired_once_unstreamed() {
    let it = Scenario::new()
        .agent("triage", Agent::output::<Account>)
        .agent("billing", Agent::output::<bool>);
    let it = it.billing([
        say("Seven."),
        say("```json\n{\"number\": 7}\n```"),
        say("true"),
        say("{}"),
    ]);
    assert_eq!(
        it.send(QUESTION).await.parse::<Account>().unwrap(),
        Account { number: 7 }
    );
    assert!(
        it.last_request("billing")
            .instructions
            .contains(r#""number""#)
            && it.streamed().is_empty()
    );

    assert_eq!(
        it.thread().send("Again.").await.unwrap_err().code(),
        Code::InvalidOutput
    );
    assert!(!it.sent_to("billing").concat().contains("Seven."));
}

#[tokio::test]
async fn a_run_with_no_text_asks_once_more_and_then_fails() {
    let it = Scenario::new().replies(
        "triage",
        [say("Over to billing.").and_call("transfer_to_billing", "")],
    );
    let it = it.replies("billing", [say(""), say("Here."), say(" "), say("")]);
    assert_eq!(it.send(QUESTION).await.text(), "Here.");
    assert_eq!(
        it.thread().send("Again.").await.unwrap_err().code(),
        Code::EmptyReply
    );
}

#[tokio::test]
async fn a_reply_that_was_cut_off_is_listed_but_never_run_or_sent_again() {
    let cut = Reply {
        finish: Finish::Length,
        ..say("I will").and_call("lookup_invoice", "")
    };
    let it = Scenario::new().billing([cut, say("Whole.")]);
    let error = it.thread().send(QUESTION).await.unwrap_err();
    assert_eq!(
        (error.code(), error.outcome().unwrap().steps[1].finish),
        (Code::Length, Finish::Length)
    );
    assert_eq!(it.thread().resume().await.unwrap().text(), "Whole.");
    assert_eq!((it.sent_to("billing").len(), it.ran().len()), (2, 0));
}

#[tokio::test]
async fn a_caller_can_run_agents_alone_force_a_tool_and_pass_messages_on() {
    let it = Scenario::new().agent("billing", |it| it.handoff("technical").output::<u32>());
    let it = it
        .replies("billing", [say("0"), call("lookup_invoice"), say("49")])
        .replies("technical", [say("Fine.")]);
    let choice = ToolChoice::Tool("lookup_invoice".into());
    let first = it
        .team
        .run(QUESTION)
        .alone("billing")
        .tool_choice(choice.clone())
        .await
        .unwrap();
    assert_eq!(
        (first.parse::<u32>().unwrap(), &first.path[..]),
        (49, &["billing".into()][..])
    );
    let choices: Vec<_> = it
        .script
        .requests()
        .into_iter()
        .map(|request| request.tool_choice)
        .collect();
    assert_eq!(choices, [choice.clone(), choice.clone(), ToolChoice::Auto]);
    assert_eq!(
        it.last_request("billing").tool_names(),
        ["lookup_invoice", "refund"]
    );

    it.team
        .run("Check that.")
        .alone("technical")
        .history(first.messages())
        .await
        .unwrap();
    assert_eq!(
        it.sent_to("technical")[2..],
        [
            "call: lookup_invoice",
            "result: 49 USD",
            "said: 49",
            "user: Check that."
        ]
    );
    assert_eq!(
        it.team
            .run("Hi.")
            .tool_choice(choice)
            .await
            .unwrap_err()
            .code(),
        Code::InvalidInput
    );
}

struct Recorder(&'static str, Arc<Mutex<Vec<String>>>);

#[async_trait]
impl Middleware for Recorder {
    async fn model_call(
        &self,
        request: Request<'_>,
        next: NextModel<'_>,
    ) -> Result<Reply, ModelError> {
        self.1.lock().push(format!("{} model", self.0));
        next.run(request).await
    }

    async fn tool_call(&self, call: Call, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        self.1.lock().push(format!("{} {}", self.0, call.tool));
        if call.tool == "transfer_to_technical" {
            Err(ToolError::Failed("closed".into()))
        } else {
            next.run(call).await
        }
    }

    async fn run(&self, _: &RunInfo, next: NextRun<'_>) -> Result<Outcome, Error> {
        self.1.lock().push(format!("{} run", self.0));
        next.run().await
    }
}

#[tokio::test]
async fn middleware_belongs_to_one_agent_sees_transfers_and_the_roots_wraps_the_run() {
    let seen = Arc::<Mutex<Vec<String>>>::default();
    let it = Scenario::new().agent("triage", |it| it.middleware(Recorder("root", seen.clone())));
    let it = it.agent("billing", |it| {
        it.middleware(Recorder("outer", seen.clone()))
            .middleware(Recorder("inner", seen.clone()))
    });
    let it = it
        .replies("triage", [transfer("technical")])
        .billing([say("One."), say("Two.")]);
    assert_eq!(it.send(QUESTION).await.path, ["triage", "billing"]);
    it.send("More.").await;
    let first = [
        "root run",
        "root model",
        "root transfer_to_technical",
        "root model",
        "root transfer_to_billing",
        "outer model",
        "inner model",
    ];
    assert_eq!(
        *seen.lock(),
        [&first[..], &["root run", "outer model", "inner model"]].concat()
    );
}

#[tokio::test]
async fn a_context_window_keeps_to_its_budget_in_few_large_steps() {
    let it = Scenario::new()
        .agent("triage", |it| it.middleware(ContextWindow::new(2000)))
        .replies("triage", vec![say("Yes."); 100]);
    for number in 0..100 {
        it.send(&format!("{number} {}", "word ".repeat(50))).await;
    }
    let requests = it.script.requests();
    for request in &requests {
        assert!(
            request
                .messages
                .iter()
                .map(|message| message.estimated_tokens())
                .sum::<usize>()
                <= 2000
        );
        assert!(matches!(*request.messages[0], Message::User(_)));
    }
    let steps = requests
        .windows(2)
        .filter(|pair| !pair[1].messages.starts_with(&pair[0].messages))
        .count();
    assert!((5..=10).contains(&steps), "{steps}");
}
