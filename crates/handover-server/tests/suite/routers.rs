//! What the server does for a router that learns, and what it shows of one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use handover::{
    Agent, Route, RouteChoice, RouteRequest, RouterStatus, Script, Team, Traffic, async_trait,
};

use crate::support::{OPERATOR, RequestExt, TestServer, wait_until};

/// A router that has had four audits, and that routes once it has been given traffic to follow.
#[derive(Clone, Default)]
struct Audited {
    is_following: Arc<AtomicBool>,
}

#[async_trait]
impl Route for Audited {
    async fn route(&self, _: &RouteRequest) -> Option<RouteChoice> {
        None
    }

    fn follows_traffic(&self) -> bool {
        true
    }

    fn follow(&self, _: Traffic) {
        self.is_following.store(true, Ordering::Relaxed);
    }

    fn status(&self, agent: &str) -> RouterStatus {
        let mut status = RouterStatus::of(agent);
        status.routes = self.is_following.load(Ordering::Relaxed);
        status.audits = 4;
        status.agreed = 3;
        status
    }
}

#[tokio::test]
async fn a_router_follows_the_store_before_any_message_and_its_agreement_is_shown() {
    let router = Audited::default();
    let team = Team::builder(Script::new()).root(Agent::new("triage").router(router.clone()));
    let server = TestServer::builder().team(team).start().await;

    wait_until(async || router.is_following.load(Ordering::Relaxed)).await;

    let team = server.get(OPERATOR, "/team").expect_json(200).await;
    assert_eq!(team["routers"][0]["agent"], "triage");
    assert_eq!(team["routers"][0]["agreed"], 3);
    let metrics = server.metrics().await;
    for expected in [
        r#"handover_router_routes{agent="triage"} 1"#,
        r#"handover_router_audits{agent="triage"} 4"#,
        r#"handover_router_agreement{agent="triage"} 0.75"#,
    ] {
        assert!(metrics.lines().any(|line| line == expected), "{metrics}");
    }
}
