use handover::{Agent, Tool};

struct Receipt;

async fn refund() -> Result<Receipt, String> {
    Ok(Receipt)
}

async fn receipts() -> Vec<Receipt> {
    Vec::new()
}

fn main() {
    let _ = Agent::new("billing").tool(refund);
    let _ = Tool::new("receipts", receipts);
}
