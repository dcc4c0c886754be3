//! Threads that the command alone cannot bring about, which the library adds to a sandbox's store.

use handover::{Finish, Reply, Script};

use super::sandbox::Sandbox;

/// Adds the thread `edited`, on which the user greeted, asked about March, and changed that to April.
pub async fn add_edited_thread(sandbox: &Sandbox) {
    let thread = sandbox.team().thread(&sandbox.store(), "edited");

    thread.send("Hello").await.unwrap();
    let first = thread.send("My invoice for March?").await.unwrap();
    let edit = thread.send("My invoice for April?").replacing(&first.run);
    edit.await.unwrap();
}

/// Adds the thread `cut`, whose run failed because its reply reached the model's token limit.
pub async fn add_cut_thread(sandbox: &Sandbox) {
    let mut reply = Reply::say("Our plans are Basic, Pro and");
    reply.finish = Finish::Length;
    let model = Script::new().agent("triage", [reply]);

    let builder = sandbox.team().extend();
    let team = builder.update("triage", |root| root.model(model)).build();
    let thread = team.unwrap().thread(&sandbox.store(), "cut");
    thread.send("Which plans are there?").await.unwrap_err();
}
