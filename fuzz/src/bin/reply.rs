//! Any body is a reply or an error in each protocol, and what a reply leaves in the log can be read back. The first
//! byte chooses the protocol and the status.
#![no_main]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{LazyLock, Mutex};

use handover::{Agent, Protocol, Provider, Record, Team};
use handover_fuzz::block_on;

static RESPONSE: Mutex<Vec<u8>> = Mutex::new(Vec::new());

static TEAMS: LazyLock<[Team; 4]> = LazyLock::new(|| {
    [
        Protocol::Chat,
        Protocol::Responses,
        Protocol::Anthropic,
        Protocol::Gemini,
    ]
    .map(|protocol| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let provider = Provider::new(
            "p",
            protocol,
            &format!("http://{}", listener.local_addr().unwrap()),
        )
        .unwrap();
        std::thread::spawn(move || {
            listener
                .incoming()
                .for_each(|connection| drop(serve(connection.unwrap())))
        });
        Team::builder(provider.retries(0).model("m"))
            .root(Agent::new("a"))
            .max_turns(2)
            .build()
            .unwrap()
    })
});

fn serve(connection: std::net::TcpStream) -> Option<std::io::Error> {
    let mut reader = BufReader::new(&connection);
    loop {
        let head = reader
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        let length = head
            .filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
            .last()?;
        reader.read_exact(&mut vec![0; length]).ok()?;
        (&connection)
            .write_all(&RESPONSE.lock().unwrap().clone())
            .ok()?;
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((choice, body)) = bytes.split_first() else {
        return;
    };
    let status = if choice & 4 == 0 { 200 } else { 400 };
    let media_type = if body.starts_with(b"{") {
        "application/json"
    } else {
        "text/event-stream"
    };
    let head = format!(
        "HTTP/1.1 {status} \r\ncontent-type: {media_type}\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    *RESPONSE.lock().unwrap() = [head.as_bytes(), body].concat();

    let team = &TEAMS[usize::from(choice & 3)];
    let outcome = block_on(team.run("Hello.").on_event(|_| {}))
        .unwrap_or_else(|error| error.outcome().unwrap().clone());
    let stored: Vec<_> = outcome
        .log
        .iter()
        .map(|record| Record::decode(&record.encode()).unwrap())
        .collect();
    team.carry(&stored).unwrap();
});
