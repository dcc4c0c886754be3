//! The inbox, and finding threads by their user and their words.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use handover::log::Entry;
use handover::store::{Listing, Order};
use handover::{Code, Decider, Message, Record, Store};
use serde_json::json;

use crate::support::sandbox::Sandbox;
use crate::support::stores::{found, listed, obedient_team, on_every_store};

const NONE: [&str; 0] = [];

on_every_store!(
    a_thread_is_found_by_what_was_said_and_whose_it_is,
    nothing_masked_or_blocked_is_found,
    a_customer_finds_only_what_they_may_see,
    the_inbox_has_the_longest_wait_first_and_says_what_is_needed,
    rare_and_common_words_give_the_same_pages_as_a_scan,
);

async fn a_thread_is_found_by_what_was_said_and_whose_it_is(store: Store) {
    let team = obedient_team("shop");
    let thread = team.thread(&store, "case-77").for_user("ana@example.com");
    let first = thread.send("Order ORD-1042 à Zürich, 我想退款");
    first
        .context(&json!({"plan": {"tier": "Gold", "seats": 12}}))
        .await
        .unwrap();
    thread.send("desk please").await.unwrap();
    let staff = team.thread(&store, "case-77");
    staff.reply("A courier is coming.", None).await.unwrap();
    team.thread(&store, "other").send("Order 9").await.unwrap();
    let log = store.log("case-77").await.unwrap();
    store.import("copy", &log).await.unwrap();

    let searches = [
        "ord-1042",
        "ZURICH courier",
        "退款",
        "Ana@Example.com",
        "gold 12",
    ];
    for words in searches {
        assert_eq!(found(&store, words).await, ["case-77", "copy"], "{words}");
    }
    assert_eq!(found(&store, "case-77 noted").await, ["case-77"]);
    assert_eq!(found(&store, "\"order\" -9* \0").await, ["other"]);
    for words in ["tier", "zurich OR 9", "1042 9", "ord:* & !x", "'); --", "*"] {
        assert_eq!(found(&store, words).await, NONE, "{words}");
    }

    let of_ana = Listing {
        user: Some("ana@example.com".into()),
        ..Listing::default()
    };
    assert_eq!(listed(&store, &of_ana).await, ["copy", "case-77"]);

    let many_words: String = (0..250).map(|number| format!("{number} ")).collect();
    team.thread(&store, "long").send(&many_words).await.unwrap();
    assert_eq!(found(&store, &many_words).await, ["long"]);
    let too_long = Listing {
        words: many_words.repeat(2),
        ..Listing::default()
    };
    let refusal = store.page(&too_long).await.unwrap_err();
    assert_eq!(refusal.code(), Code::InvalidInput);
}

async fn nothing_masked_or_blocked_is_found(store: Store) {
    let team = obedient_team("shop");
    let messages = [
        "Write to hidden@example.com",
        "rubbish hidden",
        "strict nonsense hidden",
        "strict card 4242424242424242",
        "leak it",
    ];
    for (number, message) in messages.into_iter().enumerate() {
        let thread = team.thread(&store, &format!("t{number}"));
        thread.send(message).await.unwrap();
    }

    for words in ["hidden", "4242424242424242", "swordfish"] {
        assert_eq!(found(&store, words).await, NONE, "{words}");
    }
    assert_eq!(found(&store, "write").await, ["t0"]);
    assert_eq!(found(&store, "card").await, ["t3"]);
}

async fn a_customer_finds_only_what_they_may_see(store: Store) {
    let team = obedient_team("shop");
    let thread = team.thread(&store, "t");
    let first = thread.send("lookup my kettle").user("ana");
    first.context(&json!({"risk": "fraud"})).await.unwrap();
    thread.send("fail now").await.unwrap_err();
    thread.settle(&[], None, Some("tiresome")).await.unwrap();
    thread.send("refund it").await.unwrap();

    for (words, expected) in [
        ("kettle", 1),
        ("kettle fraud", 0),
        ("tiresome", 0),
        ("ch_302", 0),
        ("warehouse", 0),
    ] {
        let listing = Listing {
            user: Some("ana".into()),
            words: words.into(),
            as_customer: true,
            ..Listing::default()
        };
        assert_eq!(listed(&store, &listing).await.len(), expected, "{words}");
    }
    assert_eq!(found(&store, "kettle fraud tiresome ch_302").await, ["t"]);
}

async fn the_inbox_has_the_longest_wait_first_and_says_what_is_needed(store: Store) {
    let team = obedient_team("shop");
    for word in ["desk", "hello", "refund", "fail"] {
        let _ = team.thread(&store, word).send(word).await;
        tokio::time::sleep(Duration::from_millis(3)).await;
    }
    let nudge = "Anyone there? ".repeat(30);
    team.thread(&store, "desk").send(&nudge).await.unwrap();
    let operator = team.thread(&store, "desk").by_operator("night shift");
    operator.reassign("desk").await.unwrap();

    let inbox = Listing {
        order: Order::Waiting,
        ..Listing::default()
    };
    assert_eq!(listed(&store, &inbox).await, ["desk", "refund", "fail"]);
    let threads = store.page(&inbox).await.unwrap();
    let [desk, refund, fail] = [0, 1, 2].map(|index| &threads[index].summary);

    assert_eq!(desk.holder.as_deref(), Some("night shift"));
    assert_eq!(desk.preview.message, Some(format!("{}…", &nudge[..199])));
    assert_eq!(refund.waits_for, Some(Decider::Operator));
    assert!(refund.preview.pending.as_ref().unwrap().contains("ch_302"));
    assert!(
        fail.preview
            .incident
            .as_ref()
            .unwrap()
            .contains("it is down")
    );
}

/// Each of the store's ways to search is taken: for a rare word, for common ones in the latest
/// threads, and for common ones that only old threads have, or none has together.
async fn rare_and_common_words_give_the_same_pages_as_a_scan(store: Store) {
    let text_of = |number: usize| {
        let age = if number < 2100 { "old" } else { "new" };
        format!("always {age} tenth{} number{number}", number % 10)
    };
    let import = async |number: usize| {
        let messages = vec![Message::user(text_of(number))];
        let log = [Record::new(0, Entry::Imported { messages })];
        store.import(&number.to_string(), &log).await
    };
    let imports = stream::iter(0..3300).map(import).buffer_unordered(64);
    imports.try_collect::<()>().await.unwrap();
    let all = listed(&store, &Listing::default()).await;

    for words in [
        "always",
        "old always",
        "tenth3 old",
        "old new",
        "number7 old",
    ] {
        let has_words = |id: &&String| {
            let text = text_of(id.parse().unwrap());
            words
                .split(' ')
                .all(|word| text.split(' ').any(|said| said == word))
        };
        let expected: Vec<String> = all.iter().filter(has_words).cloned().collect();
        assert_eq!(all_pages(&store, words).await, expected, "{words}");
    }
}

async fn all_pages(store: &Store, words: &str) -> Vec<String> {
    let mut listing = Listing {
        words: words.into(),
        limit: Some(400),
        ..Listing::default()
    };
    let mut ids = Vec::new();
    loop {
        let page = store.page(&listing).await.unwrap();
        ids.extend(page.iter().map(|thread| thread.id.to_string()));
        let Some(last) = page.last() else {
            return ids;
        };
        listing.after = Some(last.cursor());
        // These threads hide nothing, so a customer's search must agree.
        listing.as_customer = !listing.as_customer;
    }
}

#[tokio::test]
async fn the_words_of_a_run_that_was_cut_off_are_found() {
    let store = Store::memory();
    let run = obedient_team("shop")
        .thread(&store, "t")
        .send("hang with my kettle");

    let cut_off = tokio::time::timeout(Duration::from_millis(200), run).await;

    assert!(cut_off.is_err());
    assert_eq!(found(&store, "kettle").await, ["t"]);
}

#[tokio::test]
async fn the_command_lists_by_user_by_words_and_by_wait() {
    let sandbox = Sandbox::empty();
    let store = Store::sqlite(sandbox.path("db")).unwrap();
    let team = obedient_team("shop");
    for (id, user, message) in [("a", "ana", "my kettle"), ("b", "ben", "refund me")] {
        team.thread(&store, id)
            .send(message)
            .user(user)
            .await
            .unwrap();
    }

    for (options, expected) in [
        ("--user ben", "b"),
        ("--search '-KETTLE my'", "a"),
        ("--waits-for operator", "b"),
        ("--waiting --limit 1", "b"),
    ] {
        let listed = sandbox.handover(&format!("threads list --store db --json {options}"));
        let threads = &listed.json()["threads"];
        assert_eq!(threads.as_array().unwrap().len(), 1, "{options}");
        assert_eq!(threads[0]["id"], expected, "{options}");
    }
    sandbox
        .handover("threads list --store db --waiting")
        .assert_stdout_has("approve refund {");
}
