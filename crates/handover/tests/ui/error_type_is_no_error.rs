use handover::{Agent, Tool};

// This makes the whole `Result` `Serialize`, and its `Err` must still not pass for a success.
#[derive(serde::Serialize)]
struct Declined;

async fn refund() -> Result<String, Declined> {
    Err(Declined)
}

fn main() {
    let _ = Agent::new("billing").tool(refund);
    let _ = Tool::new("refund", refund);
}
