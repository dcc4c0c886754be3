//! The web page: plain files, served as they are written.

use axum::Router;
use axum::extract::OriginalUri;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;

/// Nothing comes from elsewhere, nothing inline runs, and no string can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// A path, a media type and the contents.
type File = (&'static str, &'static str, &'static str);

macro_rules! files {
    ($($media_type:literal: $($name:literal)+;)+) => {
        &[$($((concat!("/page/", $name), $media_type, include_str!(concat!("../page/", $name))),)+)+]
    };
}

const INDEX: File = (
    "/index.html",
    "text/html; charset=utf-8",
    include_str!("../page/index.html"),
);
const ASSETS: &[File] = files! {
    "image/svg+xml": "icon.svg";
    "text/css; charset=utf-8": "style.css";
    "text/javascript; charset=utf-8": "api.js" "composer.js" "conversation.js" "dom.js" "graph.js" "main.js"
        "prompt.js" "sidebar.js" "story.js" "thread.js" "timeline.js";
};

pub(crate) fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files = ASSETS.iter().chain([&INDEX]);
    files
        .fold(Router::new(), |router, file| {
            router.route(file.0, get(async move || serve(file)))
        })
        .route("/", get(root))
}

/// Nested at `/support`, the page's relative addresses would start from `/`.
async fn root(OriginalUri(uri): OriginalUri) -> Response {
    match uri.path().rsplit('/').next().unwrap_or_default() {
        "" => serve(&INDEX),
        mount => Redirect::temporary(&format!("./{mount}{}", INDEX.0)).into_response(),
    }
}

fn serve(&(_, media_type, contents): &File) -> Response {
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (REFERRER_POLICY, "no-referrer"),
    ];
    (headers, contents).into_response()
}
