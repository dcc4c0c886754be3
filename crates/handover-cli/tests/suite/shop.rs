//! The team in `examples/shop`, played through the command and over HTTP.

use serde_json::{Value, json};

use crate::support::http::client;
use crate::support::process::{Finish, Finished};
use crate::support::sandbox::Sandbox;
use crate::support::server::{APP_TOKEN, OPERATOR_TOKEN, Server, serve_command};
use crate::support::{assert_contains, assert_lacks, crate_path, exit};

const SIGN_IN: &str = "I am customer 1001, and my code is 4711.";
const SMALL_REFUND: &str = "Please refund the kettle.";
const LARGE_REFUND: &str = "Please refund the bicycle.";

/// What a customer says, and what they are told, up to a refund that waits for an operator.
const CONVERSATION: [(&str, &str); 8] = [
    ("Where is my order?", "Please sign in first."),
    ("I am customer 1001, and my code is 1234.", "do not match"),
    (SIGN_IN, "You have ordered a kettle and a bicycle."),
    ("Where is the kettle?", "Your kettle is delivered."),
    (SMALL_REFUND, "Shall I refund $19 for order A1?"),
    ("Yes", "Done: $19 is on its way back to you."),
    (LARGE_REFUND, "Shall I refund $240 for order A2?"),
    ("Yes", "A colleague has to approve this amount."),
];

/// Sends a message to the thread `t`, with the output that a person gets.
fn say(sandbox: &Sandbox, text: &str) -> Finished {
    sandbox.handover(&format!("run team.toml '{text}' --thread t"))
}

/// Creates a shop whose customer has said these messages after signing in.
fn after_saying(messages: &[&str]) -> Sandbox {
    let sandbox = Sandbox::shop();
    say(&sandbox, SIGN_IN).assert_success();
    for message in messages {
        say(&sandbox, message);
    }
    sandbox
}

#[test]
fn the_shop_is_valid_and_has_no_warnings() {
    let checked = Sandbox::shop().handover("check team.toml").assert_success();

    assert_lacks(&checked.stderr, "warning");
}

/// Runs the example's conversation tests on the sandbox's team.
fn run_suite(sandbox: &Sandbox) -> Finished {
    let mut command = sandbox.command("test team.toml");
    command
        .arg(crate_path("../../examples/shop/tests"))
        .finish()
}

#[test]
fn the_shop_passes_its_suite() {
    run_suite(&Sandbox::shop())
        .assert_success()
        .assert_stdout_has("5 passed");
}

#[test]
fn the_suite_fails_without_any_one_handoff_condition_confirmation_or_guardrail() {
    for part in [
        r#"{ to = "orders", when = "customer is defined" },"#,
        r#", when = "customer is defined""#,
        r#""desk","#,
        r#"handoffs = ["desk"]"#,
        r#"confirm = "Shall I refund ${{ arguments.dollars }} for order {{ arguments.order }}?""#,
        r#"tool_guardrails = [{ guardrail = "refund_limit", tools = ["refund"] }]"#,
        r#"sets = ["customer"]"#,
    ] {
        let sandbox = Sandbox::shop();
        sandbox.replace("team.toml", part, "");

        run_suite(&sandbox)
            .assert_exit(exit::FAILURE)
            .assert_stdout_has("expected:");
    }
}

#[test]
fn through_the_command_a_customer_signs_in_gets_two_refunds_and_reaches_a_person() {
    let sandbox = Sandbox::shop();
    for (message, answer) in CONVERSATION {
        say(&sandbox, message).assert_stdout_has(answer);
    }

    sandbox
        .handover(r#"approve team.toml --thread t --arguments '{"order": "A2", "dollars": 200}'"#)
        .assert_success()
        .assert_stdout_has("$200 is on its way back");

    say(&sandbox, "A person, please.")
        .assert_exit(exit::WAITING)
        .assert_stdout_has("A colleague will answer you here.");
    assert_eq!(say(&sandbox, "Hello?").stdout, "");
    sandbox
        .on_thread("reply 'How can I help?'")
        .assert_success();
}

/// Posts to a route of the thread `t`, and returns the body of the response.
async fn post(server: &Server, token: &str, route: &str, body: Value) -> Value {
    let request = client().post(format!("{}/threads/t/{route}", server.url));
    let response = request.bearer_auth(token).json(&body).send().await.unwrap();
    response.json().await.unwrap()
}

#[tokio::test]
async fn over_http_a_customer_signs_in_gets_two_refunds_and_reaches_a_person() {
    let sandbox = Sandbox::shop();
    let server = Server::start(&mut serve_command(&sandbox));
    let send = |text: &str| post(&server, APP_TOKEN, "messages", json!({"text": text}));
    let mut outcome = Value::Null;
    for (message, answer) in CONVERSATION {
        outcome = send(message).await;
        let told = outcome["phrase"].as_str().or(outcome["output"].as_str());
        assert_contains(told.unwrap(), answer);
    }

    let approval = json!({"approve": true, "calls": [outcome["pending"][0]["id"]]});
    let refused = post(&server, APP_TOKEN, "decisions", approval.clone()).await;
    let approved = post(&server, OPERATOR_TOKEN, "decisions", approval).await;
    assert_eq!(refused["error"]["code"], "forbidden");
    assert_eq!(approved["output"], "Done: $240 is on its way back to you.");

    assert_eq!(send("A person, please.").await["status"], "with_human");
}

#[test]
fn a_customer_cannot_reach_the_orders_of_another() {
    let sandbox = after_saying(&[]);
    sandbox.replace("script.toml", r#"{ order = "A1" }"#, r#"{ order = "B1" }"#);

    say(&sandbox, "Where is the kettle?").assert_stdout_has("I cannot find that order.");
}

#[test]
fn chat_takes_the_answer_to_a_question_as_a_message_also_in_a_later_session() {
    let sandbox = after_saying(&[SMALL_REFUND]);

    let mut chat = sandbox.command("chat team.toml --thread t");
    let chat = chat.finish_with_input("yes\n");

    chat.assert_stderr_has("Shall I refund $19")
        .assert_stdout_has("Done: $19");
}

#[test]
fn approve_answers_for_the_user_only_if_it_names_the_call() {
    let sandbox = after_saying(&[SMALL_REFUND]);
    let call = sandbox.handover("threads show t --json").json()["pending"][0]["id"].clone();

    assert_eq!(sandbox.on_thread("approve").error_code(), "not_pending");

    let approved = sandbox.on_thread(&format!("approve --call {call}"));
    assert_contains(&approved.stdout, "Done: $19");
}

#[test]
fn arguments_that_are_not_json_or_do_not_fit_the_tool_leave_the_call_waiting() {
    let sandbox = after_saying(&[LARGE_REFUND, "yes"]);

    for arguments in ["200", "{dollars: 200}", r#"{"dollars": 200}"#] {
        let refused = sandbox.on_thread(&format!("approve --arguments '{arguments}'"));
        assert_eq!(refused.error_code(), "invalid_input", "{arguments}");
    }

    assert_contains(&sandbox.on_thread("approve").stdout, "Done: $240");
}

#[test]
fn a_message_joins_a_run_that_waits_unless_its_sender_chooses_otherwise() {
    let sandbox = after_saying(&[LARGE_REFUND, "yes"]);

    let rejected = sandbox.handover("run team.toml Hurry --thread t --when-busy reject --json");
    assert_eq!(rejected.error_code(), "busy");
    sandbox
        .handover("run team.toml Thanks --thread t --when-busy join")
        .assert_exit(exit::WAITING);

    sandbox
        .handover("approve team.toml --thread t")
        .assert_stderr_has("Thanks");
    sandbox
        .handover("threads show t")
        .assert_stdout_has("orders> Shall I refund $240")
        .assert_stdout_has("user (joined)> Thanks")
        .assert_stdout_has(r#""customer":"1001""#);
}
