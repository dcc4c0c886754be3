use handover::{Agent, Call, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    charge: String,
}

struct Customer {
    name: String,
}

async fn refund(arguments: Refund, call: Call<Customer>) -> String {
    format!("{} to {}", arguments.charge, call.context.name)
}

async fn whoami(call: Call<Customer>) -> String {
    call.context.name
}

fn main() {
    let _ = Agent::new("billing").tool(refund);
    let _ = Tool::new("whoami", whoami);
}
