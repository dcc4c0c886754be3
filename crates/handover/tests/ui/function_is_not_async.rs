use handover::{Agent, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    charge: String,
}

fn refund(arguments: Refund) -> String {
    arguments.charge
}

fn main() {
    let _ = Agent::new("billing").tool(refund);
    let _ = Tool::new("refund", refund);
}
