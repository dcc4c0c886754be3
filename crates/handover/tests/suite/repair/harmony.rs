//! Of a reply that is left in Harmony's tokens, the user reads the final message alone.

use handover::Finish;

use super::streams::streaming;
use super::{pay_out, triage_with};
use crate::support::{QUESTION, Scenario, say, transfer};

const ANSWER: &str = "It is <5.";

const REPLIES: [&str; 4] = [
    "<|channel|>analysis<|message|>Secret.<|end|><|start|>assistant<|channel|>final<|message|>It is <5.",
    "<|channel|>analysis<|message|>Secret.<|channel|>final<|message|>It is <5.<|return|>",
    "\n<|start|>assistant<|channel|>final<|message|>It is <5.<|end|>",
    "<|channel|>final <|constrain|>text<|message|>It is <5.",
];

#[tokio::test]
async fn the_final_message_is_the_answer_however_it_arrives_and_with_or_without_tools() {
    for text in REPLIES {
        let without_tools = Scenario::new()
            .replies("triage", [transfer("technical")])
            .replies("technical", [say(text)]);
        for scenario in [streaming([text]), streaming(text.chars()), without_tools] {
            let outcome = scenario.send(QUESTION).await;

            assert_eq!(outcome.text(), ANSWER, "{text}");
            assert_eq!(scenario.streamed(), ANSWER, "{text}");
        }
    }
}

#[tokio::test]
async fn reasoning_alone_is_an_empty_reply() {
    let scenario = streaming("<|channel|>analysis<|message|>Secret.<|end|>".chars());

    assert_eq!(scenario.send(QUESTION).await.text(), "Done.");
    assert_eq!(scenario.streamed(), "Done.");
}

#[tokio::test]
async fn a_reply_that_is_cut_off_keeps_no_reasoning() {
    let mut reply = say(REPLIES[0]);
    reply.finish = Finish::Length;
    let scenario = triage_with(pay_out(), reply);

    let run = scenario.watch(scenario.thread().send(QUESTION));

    run.await.unwrap_err();
    assert_eq!(scenario.events_of("model.response")[0]["text"], ANSWER);
}

#[tokio::test]
async fn an_answer_that_speaks_of_the_tokens_is_kept_whole() {
    let text = "It writes <|channel|>final<|message|> first.";

    assert_eq!(streaming(text.chars()).send(QUESTION).await.text(), text);
}
