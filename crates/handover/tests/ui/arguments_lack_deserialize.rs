use handover::{Agent, Tool};

#[derive(schemars::JsonSchema)]
struct Refund {
    charge: String,
}

async fn refund(arguments: Refund) -> String {
    arguments.charge
}

fn main() {
    let _ = Agent::new("billing").tool(refund);
    let _ = Tool::new("refund", refund);
}
