//! `handover serve`.

use std::io::IsTerminal;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use axum::serve::ListenerExt;
use handover::{CancellationToken, Code, Error};
use handover_server::{Server, Tokens};
use tokio::net::{TcpListener, TcpSocket};

use crate::args::{Options, ServeArgs};
use crate::output::{self, Exit};
use crate::signals::Signals;
use crate::telemetry::Telemetry;

const BACKLOG: u32 = 4096;
const LINK_LIFE_IN_A_TERMINAL: Duration = Duration::from_hours(8);
const LINK_LIFE_IN_A_LOG: Duration = Duration::from_mins(15);
/// How long clients get to read the last of their responses.
const LINGER: Duration = Duration::from_secs(2);

pub async fn serve(args: ServeArgs, options: &Options) -> Result<Exit, Error> {
    let file = options.team(&args.team)?;
    file.warnings
        .iter()
        .for_each(|warning| output::note(&format!("warning: {warning}\n")));
    let [application, operator] =
        ["HANDOVER_TOKEN", "HANDOVER_OPERATOR_TOKEN"].map(Token::from_env);
    let tokens = Tokens::new(&application.value, &operator.value)?;
    let (team, store, telemetry) = (
        file.team,
        options.new_or_existing_store().await?,
        Telemetry::from_env()?,
    );
    let (listener, address) = listen(&args.listen).await.map_err(|error| {
        Error::new(
            Code::InvalidInput,
            format!("cannot listen on {}: {error}", args.listen),
            "give --listen a free HOST:PORT",
        )
    })?;
    allow_many_connections();
    team.prepare().await;

    let mut server = Server::builder(team.clone(), store, tokens.clone())
        .show_tools(args.show_tools)
        .max_runs(args.max_runs.get())
        .on_trouble(|error| output::note(&format!("error: {error}")));
    if let Some(telemetry) = &telemetry {
        server = server.trace(telemetry.tracer(), telemetry.with_text);
    }
    let (server, mut signals, drained) =
        (server.start(), Signals::listen(), CancellationToken::new());
    announce(address, &tokens, &application, &operator);

    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    // A bare router would be built anew for each connection.
    let routes = server.router().into_make_service();
    let http =
        axum::serve(listener, routes).with_graceful_shutdown(drained.clone().cancelled_owned());
    let http = tokio::spawn(http.into_future());
    signals.next().await;
    output::note(&format!(
        "finishing the runs at work, for up to {}",
        humantime::format_duration(args.drain_timeout)
    ));
    tokio::select! {
        () = server.drain(args.drain_timeout) => {}
        () = signals.next() => server.drain(Duration::ZERO).await,
    }
    drained.cancel();
    let _ = tokio::time::timeout(LINGER, http).await;
    team.shutdown().await;
    telemetry.into_iter().for_each(Telemetry::flush);
    Ok(Exit::Success)
}

struct Token {
    variable: &'static str,
    value: String,
    is_generated: bool,
}

impl Token {
    fn from_env(variable: &'static str) -> Self {
        let given = std::env::var_os(variable).filter(|value| !value.is_empty());
        let is_generated = given.is_none();
        Self {
            variable,
            value: given.map_or_else(Tokens::generate, |it| it.to_string_lossy().into()),
            is_generated,
        }
    }
}

async fn listen(address: &str) -> std::io::Result<(TcpListener, SocketAddr)> {
    let address = tokio::net::lookup_host(address)
        .await?
        .next()
        .ok_or(std::io::ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    let address = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, address))
}

/// Each streamed run has two sockets, and the usual soft limit is 1,024 files.
fn allow_many_connections() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: limit.maximum,
                ..limit
            },
        );
    }
}

/// A token that was given is never printed. Nor is a pass for it where the output is probably a log of a server that
/// others can reach.
fn announce(mut address: SocketAddr, tokens: &Tokens, application: &Token, operator: &Token) {
    let mut lines = vec![format!("listening on http://{address}")];
    let generated = [application, operator]
        .into_iter()
        .filter(|token| token.is_generated);
    lines.extend(generated.map(|token| format!("{}={}", token.variable, token.value)));

    let life = match std::io::stderr().is_terminal() {
        true => Some(LINK_LIFE_IN_A_TERMINAL),
        false => address.ip().is_loopback().then_some(LINK_LIFE_IN_A_LOG),
    };
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let pass = match operator.is_generated {
        true => Some(operator.value.clone()),
        false => life.map(|life| tokens.operator_pass(life)),
    };
    lines.push(format!(
        "open http://{address}/{}",
        pass.map(|pass| format!("#token={pass}"))
            .unwrap_or_default()
    ));
    output::note(&lines.join("\n"));
}
