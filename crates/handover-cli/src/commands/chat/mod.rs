//! `handover chat`: a conversation in the terminal.

mod line_reader;

use std::ops::ControlFlow;
use std::process;

use handover::{Code, Error, EventKind, Pending, Run, Status, Store, Thread, UserMessage};

use self::line_reader::LineReader;
use super::run;
use crate::args::ChatArgs;
use crate::exit::Exit;
use crate::options::Options;
use crate::output;
use crate::watch::{AgentNames, watch};

const HELP: &str =
    "/to AGENT gives the thread to an agent, /resume retries a failed run, /quit or Ctrl-D leaves.";

/// Holds a conversation until the user leaves.
pub async fn chat(args: &ChatArgs, options: &Options) -> Result<Exit, Error> {
    let team = options.load_team(&args.send.team)?.team;
    let store = options.store.open_or_create().await?;
    let mut chat = Chat {
        thread: team.thread(&store, &run::thread_id(&args.send)),
        args,
        options,
        reader: LineReader::new()?,
        pending: Vec::new(),
    };
    output::note(&format!("thread {}\n{HELP}", chat.thread.id()));

    team.prepare().await;
    chat.restore(&store).await?;
    let result = chat.converse().await;

    if let Some(call) = chat.pending.first() {
        let advice = format!("come back with --thread {}", chat.thread.id());
        output::note(&format!("{} still waits for approval; {advice}", call.tool));
    }
    run::shut_down(&team, &store).await;

    // A read that a signal cut short never returns, and the runtime would wait for it.
    if chat.reader.is_blocked() {
        chat.reader.restore_terminal();
        process::exit(Exit::Stopped.code().into());
    }
    result?;
    Ok(Exit::Success)
}

/// The state of a conversation between two prompts.
struct Chat<'a> {
    thread: Thread,
    args: &'a ChatArgs,
    options: &'a Options,
    reader: LineReader,
    /// The calls that must be approved or denied before the next message.
    pending: Vec<Pending>,
}

impl Chat<'_> {
    /// Takes the earlier messages and the pending calls from the thread, if it exists.
    ///
    /// The editor's history comes from the thread, because a history file would keep what the
    /// guardrails masked or blocked.
    async fn restore(&mut self, store: &Store) -> Result<(), Error> {
        let snapshot = match store.snapshot(self.thread.id()).await {
            Ok(snapshot) => snapshot,
            Err(error) if error.code() == Code::UnknownThread => return Ok(()),
            Err(error) => return Err(error),
        };

        for event in snapshot.events() {
            if let EventKind::RunStart { message, .. } = &event.kind {
                self.reader.add_to_history(message);
            }
        }
        if let Some(outcome) = snapshot.outcome() {
            self.pending = outcome.pending;
        }
        Ok(())
    }

    /// Prompts for approvals and messages until the user leaves.
    async fn converse(&mut self) -> Result<(), Error> {
        loop {
            let flow = match self.pending.first().cloned() {
                Some(call) => self.prompt_for_approval(&call).await?,
                None => self.prompt_for_message().await?,
            };
            if flow.is_break() {
                return Ok(());
            }
        }
    }

    /// Asks about one pending call. An answer that is neither yes nor no leaves the call pending.
    async fn prompt_for_approval(&mut self, call: &Pending) -> Result<ControlFlow<()>, Error> {
        let description = format!("{} {}\n({})", call.tool, call.arguments, call.reason);
        output::note(&description);
        let Some(line) = self.reader.read("approve? [y, or n and a reason] ").await? else {
            return Ok(ControlFlow::Break(()));
        };

        let (answer, reason) = line.split_once([' ', ',']).unwrap_or((&line, ""));
        let mut run = match answer.to_lowercase().as_str() {
            // "Yes, but only half" is no approval of the whole call.
            "y" | "yes" if reason.is_empty() => self.thread.approve(),
            "n" | "no" => self.thread.deny(),
            "/quit" | "/exit" => return Ok(ControlFlow::Break(())),
            _ => return Ok(ControlFlow::Continue(())),
        };
        run = run.call(&call.id).by(self.args.operator.name());
        if !reason.is_empty() {
            run = run.reason(reason.trim());
        }

        self.perform(run).await;
        Ok(ControlFlow::Continue(()))
    }

    /// Reads one line, and either sends it or executes it as a command.
    async fn prompt_for_message(&mut self) -> Result<ControlFlow<()>, Error> {
        let Some(line) = self.reader.read("you> ").await? else {
            return Ok(ControlFlow::Break(()));
        };
        self.reader.add_to_history(&line);

        match Line::parse(&line) {
            Line::Empty => {}
            Line::Quit => return Ok(ControlFlow::Break(())),
            Line::Resume => self.perform(self.thread.resume()).await,
            Line::Reassign { agent } => self.reassign(agent).await,
            Line::UnknownCommand => output::note(HELP),
            Line::Message => {
                let run = run::send(&self.thread, UserMessage::new(&line), &self.args.send)?;
                self.perform(run).await;
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn reassign(&self, agent: &str) {
        match self.thread.reassign(agent.trim()).await {
            Ok(()) => output::note(&format!("the thread is with {agent}")),
            Err(error) => output::note(&format!("error: {error}")),
        }
    }

    /// Performs a run and shows it. A failed run does not end the conversation.
    async fn perform<Kind>(&mut self, run: Run<Kind>) {
        self.pending.clear();
        let outcome = match watch(run, self.options, AgentNames::Shown).await {
            Ok(outcome) => outcome,
            Err(error) => {
                output::error(&error, self.options);
                return;
            }
        };

        if self.options.json {
            output::json(&outcome);
        }
        if outcome.status == Status::WithHuman {
            let person = &outcome.agent;
            output::note(&format!(
                "{person} is a person, who answers with `handover reply`; your messages are kept"
            ));
        }
        self.pending = outcome.pending;
    }
}

/// What a line at the message prompt asks for.
enum Line<'a> {
    Empty,
    Quit,
    Resume,
    Reassign { agent: &'a str },
    UnknownCommand,
    Message,
}

impl<'a> Line<'a> {
    fn parse(line: &'a str) -> Self {
        let (first_word, rest) = line.split_once(' ').unwrap_or((line, ""));
        match first_word {
            "" => Self::Empty,
            "/quit" | "/exit" => Self::Quit,
            "/resume" => Self::Resume,
            "/to" => Self::Reassign { agent: rest },
            word if rest.is_empty() && looks_like_a_command(word) => Self::UnknownCommand,
            _ => Self::Message,
        }
    }
}

/// Returns whether `word` is a slash and then only letters. A path such as `/var/log` is not.
fn looks_like_a_command(word: &str) -> bool {
    word.strip_prefix('/')
        .is_some_and(|name| name.chars().all(char::is_alphabetic))
}
