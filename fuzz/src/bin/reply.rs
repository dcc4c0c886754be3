//! Serves the input as a provider's response. The first byte chooses the protocol and the status.
//!
//! Any body must give a reply or an error, and what the run leaves in the log must read back.
#![no_main]

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{LazyLock, Mutex};
use std::thread;

use handover::{Agent, Protocol, Provider, Record, Team};
use handover_fuzz::block_on;

const PROTOCOLS: [Protocol; 4] = [
    Protocol::Chat,
    Protocol::Responses,
    Protocol::Anthropic,
    Protocol::Gemini,
];

/// These bits of the first byte are an index into [`PROTOCOLS`].
const PROTOCOL_BITS: u8 = 0b011;

/// This bit of the first byte gives the response an error status.
const ERROR_BIT: u8 = 0b100;

/// The response that every request gets.
static RESPONSE: Mutex<Vec<u8>> = Mutex::new(Vec::new());

/// A team for each protocol, each with a server of its own.
static TEAMS: LazyLock<[Team; 4]> = LazyLock::new(|| PROTOCOLS.map(team));

fn team(protocol: Protocol) -> Team {
    let provider = Provider::new("p", protocol, &start_server()).unwrap();
    Team::builder(provider.retries(0).model("m"))
        .root(Agent::new("a"))
        .max_turns(2)
        .build()
        .unwrap()
}

/// Starts a server on a thread of its own, and returns the server's URL.
fn start_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());

    thread::spawn(move || {
        for connection in listener.incoming() {
            // The client hangs up on a response that it cannot read.
            let _ = serve(&connection.unwrap());
        }
    });
    url
}

/// Answers each request on a connection, until the client closes the connection.
fn serve(mut connection: &TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(connection);

    while let Some(body_length) = read_head(&mut reader)? {
        let mut body = vec![0; body_length];
        reader.read_exact(&mut body)?;

        let response = RESPONSE.lock().unwrap().clone();
        connection.write_all(&response)?;
    }
    Ok(())
}

/// Reads the head of a request, and returns the length of its body. Returns `None` at the end.
fn read_head(reader: &mut impl BufRead) -> io::Result<Option<usize>> {
    let mut body_length = None;
    for line in reader.lines() {
        let line = line?;
        if line.is_empty() {
            break;
        }
        if let Some(value) = line.strip_prefix("content-length: ") {
            body_length = value.parse().ok();
        }
    }
    Ok(body_length)
}

fn http_response(status: u16, body: &[u8]) -> Vec<u8> {
    let media_type = if body.starts_with(b"{") {
        "application/json"
    } else {
        "text/event-stream"
    };
    let length = body.len();
    let head = format!(
        "HTTP/1.1 {status} \r\ncontent-type: {media_type}\r\ncontent-length: {length}\r\n\r\n"
    );
    [head.as_bytes(), body].concat()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((choice, body)) = bytes.split_first() else {
        return;
    };
    let team = &TEAMS[usize::from(choice & PROTOCOL_BITS)];
    let status = if choice & ERROR_BIT == 0 { 200 } else { 400 };
    *RESPONSE.lock().unwrap() = http_response(status, body);

    // A run asks for a streamed reply only if someone listens to its events.
    let run = team.run("Hello.").on_event(|_| {});
    let outcome = match block_on(run) {
        Ok(outcome) => outcome,
        Err(error) => error.outcome().unwrap().clone(),
    };

    let mut read_back = Vec::new();
    for record in &outcome.log {
        read_back.push(Record::decode(&record.encode()).unwrap());
    }
    team.carry(&read_back).unwrap();
});
