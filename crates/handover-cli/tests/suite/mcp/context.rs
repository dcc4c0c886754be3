//! A server's tools and the conversation: what they are told, what they set, and who sees them.

use handover::{Agent, Context, Decider, Store, Team};
use serde_json::{Value, json};

use super::{call, calling_model, calling_team};
use crate::support::assert_contains;
use crate::support::mcp_server::{Mock, MockServer};
use crate::support::sandbox::Sandbox;

#[tokio::test]
async fn a_call_is_told_its_thread_and_key_and_the_context_only_if_that_is_asked_for() {
    let server = MockServer::start(Mock::default()).await;
    let context = json!({"plan": "pro"});

    for settings in [server.named("s"), server.named("s").send_context()] {
        let thread = calling_team(Agent::new("a").mcp(settings)).thread(&Store::memory(), "t1");
        thread.send("echo {}").context(&context).await.unwrap();
    }

    let calls = server.calls();
    assert_eq!(calls[0]["_meta"]["handover/thread"], "t1");
    assert!(calls[0]["_meta"]["handover/key"].is_string());
    assert_eq!(calls[0]["_meta"].get("handover/context"), None);
    assert_eq!(calls[1]["_meta"]["handover/context"], context);
}

#[tokio::test]
async fn structured_content_enters_the_context_whole_or_by_its_fields() {
    let server = MockServer::start(Mock::default()).await.named("s");
    let reply = json!({
        "content": [{"type": "text", "text": "pro"}],
        "structuredContent": {"id": 7, "plan": "pro"},
    });
    let whole = json!({"customer": {"id": 7, "plan": "pro"}});
    let cases = [
        (server.clone().sets("reply", "customer"), whole),
        (server.sets("reply", ["plan"]), json!({"plan": "pro"})),
    ];

    for (settings, expected) in cases {
        let model = calling_model();
        let root = Agent::new("a").mcp(settings);
        let team = Team::builder(model.clone()).root(root).build().unwrap();

        call(&team, "reply", reply.clone()).await;

        let context: &Context = &model.requests()[1].context;
        assert_eq!(context.read::<Value>().unwrap(), expected);
    }
}

#[tokio::test]
async fn a_team_file_has_a_call_confirmed_shown_and_kept_under_the_servers_own_name_for_it() {
    let server = MockServer::start(Mock::default()).await;
    let table = format!(
        "
        mcp = ['s']

        [mcp.s]
        url = '{}'
        prefix = 'shop_'
        confirm.echo = 'Say {{{{ arguments.message }}}}?'
        sets.echo = 'heard'
        show = ['echo']
        send_context = true
        ",
        server.url()
    );
    let team = Sandbox::with_tools(&["shop_echo", "shop_unlock"], &table).team();
    let thread = team.thread(&Store::memory(), "t1");

    let asked = thread.send("shop_echo").await.unwrap();
    assert_eq!(asked.text(), "Say hello?");
    assert_eq!(asked.waits_for(), Some(Decider::User));
    assert!(server.calls().is_empty());

    let confirmed = thread.send("yes").await.unwrap();
    assert_eq!(confirmed.steps[0].shown.len(), 1);

    thread.send("shop_unlock").await.unwrap();
    let context = &server.calls()[1]["_meta"]["handover/context"];
    assert_eq!(*context, json!({"heard": "echo"}));
}

#[tokio::test]
async fn a_misspelt_tool_in_any_setting_fails_the_run() {
    let server = MockServer::start(Mock::default()).await.named("s");

    for settings in [
        server.clone().confirm("ecko", "Sure?"),
        server.clone().sets("ecko", "heard"),
        server.clone().show(["ecko"]),
        server.needs_approval(["ecko"]),
    ] {
        let team = calling_team(Agent::new("a").mcp(settings));

        let error = team.run("Hi.").await.unwrap_err();

        assert_contains(error.message(), "has no tool `ecko`");
    }
}
