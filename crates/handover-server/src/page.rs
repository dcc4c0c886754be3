//! The operators' page and the chat element. Their files are built into the binary, and served as
//! they are written.

use axum::Router;
use axum::extract::OriginalUri;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;

/// The page loads nothing from elsewhere, runs nothing inline, and turns no string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'; require-trusted-types-for 'script'";

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const JAVASCRIPT: &str = "text/javascript; charset=utf-8";
const SVG: &str = "image/svg+xml";

/// One file of the page.
struct Asset {
    path: &'static str,
    media_type: &'static str,
    contents: &'static str,
}

/// Creates the [`Asset`] for a file in the crate's `page` folder.
macro_rules! asset {
    ($name:literal, $media_type:expr) => {
        Asset {
            path: concat!("/page/", $name),
            media_type: $media_type,
            contents: include_str!(concat!("../page/", $name)),
        }
    };
}

const INDEX: Asset = Asset {
    path: "/index.html",
    media_type: HTML,
    contents: include_str!("../page/index.html"),
};

/// The one script that a site needs for the chat. It loads the others.
const CHAT_SCRIPT: Asset = Asset {
    path: "/chat.js",
    ..asset!("chat.js", JAVASCRIPT)
};

const ASSETS: &[Asset] = &[
    INDEX,
    CHAT_SCRIPT,
    // What both pages use.
    asset!("shared/api.js", JAVASCRIPT),
    asset!("shared/dom.js", JAVASCRIPT),
    asset!("shared/feed.js", JAVASCRIPT),
    asset!("shared/history.js", JAVASCRIPT),
    asset!("shared/json.js", JAVASCRIPT),
    asset!("shared/list.js", JAVASCRIPT),
    asset!("shared/markdown.css", CSS),
    asset!("shared/markdown.js", JAVASCRIPT),
    asset!("shared/outbox.js", JAVASCRIPT),
    asset!("shared/saved.js", JAVASCRIPT),
    // The chat element.
    asset!("chat/chat.js", JAVASCRIPT),
    asset!("chat/composer.js", JAVASCRIPT),
    asset!("chat/delivery.js", JAVASCRIPT),
    asset!("chat/element.js", JAVASCRIPT),
    asset!("chat/lines.js", JAVASCRIPT),
    asset!("chat/messages.js", JAVASCRIPT),
    asset!("chat/style.css", CSS),
    asset!("chat/styles.js", JAVASCRIPT),
    asset!("chat/words.js", JAVASCRIPT),
    // The operators' page.
    asset!("actions.js", JAVASCRIPT),
    asset!("cards.js", JAVASCRIPT),
    asset!("commands.js", JAVASCRIPT),
    asset!("composer.js", JAVASCRIPT),
    asset!("conversation.js", JAVASCRIPT),
    asset!("details.js", JAVASCRIPT),
    asset!("dom.js", JAVASCRIPT),
    asset!("format.js", JAVASCRIPT),
    asset!("graph.js", JAVASCRIPT),
    asset!("guard.js", JAVASCRIPT),
    asset!("icon.svg", SVG),
    asset!("main.js", JAVASCRIPT),
    asset!("notice.js", JAVASCRIPT),
    asset!("prompt.js", JAVASCRIPT),
    asset!("report/figures.js", JAVASCRIPT),
    asset!("report/flow.js", JAVASCRIPT),
    asset!("report/sections.js", JAVASCRIPT),
    asset!("report/style.css", CSS),
    asset!("report/view.js", JAVASCRIPT),
    asset!("session.js", JAVASCRIPT),
    asset!("sidebar.js", JAVASCRIPT),
    asset!("steps.js", JAVASCRIPT),
    asset!("style.css", CSS),
    asset!("team.js", JAVASCRIPT),
    asset!("thread-view.js", JAVASCRIPT),
    asset!("thread.js", JAVASCRIPT),
    asset!("timeline.js", JAVASCRIPT),
    asset!("trial.js", JAVASCRIPT),
];

impl Asset {
    fn response(&self) -> Response {
        let headers = [
            (CONTENT_TYPE, self.media_type),
            (CONTENT_SECURITY_POLICY, POLICY),
            (REFERRER_POLICY, "no-referrer"),
        ];
        (headers, self.contents).into_response()
    }
}

/// Returns the routes of the page and its files. They need no authentication.
pub(crate) fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let mut router = Router::new().route("/", get(root));
    for asset in ASSETS {
        router = router.route(asset.path, get(async move || asset.response()));
    }
    router
}

/// Serves the page at the router's root.
///
/// If the router is nested at `/support`, a browser would resolve the page's relative addresses
/// from `/`. So it is redirected to `/support/index.html`.
async fn root(OriginalUri(uri): OriginalUri) -> Response {
    let last_segment = uri.path().rsplit('/').next().unwrap_or_default();
    if last_segment.is_empty() {
        return INDEX.response();
    }

    let location = format!("./{last_segment}{}", INDEX.path);
    Redirect::temporary(&location).into_response()
}
