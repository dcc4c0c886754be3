//! Times the inbox and searches by words in a large store, and what the index adds to a run.

mod runs;

use std::time::Instant;

use common::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use handover::log::Entry;
use handover::store::{Backend, Listing, Order, Postgres, Sqlite};
use handover::{Agent, Record, Reply, Script, Store, Team};

use crate::measure::measure;

/// The number of imports that are under way at once, and so share a transaction or a sync.
pub const IMPORTS_AT_ONCE: usize = 256;

/// As many threads as the server asks for, to fill a page of 100.
const PAGE_SIZE: usize = 101;

const WORDS_PER_MESSAGE: u64 = 30;

/// The searches by words, with what is special about each.
const SEARCHES: [(&str, &str); 9] = [
    ("an order number", "ORD-4217"),
    ("a word that no thread has", "xylophone"),
    ("a word in 1% of threads", "batch7"),
    ("a word in 5%", "region3"),
    ("a word in all", "invoice"),
    ("three words in all", "my invoice please"),
    ("a rare word and one in all", "4217 invoice"),
    ("a word in the older half only", "spring"),
    ("two words, each in half, never together", "spring autumn"),
];

/// Measures a SQLite file, and any Postgres database, with so many threads.
pub async fn report(threads: usize, postgres: Option<&str>) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("db");
    print_table("SQLite", threads, async || Ok(Sqlite::open(&path)?)).await?;

    if let Some(url) = postgres {
        print_table("Postgres", threads, async || {
            Ok(Postgres::connect(url).await?)
        })
        .await?;
    }
    Ok(())
}

async fn print_table<B: Backend>(
    name: &str,
    threads: usize,
    open: impl AsyncFn() -> Result<B>,
) -> Result<()> {
    let store = Store::new(open().await?);
    // A database that an earlier measurement has filled is used as it is.
    if store.snapshot("t0").await.is_err() {
        let start = Instant::now();
        fill(&store, threads).await?;
        eprintln!("Filling {name} took {:.0?}.", start.elapsed());
    }

    println!("\n| {name}, {threads} threads | found | ms |");
    println!("| --- | ---: | ---: |");
    for (what, listing) in listings() {
        let found = store.page(&listing).await?.len();
        let cost = measure(1, async || Ok(store.page(&listing).await.map(drop)?)).await?;
        println!("| {what} | {found} | {:.1} |", cost.wall_ms);
    }
    runs::report(open).await
}

fn listings() -> Vec<(&'static str, Listing)> {
    let page = Listing {
        limit: Some(PAGE_SIZE),
        ..Listing::default()
    };
    let inbox = Listing {
        order: Order::Waiting,
        ..page.clone()
    };
    let inbox_by_word = Listing {
        words: "invoice".into(),
        ..inbox.clone()
    };
    let own_by_word = Listing {
        user: Some("user42".into()),
        words: "invoice".into(),
        as_customer: true,
        ..page.clone()
    };

    let mut listings = vec![
        ("the inbox", inbox),
        ("the inbox, by a word in all", inbox_by_word),
        ("a customer's own, by a word in all", own_by_word),
    ];
    for (what, words) in SEARCHES {
        let mut listing = page.clone();
        listing.words = words.into();
        listings.push((what, listing));
    }
    listings
}

/// Imports the threads `t0`, `t1` and so on. One in ten waits for a person.
async fn fill(store: &Store, threads: usize) -> Result<()> {
    let script = Script::from_fn(|_| Ok(Reply::say("I have sent it again, and it is paid.")));
    let team = Team::builder(script)
        .root(Agent::new("billing").handoff("desk"))
        .agent(Agent::human("desk"))
        .build()?;
    let completed = team.run("Hello.").await?.log;
    let waiting = team.run("Hello.").to("desk").await?.log;

    let import = async |number: usize| {
        let template = if number % 10 == 7 {
            &waiting
        } else {
            &completed
        };
        let log = personalize(template, number, threads);
        store.import(&format!("t{number}"), &log).await
    };
    let imports = stream::iter(0..threads).map(import);
    imports
        .buffer_unordered(IMPORTS_AT_ONCE)
        .try_collect::<()>()
        .await?;
    Ok(())
}

/// Returns a copy of a log with a user, a message and a time of its own.
fn personalize(template: &[Record], number: usize, threads: usize) -> Vec<Record> {
    let mut log = Vec::new();
    for record in template {
        let mut entry = record.entry.clone();
        if let Entry::RunStarted(start) = &mut entry {
            start.user = Some(format!("user{}", number / 4).into());
            start.message = message(number, threads).into();
        }
        log.push(Record::new(record.at + number as u64, entry));
    }
    log
}

fn message(number: usize, threads: usize) -> String {
    let season = if number < threads / 2 {
        "spring"
    } else {
        "autumn"
    };
    let batch = number % 100;
    let region = number % 20;
    let mut text =
        format!("Please send my {season} invoice for ORD-{number}, batch{batch} region{region}.");

    // As in a language, a few of these 65,536 words are in most messages, and most are in few.
    for place in 0..WORDS_PER_MESSAGE {
        let seed = number as u64 * WORDS_PER_MESSAGE + place;
        let scattered = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let rank = (scattered >> 48) >> (place % 16);
        text += &format!(" word{rank}");
    }
    text
}
