//! The OpenAI endpoint and AG-UI, whose clients send the whole chat with each message.

use common::{Result, WORK};
use handover::new_id;
use serde_json::{Value, json};

use super::{Deployment, Row, time};

/// A `Client` is the protocol in which a chat is held.
#[derive(Clone, Copy)]
enum Client {
    OpenAi,
    AgUi,
}

/// Times a message on a chat of so many messages, both if the server knows the chat and if not.
pub async fn long_chat(deployment: &Deployment, messages: usize) -> Result<Vec<Row>> {
    let cases = [
        (
            Client::OpenAi,
            "OpenAI, a new chat",
            "OpenAI, its next message",
        ),
        (Client::AgUi, "AG-UI, a new chat", "AG-UI, its next message"),
    ];

    let mut rows = Vec::new();
    for (client, new_chat, next_message) in cases {
        let begin = async || Chat::new(messages).ask(deployment, client).await;
        rows.push(Row {
            name: new_chat,
            http: time(begin).await?,
            ..Row::default()
        });

        let mut chat = Chat::new(messages);
        rows.push(Row {
            name: next_message,
            http: time(async || chat.ask(deployment, client).await).await?,
            ..Row::default()
        });
    }
    Ok(rows)
}

/// A `Chat` is what a client remembers.
struct Chat {
    id: String,
    messages: Vec<Value>,
}

impl Chat {
    fn new(length: usize) -> Self {
        let mut chat = Self {
            id: new_id().into(),
            messages: Vec::new(),
        };
        for role in ["user", "assistant"].into_iter().cycle().take(length) {
            // The id makes each chat's text its own.
            chat.add(role, &format!("{} {}", chat.id, WORK.history_filler));
        }
        chat
    }

    fn add(&mut self, role: &str, text: &str) {
        let id = self.messages.len().to_string();
        let message = json!({"id": id, "role": role, "content": text});
        self.messages.push(message);
    }

    /// Sends the workload's question, and returns an error unless it gets the workload's answer.
    async fn ask(&mut self, deployment: &Deployment, client: Client) -> Result<()> {
        self.add("user", &WORK.question);
        let messages = &self.messages;
        let (path, body, sign_of_success) = match client {
            Client::OpenAi => {
                let body = json!({"model": "handover", "messages": messages});
                ("/v1/chat/completions", body, WORK.answer.as_str())
            }
            Client::AgUi => {
                let body = json!({"threadId": self.id, "runId": new_id(), "messages": messages});
                ("/ag-ui", body, r#""status":"completed""#)
            }
        };

        let response = deployment.server.post(path).json(&body).send().await?;
        let text = response.text().await?;
        if !text.contains(sign_of_success) {
            return Err(text.into());
        }
        self.add("assistant", &WORK.answer);
        Ok(())
    }
}
