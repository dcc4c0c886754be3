//! Runs a scenario on each of the three stores, with a team that does as its messages say.

use std::future::pending;
use std::time::Duration;

use handover::store::Listing;
use handover::{
    Agent, Code, Error, Guardrail, Inspection, Message, Personal, Reply, Request, Script, Store,
    Team, Tool, Verdict,
};

/// Defines a module with one test for each store, given the name of an `async fn(Store)`.
macro_rules! on_every_store {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            use handover::Store;

            use crate::support::cluster::Cluster;
            use crate::support::sandbox::Sandbox;

            #[tokio::test]
            async fn in_memory() {
                super::$scenario(Store::memory()).await;
            }

            #[tokio::test]
            async fn in_sqlite() {
                let sandbox = Sandbox::empty();
                super::$scenario(Store::sqlite(sandbox.path("db")).unwrap()).await;
            }

            #[tokio::test]
            #[ignore = "needs Postgres"]
            async fn in_postgres() {
                let cluster = Cluster::start();
                super::$scenario(Store::postgres(&cluster.url()).await.unwrap()).await;
            }
        }
    )+};
}
pub(crate) use on_every_store;

/// Returns a team with this name, whose model does what the first word of a message says.
///
/// The root masks emails and blocks "rubbish", and `strict` masks cards and blocks "nonsense".
pub fn obedient_team(name: &str) -> Team {
    let script = Script::from_fn(|request| Ok(obey(request)?)).forgetful();
    let slow = Guardrail::new("slow", async |inspection: Inspection| {
        if inspection.text.starts_with("dawdle") {
            tokio::time::sleep(Duration::from_millis(600)).await;
        }
        Verdict::Allow
    });

    let root = Agent::new(name)
        .input_guardrail(Guardrail::mask_and_restore("emails", [Personal::Email]))
        .input_guardrail(Guardrail::deny("rubbish", "rubbish").unwrap())
        .input_guardrail(slow)
        .output_guardrail(Guardrail::deny("leak", "password").unwrap())
        .tool(Tool::new("lookup", async || "warehouse").idempotent())
        .tool(Tool::new("hang", async || pending::<String>().await).idempotent())
        .tool(Tool::new("refund", async || "done").needs_approval())
        .handoff("strict")
        .handoff("desk");
    let strict = Agent::new("strict")
        .input_guardrail(Guardrail::mask("cards", [Personal::Card]))
        .input_guardrail(Guardrail::deny("nonsense", "nonsense").unwrap());

    let team = Team::builder(script).root(root).agent(strict);
    team.agent(Agent::human("desk")).build().unwrap()
}

fn obey(request: &Request<'_>) -> Result<Reply, Error> {
    let last = request.messages.last().map(AsRef::as_ref);
    if request.agent == "strict" || matches!(last, Some(Message::Tool(_))) {
        return Ok(Reply::say("Noted."));
    }
    match request.question().split(' ').next().unwrap_or_default() {
        "refund" => Ok(Reply::call("refund", r#"{"charge": "ch_302"}"#)),
        tool @ ("lookup" | "hang") => Ok(Reply::call(tool, "{}")),
        agent @ ("strict" | "desk") => Ok(Reply::transfer(agent)),
        "leak" => Ok(Reply::say("The password is swordfish.")),
        "fail" => Err(Error::new(Code::Provider, "it is down", "wait")),
        _ => Ok(Reply::say("Noted.")),
    }
}

/// Returns the ids that a listing gives, in its order.
pub async fn listed(store: &Store, listing: &Listing) -> Vec<String> {
    let threads = store.page(listing).await.unwrap();
    threads.iter().map(|thread| thread.id.to_string()).collect()
}

/// Returns the ids of the threads that have these words, in alphabetical order.
pub async fn found(store: &Store, words: &str) -> Vec<String> {
    let listing = Listing {
        words: words.into(),
        ..Listing::default()
    };
    let mut ids = listed(store, &listing).await;
    ids.sort();
    ids
}
