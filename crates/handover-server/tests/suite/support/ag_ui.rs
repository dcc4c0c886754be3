//! A client of the AG-UI endpoint, on the thread `t`.

use serde_json::{Value, json};

use crate::support::{APP, RequestExt, TestServer, strings_at};

/// The events of one run.
pub struct AgUiRun {
    pub events: Value,
}

impl AgUiRun {
    /// Runs the agent under a new run's id.
    pub async fn start(server: &TestServer, messages: Value, resume: Value) -> Self {
        let run_id = handover::new_id();
        let input =
            json!({"threadId": "t", "runId": run_id, "messages": messages, "resume": resume});
        let mut stream = server.post(APP, "/ag-ui", input).events().await;
        Self {
            events: stream.read_run().await,
        }
    }

    pub fn last(&self) -> &Value {
        self.events.as_array().unwrap().last().unwrap()
    }

    /// Returns the first interrupt that the run ended with.
    pub fn interrupt(&self) -> &Value {
        assert_eq!(
            self.last()["outcome"]["type"],
            "interrupt",
            "{}",
            self.events
        );
        &self.last()["outcome"]["interrupts"][0]
    }

    /// Returns a `resume` that answers that interrupt.
    pub fn answer(&self, status: &str, payload: Value) -> Value {
        json!([{"interruptId": self.interrupt()["id"], "status": status, "payload": payload}])
    }

    /// Returns all the text that was streamed.
    pub fn text(&self) -> String {
        let mut events = self.events.clone();
        let list = events.as_array_mut().unwrap();
        list.retain(|event| event["type"] == "TEXT_MESSAGE_CONTENT");
        strings_at(&events, "/delta").concat()
    }

    /// Returns the texts of the run's snapshot of the messages.
    pub fn snapshot(&self) -> Vec<String> {
        assert_eq!(
            self.events[1]["type"], "MESSAGES_SNAPSHOT",
            "{}",
            self.events
        );
        strings_at(&self.events[1]["messages"], "/content")
    }
}

/// Returns a user's message.
pub fn from_user(id: &str, content: impl Into<Value>) -> Value {
    json!({"id": id, "role": "user", "content": content.into()})
}
