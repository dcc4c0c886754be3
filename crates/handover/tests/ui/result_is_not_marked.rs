use handover::{Agent, Tool};

#[derive(serde::Serialize)]
struct Receipt;

async fn refund() -> Receipt {
    Receipt
}

fn main() {
    let _ = Agent::new("billing").tool(refund);
    let _ = Tool::new("refund", refund);
}
