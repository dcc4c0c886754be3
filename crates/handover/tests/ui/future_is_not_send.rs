use handover::{Agent, Tool};

async fn refund() -> String {
    let charge = std::rc::Rc::new("ch_1");
    std::future::ready(()).await;
    charge.to_string()
}

fn main() {
    let _ = Agent::new("billing").tool(refund);
    let _ = Tool::new("refund", refund);
}
