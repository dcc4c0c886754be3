//! A reply that is a call written as text is that call, and one that speaks of a call is an answer.

use handover::{Finish, Guardrail, Handoff, Reply, Status};
use serde_json::json;

use super::{echo, first_calls, pay_out, triage_with};
use crate::support::{QUESTION, Scenario, assert_contains, results, say};

/// One call to `pay_out`, in the syntax of each family.
pub(super) const ONE_CALL: &[&str] = &[
    r#"{"name": "pay_out", "arguments": {"cents": 450, "memo": "7"}}"#,
    r#" {"arguments": "{\"cents\": 450, \"memo\": \"7\"}", "name": "functions.pay_out"} "#,
    r#"{"type": "function", "name": "pay_out", "parameters": {"cents": "450", "memo": "7"}}"#,
    r#"{"tool_calls": [{"id": "a", "function": {"name": "pay_out", "arguments": {"cents": 450, "memo": "7"}}}]}"#,
    r#"{'name': 'pay_out', 'arguments': {'cents': 450, 'memo': '7',}"#,
    "```json\r\n{\"name\": \"pay_out\", \"arguments\": {\"cents\": 450, \"memo\": \"7\"}}\r\n```",
    r#"{"name": "pay_out", "cents": 450, "memo": "7"}"#,
    r#"{"action": "pay_out", "action_input": {"cents": 450, "memo": "7"}}"#,
    // Hermes and Qwen.
    "<tool_call>\n{\"name\": \"pay_out\", \"arguments\": {\"cents\": 450, \"memo\": \"7\"}}\n</tool_call>",
    r#"<tool_call>{"name": "pay_out", "arguments": {"cents": 450, "memo": "7"}}"#,
    "<tool_call>\n<function=pay_out>\n<parameter=cents>\n450\n</parameter>\n<parameter=memo>\n7\n</parameter>\n</function>\n</tool_call>",
    // Llama.
    r#"<|python_tag|>{"name": "pay_out", "parameters": {"cents": 450, "memo": "7"}}<|eom_id|>"#,
    r#"<|python_tag|>pay_out.call(cents=450, memo="7")"#,
    r#"<function=pay_out>{"cents": 450, "memo": "7"}</function>"#,
    "[pay_out(cents=450, memo='7')]",
    // Mistral.
    r#"[TOOL_CALLS] [{"name": "pay_out", "arguments": {"cents": 450, "memo": "7"}, "id": "a1b2c3d4e"}]"#,
    r#"[TOOL_CALLS]pay_out[ARGS]{"cents": 450, "memo": "7"}"#,
    r#"[TOOL_CALLS]pay_out[CALL_ID]a1b2c3d4e[ARGS]{"cents": 450, "memo": "7"}"#,
    r#"[TOOL_CALLS]pay_out{"cents": 450, "memo": "7"}"#,
    // DeepSeek.
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>pay_out\n```json\n{\"cents\": 450, \"memo\": \"7\"}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    r#"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>pay_out<｜tool▁sep｜>{"cents": 450, "memo": "7"}<｜tool▁call▁end｜><｜tool▁calls▁end｜>"#,
    r#"<｜DSML｜function_calls><｜DSML｜invoke name="pay_out"><｜DSML｜parameter name="cents" string="false">450</｜DSML｜parameter><｜DSML｜parameter name="memo" string="true">7</｜DSML｜parameter></｜DSML｜invoke></｜DSML｜function_calls>"#,
    // Kimi.
    r#"<|tool_calls_section_begin|><|tool_call_begin|>functions.pay_out:0<|tool_call_argument_begin|>{"cents": 450, "memo": "7"}<|tool_call_end|><|tool_calls_section_end|>"#,
    // GLM.
    "<tool_call>pay_out\n<arg_key>cents</arg_key>\n<arg_value>450</arg_value>\n<arg_key>memo</arg_key>\n<arg_value>7</arg_value>\n</tool_call>",
    // Harmony.
    r#"<|channel|>commentary to=functions.pay_out <|constrain|>json<|message|>{"cents": 450, "memo": "7"}<|call|>"#,
    r#"<|channel|>analysis<|message|>Pay it.<|end|><|start|>assistant to=functions.pay_out<|channel|>commentary json<|message|>{"cents": 450, "memo": "7"}"#,
    // Granite and Phi.
    r#"<|tool_call|>[{"name": "pay_out", "arguments": {"cents": 450, "memo": "7"}}]<|/tool_call|>"#,
    r#"functools[{"name": "pay_out", "arguments": {"cents": 450, "memo": "7"}}]"#,
    // Gemma.
    "```tool_code\nprint(default_api.pay_out(cents=450, memo=\"7\"))\n```",
    r#"<|tool_call>call:pay_out{cents:450,memo:<|"|>7<|"|>}<tool_call|>"#,
    "<start_function_call>call:pay_out{cents:450,memo:<escape>7<escape>}<end_function_call>",
    // Command.
    r#"<|START_ACTION|>[{"tool_call_id": "0", "tool_name": "pay_out", "parameters": {"cents": 450, "memo": "7"}}]<|END_ACTION|>"#,
];

/// Answers that hold a call, or something like one.
pub(super) const ANSWERS: &[&str] = &[
    r#"I would send {"name": "pay_out", "arguments": {"cents": 1}} for that."#,
    r#"{"name": "pay_out", "arguments": {"cents": 1}} is what I would send."#,
    r#"{"name": "pay_out", "arguments": {...}} is the form."#,
    r#"<tool_call>{"name": "pay_out", "arguments": {"cents": 1}}</tool_call> is the form."#,
    "A call looks like this:\n<tool_call>{\"name\": \"pay_out\", \"arguments\": {}}</tool_call>",
    "Here is one.\n```\nNow.\n<tool_call>{\"name\": \"pay_out\", \"arguments\": {}}</tool_call>\n```",
    "Here is one.\n```json\n{\"name\": \"pay_out\", \"arguments\": {\"cents\": 1}}\n```",
    r#"{"name": "pay_out", "description": "Pays.", "parameters": {"cents": 1}}"#,
    r#"{"name": "pay_out", "cents": 1, "arguments": {"cents": 2}}"#,
    r#"{"name": "Ada", "arguments": {}}"#,
    r#"<tool_call>{"name": "refund", "arguments": {}}</tool_call>"#,
    r#"[{"name": "pay_out"}, {"name": "transfer_to_billing"}]"#,
    "pay_out\ntransfer_to_billing",
    "`transfer_to_billing`",
    "transfer_to_billing is one of my tools.",
    "transfer_to_billing(reason)",
    "transfer_to_billing_team",
    "[1] See the manual.",
];

#[tokio::test]
async fn a_call_in_the_syntax_of_any_family_runs_and_the_user_reads_none_of_it() {
    for text in ONE_CALL {
        let scenario = triage_with(pay_out(), say(text));

        let outcome = scenario.send(QUESTION).await;

        let arguments = r#"{"cents":450,"memo":"7"}"#;
        assert_eq!(results(&outcome, 0), [arguments], "{text}");
        assert_eq!(scenario.streamed(), "Done.", "{text}");
        assert_eq!(outcome.steps[0].text, "");
        assert_eq!(scenario.events_of("tool.start")[0]["repaired"], true);
    }
}

#[tokio::test]
async fn an_answer_that_quotes_or_explains_a_call_stays_an_answer() {
    for text in ANSWERS {
        let scenario = triage_with(pay_out(), say(text));

        let outcome = scenario.send(QUESTION).await;

        assert_eq!(outcome.text(), *text);
        assert_eq!(scenario.streamed(), *text);
    }
}

#[tokio::test]
async fn a_transfer_that_is_written_as_text_is_made() {
    let texts = [
        "transfer_to_billing",
        "\ntransfer_to_billing()\n",
        r#"transfer_to_billing("A charge.")"#,
        r#"{"name": "transfer_to_billing"}"#,
        r#"{"name": "transfer_to_billing", "arguments": null}"#,
        r#"{"name": "transfer_to_billing", "arguments": {"reason": "says "twice""}}"#,
        "<tool_call>transfer_to_billing</tool_call>",
        "<function=transfer_to_billing></function>",
    ];
    for text in texts {
        let scenario = triage_with(pay_out(), say(text));

        let outcome = scenario.send(QUESTION).await;

        assert_eq!(outcome.path, ["triage", "billing"], "{text}");
        assert_eq!(scenario.streamed(), "Done.");
    }
}

#[tokio::test]
async fn several_calls_in_one_text_are_all_made() {
    let texts = [
        r#"[{"name": "pay_out", "arguments": {"cents": 1}}, {"name": "transfer_to_billing", "arguments": {}}]"#,
        r#"{"name": "pay_out", "parameters": {"cents": 1}}; {"name": "transfer_to_billing", "parameters": {}}"#,
        "[pay_out(cents=1), transfer_to_billing()]",
        r#"[TOOL_CALLS]pay_out[ARGS]{"cents": 1}[TOOL_CALLS]transfer_to_billing[ARGS]{}"#,
    ];
    for text in texts {
        let outcome = triage_with(pay_out(), say(text)).send(QUESTION).await;

        let expected = [r#"pay_out {"cents":1}"#, "transfer_to_billing {}"];
        assert_eq!(first_calls(&outcome), expected, "{text}");
        assert_eq!(outcome.agent, "billing");
    }
}

#[tokio::test]
async fn a_sentence_before_an_announced_call_is_the_text_beside_that_call() {
    let text = "One moment.\n<tool_call>{\"name\": \"transfer_to_billing\"}</tool_call>";
    let scenario = triage_with(pay_out(), say(text));

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.agent, "billing");
    assert_eq!(scenario.streamed(), "One moment.\nDone.");
}

#[tokio::test]
async fn a_call_that_comes_both_parsed_and_as_text_runs_once() {
    let reply = say(ONE_CALL[0]).and_call("pay_out", json!({"cents": 450}));
    let scenario = triage_with(pay_out(), reply);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(first_calls(&outcome), [r#"pay_out {"cents":450}"#]);
    assert_eq!(scenario.streamed(), "Done.");
}

#[tokio::test]
async fn a_call_whose_arguments_cannot_be_read_is_refused_and_is_no_answer() {
    let texts = [
        r#"<tool_call>{"name": "pay_out", "arguments": {"cents": 4 50}}</tool_call>"#,
        r#"{"name": "pay_out", "arguments": {"cents": 45"#,
        r#"{"name": "pay_out", "arguments":"#,
        "<function=pay_out><parameter=memo>a<parameter=cents>1</parameter></function>",
    ];
    for text in texts {
        let scenario = triage_with(echo("pay_out", json!({})), say(text));

        let outcome = scenario.send(QUESTION).await;

        assert_eq!(results(&outcome, 0), ["invalid_arguments"], "{text}");
        assert_eq!(scenario.streamed(), "Done.");
    }
}

#[tokio::test]
async fn a_tools_name_that_is_an_ordinary_word_is_an_answer() {
    let scenario = triage_with(echo("cancel", json!({})), say("cancel"));

    assert_eq!(scenario.send(QUESTION).await.text(), "cancel");
}

#[tokio::test]
async fn a_handoff_that_is_closed_is_not_on_offer() {
    let closed = Handoff::to("billing").when(|_: serde_json::Value| false);
    let scenario = Scenario::new()
        .edge(closed)
        .replies("triage", [say("transfer_to_billing")]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.text(), "transfer_to_billing");
}

#[tokio::test]
async fn under_an_output_schema_an_answer_with_a_name_stays_an_answer() {
    let schema = json!({"type": "object", "required": ["name", "id"]});
    let answer = r#"{"name": "pay_out", "id": 1, "arguments": {"cents": 1}}"#;
    let replies = [
        say(r#"{"name": "pay_out"}"#),
        say(r#"{"name": "pay_out", "arguments": {"cents": 1}}"#),
        say(answer),
    ];
    let scenario = Scenario::new()
        .agent("triage", |agent| {
            agent.tool(pay_out()).output_schema(&schema)
        })
        .replies("triage", replies);

    let outcome = scenario.send(QUESTION).await;

    let calls = outcome.steps.iter().map(|step| step.tool_calls.len());
    assert_eq!(Vec::from_iter(calls), [0, 1, 0]);
    assert_eq!(outcome.text(), answer);
}

#[tokio::test]
async fn an_agent_that_must_route_may_do_so_in_text() {
    let scenario = triage_with(pay_out(), say("transfer_to_billing"))
        .agent("triage", |triage| triage.must_route());

    assert_eq!(scenario.send(QUESTION).await.steps.len(), 2);
}

#[tokio::test]
async fn the_repaired_call_is_what_is_guarded_and_approved() {
    let no_nines = Guardrail::deny("no_nines", r#""cents":999"#).unwrap();
    let text = "[pay_out(cents='999'), pay_out(cents='450', memo=None)]";
    let scenario = triage_with(pay_out().needs_approval(), say(text))
        .agent("triage", |triage| triage.tool_guardrail(no_nines));

    let suspended = scenario.send(QUESTION).await;
    assert_eq!(suspended.status, Status::Suspended);
    assert_eq!(suspended.pending[0].arguments.as_str(), r#"{"cents":450}"#);

    let outcome = scenario.restart().thread().approve().await.unwrap();
    assert_eq!(
        results(&outcome, 0),
        ["guardrail_rejected", r#"{"cents":450}"#]
    );
}

#[tokio::test]
async fn a_call_that_is_cut_off_neither_runs_nor_is_shown() {
    let mut reply = Reply::say(r#"One moment. <tool_call>{"name": "pay_out", "argu"#);
    reply.finish = Finish::Length;
    let scenario = triage_with(pay_out(), reply);

    let run = scenario.watch(scenario.thread().send(QUESTION));

    assert_contains(run.await.unwrap_err().message(), "token limit");
    let response = &scenario.events_of("model.response")[0];
    assert_eq!(response["text"], "One moment. ");
    assert_eq!(scenario.streamed(), "One moment. ");
}

#[tokio::test]
async fn a_text_of_too_many_calls_fails_the_run_like_any_such_reply() {
    let scenario = triage_with(pay_out(), say(&"pay_out(cents=1),".repeat(1000)));

    let error = scenario.thread().send(QUESTION).await.unwrap_err();

    assert_contains(error.message(), "the limit of 128 calls");
}

#[tokio::test]
async fn a_name_with_stray_tokens_is_taken_as_meant() {
    let names = [
        "transfer_to_billing<|channel|>commentary",
        "assistant<|channel|>commentary to=functions.transfer_to_billing <|constrain|>json",
        "transfer_to_billingcommentary",
        "functions.transfer_to_billing:0",
        "default_api:transfer_to_billing",
        "[TOOL_CALLS]transfer_to_billing",
        "function<｜tool▁sep｜>transfer_to_billing",
        " transfer_to_billing()\n</tool_call>",
        r#"transfer_to_billing(reason="A charge.")"#,
    ];
    for name in names {
        let scenario = triage_with(pay_out(), Reply::call(name, "{}"));

        let outcome = scenario.send(QUESTION).await;

        assert_eq!(outcome.agent, "billing", "{name}");
        let response = &scenario.events_of("model.response")[0];
        assert_eq!(response["tool_calls"][0]["repaired"], true);
    }
}

#[tokio::test]
async fn a_name_that_may_mean_something_else_is_refused() {
    let names = [
        "transfer_to_biling",
        "undo.pay_out",
        "pay_out transfer_to_billing",
        "refund<|channel|>commentary",
    ];
    for name in names {
        let reply = Reply::call(name, json!({"cents": 1}));

        let outcome = triage_with(pay_out(), reply).send(QUESTION).await;

        assert_eq!(results(&outcome, 0), ["unknown_tool"], "{name}");
    }
}
