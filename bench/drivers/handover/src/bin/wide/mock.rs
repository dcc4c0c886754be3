//! The workload's model in all four protocols, with events as wordy as the vendors' own. It runs as a process of its
//! own, so that its CPU is not counted. Under `/slow` each delta arrives by itself, and under
//! `/held` the answer stops for a while after its first words.

use std::convert::Infallible;
use std::sync::LazyLock;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::Uri;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use common::WORK;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

/// The tool and arguments of each turn's call; the last turn answers.
const TURNS: [Option<(&str, &str)>; 3] = [
    Some(("transfer_to_billing", "{}")),
    Some(("lookup_invoice", r#"{"month":"2026-03"}"#)),
    None,
];
const PROTOCOLS: [(&str, Writer); 4] = [
    ("/chat/completions", chat),
    ("/responses", responses),
    ("/messages", anthropic),
    ("/models/", gemini),
];

pub const HOLD: Duration = Duration::from_secs(30);

/// Gives a whole reply, and the same as events.
type Writer = fn(Option<(&str, &str)>) -> (Value, Vec<Value>);

struct Prepared {
    whole: Bytes,
    events: Vec<Bytes>,
}

static REPLIES: LazyLock<[[Prepared; 3]; 4]> = LazyLock::new(|| {
    let event = |event: Value| match event["type"].as_str() {
        Some(kind) => format!("event: {kind}\ndata: {event}\n\n").into(),
        None => format!("data: {event}\n\n").into(),
    };
    let prepare = |(whole, events): (Value, Vec<Value>)| Prepared {
        whole: whole.to_string().into(),
        events: events.into_iter().map(event).collect(),
    };
    PROTOCOLS.map(|(_, write)| TURNS.map(|call| prepare(write(call))))
});

fn words(call: Option<(&str, &str)>) -> impl Iterator<Item = &'static str> + use<> {
    if call.is_some() {
        ""
    } else {
        WORK.answer.as_str()
    }
    .split_inclusive(' ')
}

fn chat(call: Option<(&str, &str)>) -> (Value, Vec<Value>) {
    let wrap = |choices, usage| json!({"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": WORK.model, "choices": choices, "usage": usage});
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120});
    let calls = call.map(|(name, arguments)| json!([{"index": 0, "id": "call_1", "type": "function", "function": {"name": name, "arguments": arguments}}]));
    let message = json!({"role": "assistant", "content": words(call).collect::<String>(), "tool_calls": calls});
    let delta = |delta, finish: Option<&str>| {
        wrap(
            json!([{"index": 0, "delta": delta, "finish_reason": finish}]),
            Value::Null,
        )
    };
    let end = [
        delta(json!({"tool_calls": calls}), Some("stop")),
        wrap(json!([]), usage.clone()),
    ];
    let events = words(call)
        .map(|word| delta(json!({"content": word}), None))
        .chain(end)
        .collect();
    (
        wrap(
            json!([{"index": 0, "message": message, "finish_reason": "stop"}]),
            usage,
        ),
        events,
    )
}

fn responses(call: Option<(&str, &str)>) -> (Value, Vec<Value>) {
    let item = match call {
        Some((name, arguments)) => {
            json!({"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": name, "arguments": arguments})
        }
        None => {
            json!({"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": "output_text", "text": WORK.answer, "annotations": []}]})
        }
    };
    let whole = json!({"id": "resp_1", "status": "completed", "model": WORK.model, "output": [item], "usage": {"input_tokens": 100, "output_tokens": 20}});
    let delta = |(number, word)| json!({"type": "response.output_text.delta", "sequence_number": number, "item_id": "msg_1", "output_index": 0, "content_index": 0, "delta": word, "logprobs": []});
    let end = [
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": whole}),
    ];
    (
        whole,
        words(call).enumerate().map(delta).chain(end).collect(),
    )
}

fn anthropic(call: Option<(&str, &str)>) -> (Value, Vec<Value>) {
    let block = |text: &str| match call {
        Some((name, arguments)) => {
            json!({"type": "tool_use", "id": "toolu_1", "name": name, "input": arguments.parse::<Value>().ok()})
        }
        None => json!({"type": "text", "text": text}),
    };
    let usage = json!({"input_tokens": 100, "output_tokens": 20});
    let start = [
        json!({"type": "message_start", "message": {"content": [], "usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": block("")}),
    ];
    let deltas = words(call)
        .map(|word| json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": word}}));
    let end = [
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}),
        json!({"type": "message_stop"}),
    ];
    let whole = json!({"id": "msg_1", "type": "message", "model": WORK.model, "content": [block(&WORK.answer)], "stop_reason": "end_turn", "usage": usage});
    (whole, start.into_iter().chain(deltas).chain(end).collect())
}

fn gemini(call: Option<(&str, &str)>) -> (Value, Vec<Value>) {
    let wrap = |text: &str, finish: Option<&str>| {
        let part = call.map_or(
            json!({"text": text}),
            |(name, arguments)| json!({"functionCall": {"name": name, "args": arguments.parse::<Value>().ok()}}),
        );
        let mut candidate = json!({"content": {"parts": [part], "role": "model"}, "index": 0});
        finish
            .into_iter()
            .for_each(|finish| candidate["finishReason"] = finish.into());
        json!({"candidates": [candidate], "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 20, "totalTokenCount": 120}, "modelVersion": WORK.model, "responseId": "1"})
    };
    (
        wrap(&WORK.answer, Some("STOP")),
        words(call)
            .map(|word| wrap(word, None))
            .chain([wrap("", Some("STOP"))])
            .collect(),
    )
}

async fn answer(uri: Uri, body: String) -> Response {
    let Some(protocol) = PROTOCOLS
        .iter()
        .position(|(path, _)| uri.path().contains(path))
    else {
        return WORK.invoice.as_str().into_response();
    };
    let since_the_question = body
        .rsplit_once(&WORK.question)
        .map_or("", |(_, rest)| rest);
    let turn = if body.contains(&WORK.instructions["triage"]) {
        0
    } else {
        1 + usize::from(since_the_question.contains(&WORK.invoice))
    };
    let reply = &REPLIES[protocol][turn];
    if !body.contains(r#""stream":true"#) && uri.query().is_none() {
        return ([("content-type", "application/json")], reply.whole.clone()).into_response();
    }
    let is_slow = uri.path().starts_with("/slow");
    let is_held = uri.path().starts_with("/held") && turn == 2;
    let events = stream::iter(&reply.events)
        .enumerate()
        .then(move |(number, event)| async move {
            if is_held && number == 20 {
                tokio::time::sleep(HOLD).await;
            }
            if is_slow {
                tokio::time::sleep(Duration::from_micros(100)).await;
            }
            Ok::<_, Infallible>(event.clone())
        });
    (
        [("content-type", "text/event-stream")],
        Body::from_stream(events),
    )
        .into_response()
}

pub async fn serve() -> common::Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}", listener.local_addr()?);
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let routes = axum::Router::new()
        .fallback(answer)
        .layer(axum::extract::DefaultBodyLimit::disable());
    Ok(axum::serve(listener, routes).await?)
}
