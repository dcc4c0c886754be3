//! The commands that start or go on with a run, and how a run is shown.

use std::sync::Mutex;

use handover::{
    CancellationToken, Error, Event, EventKind, Outcome, Run, Sending, Status, Store, Team, Thread,
    Tracer,
};

use crate::args::{ApproveArgs, Conversation, DEFAULT_STORE, Options, RunArgs, Target};
use crate::input;
use crate::output::{self, Exit};
use crate::signals::Signals;

pub async fn run(args: RunArgs, options: &Options) -> Result<Exit, Error> {
    let RunArgs {
        conversation,
        message,
        to,
        key,
        attach,
    } = args;
    let team = options.team(&conversation.team)?.team;
    let mut message = handover::UserMessage::new(input::message(&message)?);
    message.attachments = attach
        .iter()
        .map(|path| input::attachment(path))
        .collect::<Result<_, _>>()?;

    let store = options.new_or_existing_store().await?;
    let thread = team.thread(&store, &conversation.thread_id());
    let mut run = conversation.configure(thread.send(message))?;
    if let Some(agent) = to {
        run = run.to(&agent);
    }
    if let Some(key) = key {
        run = run.key(&key);
    }
    if conversation.thread.is_none() && !options.json && !options.events {
        output::note(&format!("thread {}", thread.id()));
    }
    let result = watch(run, options, Speakers::Unnamed).await;
    wind_up(&team, &store).await;
    Ok(conclude(&result?, &conversation.team, options))
}

pub async fn approve(args: ApproveArgs, options: &Options) -> Result<Exit, Error> {
    go_on(&args.target, options, |thread| {
        let run = if args.deny {
            thread.deny()
        } else {
            thread.approve()
        }
        .by(args.who.name());
        let run = args.call.iter().fold(run, |run, id| run.call(id));
        args.reason
            .iter()
            .fold(run, |run, reason| run.reason(reason))
    })
    .await
}

pub async fn go_on<Kind>(
    target: &Target,
    options: &Options,
    start: impl FnOnce(&Thread) -> Run<Kind>,
) -> Result<Exit, Error> {
    let team = options.team(&target.team)?.team;
    let store = options.store().await?;
    let result = watch(
        start(&team.thread(&store, &target.thread)),
        options,
        Speakers::Unnamed,
    )
    .await;
    wind_up(&team, &store).await;
    Ok(conclude(&result?, &target.team, options))
}

/// Tells the team's `notify` URL of what now waits, and stops its servers.
pub async fn wind_up(team: &Team, store: &Store) {
    if let (Err(error), ()) = tokio::join!(team.send_notices(store), team.shutdown()) {
        output::note(&format!("warning: {error}"));
    }
}

impl Conversation {
    pub fn thread_id(&self) -> String {
        self.thread
            .clone()
            .unwrap_or_else(|| handover::new_id().into())
    }

    pub fn configure(&self, mut run: Run<Sending>) -> Result<Run<Sending>, Error> {
        if let Some(json) = &self.context {
            run = run.context(&input::context(json)?);
        }
        run = self.max_turns.into_iter().fold(run, Run::max_turns);
        Ok(self.max_handoffs.into_iter().fold(run, Run::max_handoffs))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Speakers {
    Named,
    Unnamed,
}

/// Does a run, showing it as the options ask. Ctrl-C, or a request to terminate, cancels it.
pub async fn watch<Kind>(
    run: Run<Kind>,
    options: &Options,
    speakers: Speakers,
) -> Result<Outcome, Error> {
    let (stop, mut signals) = (CancellationToken::new(), Signals::listen());
    let run = match (options.events, options.json) {
        (true, _) => run.on_event(output::json),
        (_, true) => run,
        _ => {
            let screen = Mutex::new(Screen {
                tracer: Tracer::stderr(),
                speakers,
                is_speaking: false,
                said: String::new(),
            });
            run.on_event(move |event| {
                screen
                    .lock()
                    .into_iter()
                    .for_each(|mut screen| screen.show(event))
            })
        }
    };
    let mut run = run.cancel_on(stop.clone()).into_future();
    loop {
        tokio::select! {
            result = &mut run => return result,
            () = signals.next() => stop.cancel(),
        }
    }
}

/// The answer on standard output, and the trace on standard error.
struct Screen {
    tracer: Tracer,
    speakers: Speakers,
    is_speaking: bool,
    /// The latest text on the screen.
    said: String,
}

impl Screen {
    fn show(&mut self, event: &Event) {
        if let EventKind::TextDelta { text } = &event.kind {
            return self.say(&event.agent, text);
        }
        // Output under a schema, or of a run that had finished before, comes with no deltas.
        if let EventKind::RunFinish {
            output: Some(output),
            ..
        } = &event.kind
            && output.as_str() != self.said
        {
            self.end_line();
            self.say(&event.agent, output.as_str());
        }
        self.end_line();
        self.tracer.show(event);
    }

    fn say(&mut self, agent: &str, text: &str) {
        if !std::mem::replace(&mut self.is_speaking, true) {
            self.said.clear();
            if self.speakers == Speakers::Named {
                output::text(&format!("{agent}> "));
            }
        }
        self.said.push_str(text);
        output::text(text);
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.is_speaking) && !self.said.ends_with('\n') {
            output::text("\n");
        }
    }
}

/// As one word for a shell.
fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

fn conclude(outcome: &Outcome, team: &std::path::Path, options: &Options) -> Exit {
    let store = Some(options.store.to_string()).filter(|store| store != DEFAULT_STORE);
    let given = [
        ("thread", outcome.thread.as_deref()),
        ("store", store.as_deref()),
        ("model", options.model.as_deref()),
    ];
    let option = |(name, value): (_, Option<&str>)| {
        value.map(|value| {
            format!(
                " --{name}{}{}",
                if value.starts_with('-') { '=' } else { ' ' },
                quoted(value)
            )
        })
    };
    let target =
        quoted(&team.to_string_lossy()) + &given.into_iter().filter_map(option).collect::<String>();
    match outcome.status {
        _ if options.json => output::json(outcome),
        _ if options.events => {}
        Status::Suspended => {
            for call in &outcome.pending {
                output::note(&format!(
                    "pending {}: {} {}",
                    call.id, call.tool, call.arguments
                ));
            }
            output::note(&format!("to go on: handover approve {target} [--deny]"));
        }
        Status::WithHuman => output::note(&format!(
            "to answer as {}: handover reply {target} TEXT [--to AGENT]",
            outcome.agent
        )),
        _ => {}
    }
    outcome.status.into()
}
