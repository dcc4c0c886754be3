//! The rules that every request to a model must obey, whatever the filters have removed.

use std::collections::{BTreeSet, VecDeque};

use handover::{Message, Request};

use super::oracle::marks_sent;

/// Checks a request against every rule. `question` is the user's latest message.
pub fn assert_valid(seed: u64, request: &Request<'_>, question: &str) {
    assert_results_follow_their_calls(seed, request);
    assert_call_ids_are_distinct(seed, request);
    assert_no_message_is_empty(seed, request);
    assert_model_has_something_to_answer(seed, request);
    assert_question_is_kept(seed, request, question);
    assert_nothing_appears_twice(seed, request);
}

/// Proves that a reply is followed at once by one result for each of its calls, in their order.
fn assert_results_follow_their_calls(seed: u64, request: &Request<'_>) {
    let mut unanswered = VecDeque::new();
    for message in &request.messages {
        if let Message::Tool(result) = message.as_ref() {
            assert_eq!(
                unanswered.pop_front(),
                Some(&result.id),
                "seed {seed}: a result does not follow its call"
            );
        } else {
            assert!(
                unanswered.is_empty(),
                "seed {seed}: a message stands between a call and its result"
            );
            unanswered.extend(message.calls().iter().map(|call| &call.id));
        }
    }
    assert!(unanswered.is_empty(), "seed {seed}: a call has no result");
}

/// Proves that the calls of one reply have different ids, even if the model repeated an id.
fn assert_call_ids_are_distinct(seed: u64, request: &Request<'_>) {
    for message in &request.messages {
        let calls = message.calls();
        let ids: BTreeSet<_> = calls.iter().map(|call| &call.id).collect();
        assert_eq!(ids.len(), calls.len(), "seed {seed}: an id is repeated");
    }
}

/// Proves that each message, other than a tool's result, has text or calls.
fn assert_no_message_is_empty(seed: u64, request: &Request<'_>) {
    for message in &request.messages {
        if matches!(message.as_ref(), Message::Tool(_)) {
            continue;
        }
        let is_empty = message.text().is_empty() && message.calls().is_empty();
        assert!(!is_empty, "seed {seed}: a message is empty");
    }
}

/// Proves that the request has messages, and does not end with one from an assistant.
fn assert_model_has_something_to_answer(seed: u64, request: &Request<'_>) {
    let last = request.messages.last().expect("a request has messages");
    assert!(
        !matches!(last.as_ref(), Message::Assistant(_)),
        "seed {seed}: the request ends with a reply"
    );
}

/// Proves that no filter has removed the user's latest message.
fn assert_question_is_kept(seed: u64, request: &Request<'_>, question: &str) {
    assert_eq!(
        request.question(),
        question,
        "seed {seed}: the question was lost"
    );
}

/// Proves that merging the views of a sender and a receiver has not doubled a message.
fn assert_nothing_appears_twice(seed: u64, request: &Request<'_>) {
    // The result of a repeated call quotes that of the first one.
    let mut request = request.clone();
    request.messages.retain(|message| match message.as_ref() {
        Message::Tool(result) => !result.output.as_str().contains("duplicate_call"),
        _ => true,
    });

    let marks = marks_sent(&request);
    let distinct = BTreeSet::from_iter(&marks);
    assert_eq!(
        distinct.len(),
        marks.len(),
        "seed {seed}: something appears twice in {marks:?}"
    );
}
