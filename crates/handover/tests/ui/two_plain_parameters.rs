use handover::{Agent, Tool};

async fn refund(charge: String, cents: u32) -> String {
    format!("{cents} of {charge}")
}

fn main() {
    let _ = Agent::new("billing").tool(refund);
    let _ = Tool::new("refund", refund);
}
