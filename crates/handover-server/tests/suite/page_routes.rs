//! What the server works out for the browser: Markdown, the team's picture and past prompts.

use handover::{Agent, Handoff, Reply, Script, Team, TeamBuilder};
use serde_json::{Value, json};

use crate::support::{APP, OPERATOR, RequestExt, TestServer};

async fn parse(server: &TestServer, text: &str) -> Value {
    let request = server.post(APP, "/markdown", json!({"texts": [text]}));
    request.expect_json(200).await["trees"][0].take()
}

/// Returns the value of this key in every element of a tree, in the order of the text.
fn all_of(key: &str, nodes: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for node in nodes.as_array().into_iter().flatten() {
        found.extend(node[key].as_str().map(String::from));
        found.extend(all_of(key, &node["children"]));
    }
    found
}

#[tokio::test]
async fn markdown_becomes_a_tree_in_which_html_is_text() {
    let server = TestServer::start().await;

    let tree = parse(&server, "## Plans\n\n|a|b|\n|-|-:|\n|1|**2**|\n\nx <b>y").await;

    let tags = [
        "h3", "table", "tr", "th", "th", "tr", "td", "td", "strong", "p",
    ];
    assert_eq!(all_of("tag", &tree), tags);
    assert_eq!(all_of("align", &tree), ["right", "right"]);
    assert_eq!(tree[2]["children"], json!(["x ", "<b>", "y"]));
}

#[tokio::test]
async fn only_web_and_mail_addresses_become_links_and_an_image_is_one_of_them() {
    let server = TestServer::start().await;
    let text = "[a](javascript:alert(1)) [b](java&#115;cript:x) [c](data:text/html,x) [d](/admin) \
                [e](//example.com) <ftp://example.com> ftp://example.com \
                ![f](https://example.com/f.png) [![g](https://example.com/g.png)](HTTP://example.com) \
                See https://example.com/a_b, or write to help@example.com. `https://example.com/code`";

    let tree = parse(&server, text).await;

    let live = [
        "https://example.com/f.png",
        "HTTP://example.com",
        "https://example.com/a_b",
        "mailto:help@example.com",
    ];
    assert_eq!(all_of("href", &tree), live);
    assert_eq!(all_of("tag", &tree), ["p", "a", "a", "a", "a", "code"]);
}

#[tokio::test]
async fn markdown_that_is_deep_vast_or_too_long_costs_little() {
    let server = TestServer::start().await;

    let deep = parse(&server, &format!("{} x", ">".repeat(50_000))).await;
    assert_eq!(all_of("tag", &deep).len(), 24);

    let (head, rule, rows) = ("|a".repeat(200), "|-".repeat(200), "x\n".repeat(200));
    let vast = format!("{head}\n{rule}\n{rows}");
    assert_eq!(parse(&server, &vast).await, json!([vast]));

    let long = json!({"texts": ["x".repeat(200_000), "y".repeat(200_000)]});
    let request = server.post(APP, "/markdown", long);
    request.expect_error(413, "too_large").await;
}

fn team_of(root: Agent) -> TeamBuilder {
    let script = Script::new().agent("root", [Reply::say("Hello.")]);
    Team::builder(script).root(root)
}

#[tokio::test]
async fn no_two_agents_of_a_dense_team_overlap_in_its_picture() {
    let ids: Vec<_> = (0..24).map(|number| format!("agent_{number}")).collect();
    let mut root = Agent::new("root");
    for id in &ids[..6] {
        root = root.handoff(id.as_str());
    }
    let mut team = team_of(root);
    for id in &ids {
        let mut agent = Agent::new(id.as_str());
        for other in ids.iter().filter(|other| *other != id) {
            agent = agent.handoff(other.as_str());
        }
        team = team.agent(agent);
    }
    let server = TestServer::builder().team(team).start().await;

    let graph = server.get(OPERATOR, "/team/graph").expect_json(200).await;

    let nodes = graph["nodes"].as_array().unwrap();
    assert_eq!(nodes.len(), 25);
    let ends_before = |one: &Value, other: &Value, start: &str, size: &str| {
        let end = one[start].as_f64().unwrap() + one[size].as_f64().unwrap();
        end < other[start].as_f64().unwrap()
    };
    for (index, one) in nodes.iter().enumerate() {
        for other in &nodes[index + 1..] {
            let is_apart = ends_before(one, other, "left", "width")
                || ends_before(one, other, "top", "height")
                || ends_before(other, one, "top", "height");
            assert!(is_apart, "{one} and {other}");
        }
    }
}

#[tokio::test]
async fn a_prompt_has_the_tools_that_were_offered_and_says_if_the_instructions_have_changed() {
    let team_with = |instructions: &str| {
        let root = Agent::new("root").instructions(instructions);
        let closed = Handoff::to("closed").when(|_: Value| false);
        let team = team_of(root.handoff("open").handoff(closed));
        team.agent(Agent::new("open")).agent(Agent::new("closed"))
    };
    let server = TestServer::builder()
        .team(team_with("Be brief."))
        .start()
        .await;
    server.message("Hi.").expect_json(200).await;
    let path = format!(
        "/threads/t/prompts/{}",
        server.thread().await["events"][1]["seq"]
    );

    let prompt = server.get(OPERATOR, &path).expect_json(200).await;
    assert_eq!(prompt["tools"], json!(["transfer_to_open"]));
    assert_eq!(prompt["instructions_changed"], false);

    let later = TestServer::builder().store(server.store.clone());
    let later = later.team(team_with("Be kind.")).start().await;
    let prompt = later.get(OPERATOR, &path).expect_json(200).await;
    assert_eq!(prompt["instructions_changed"], true);
}
