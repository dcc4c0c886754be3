//! What `threads import` says about a file.

use serde_json::json;

use crate::support::sandbox::Sandbox;

#[test]
fn an_import_says_what_it_left_out() {
    let sandbox = Sandbox::empty();
    let chat = json!([
        {"role": "system", "content": "Be nice."},
        {"role": "user", "content": "Hi."},
    ]);
    sandbox.write("chat.json", &chat.to_string());
    let omission = "system or developer text (message 1)";

    let plain = sandbox.handover("threads import a chat.json");
    let as_json = sandbox.handover("threads import b chat.json --json");

    plain.assert_success().assert_stderr_has(omission);
    assert_eq!(as_json.json()["left_out"], json!([omission]));
}
