use handover::{Agent, Call, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    charge: String,
}

async fn refund(call: Call, arguments: Refund) -> String {
    format!("{} under {}", arguments.charge, call.key)
}

fn main() {
    let _ = Agent::new("billing").tool(refund);
    let _ = Tool::new("refund", refund);
}
