use handover::Tool;

async fn count(charges: Vec<String>) -> usize {
    charges.len()
}

fn main() {
    let _ = Tool::with_state("count", 7_u32, count);
}
