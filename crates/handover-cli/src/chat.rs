//! A conversation in the terminal.

use handover::{Code, Error, EventKind, Outcome, Pending, Run, Status, Thread};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use crate::args::{ChatArgs, Options};
use crate::output::{self, Exit};
use crate::runs::{self, Speakers, watch};
use crate::signals::Signals;

const HELP: &str =
    "/to AGENT gives the thread to an agent, /resume retries a failed run, /quit or Ctrl-D leaves.";

pub async fn chat(args: ChatArgs, options: &Options) -> Result<Exit, Error> {
    let (team, store) = (
        options.team(&args.conversation.team)?.team,
        options.new_or_existing_store().await?,
    );
    let thread = team.thread(&store, &args.conversation.thread_id());
    let mut chat = Chat {
        thread,
        args: &args,
        options,
        editor: Some(DefaultEditor::new().map_err(terminal_error)?),
        pending: Vec::new(),
    };
    output::note(&format!("thread {}\n{HELP}", chat.thread.id()));

    team.prepare().await;

    // Earlier lines come from the thread. A history file would keep what the guardrails masked or blocked.
    match store.snapshot(chat.thread.id()).await {
        Ok(earlier) => {
            for event in earlier.events() {
                if let EventKind::RunStart { message, .. } = &event.kind {
                    chat.remember(message);
                }
            }
            chat.pending = earlier
                .outcome()
                .map(|outcome| outcome.pending)
                .unwrap_or_default();
        }
        Err(error) if error.code() == Code::UnknownThread => {}
        Err(error) => return Err(error),
    }
    #[cfg(unix)]
    let terminal = rustix::termios::tcgetattr(std::io::stdin());
    let result = chat.converse().await;
    if let Some(call) = chat.pending.first() {
        output::note(&format!(
            "{} still waits for approval; come back with --thread {}",
            call.tool,
            chat.thread.id()
        ));
    }
    runs::wind_up(&team, &store).await;
    if chat.editor.is_none() {
        // A signal came while a line was being read, and that read would keep the runtime from ending, and the
        // terminal raw.
        #[cfg(unix)]
        let _ = terminal.and_then(|it| {
            rustix::termios::tcsetattr(std::io::stdin(), rustix::termios::OptionalActions::Now, &it)
        });
        std::process::exit(Exit::Stopped as i32);
    }
    result.map(|()| Exit::Success)
}

struct Chat<'a> {
    thread: Thread,
    args: &'a ChatArgs,
    options: &'a Options,
    /// Away while a line is being read.
    editor: Option<DefaultEditor>,
    pending: Vec<Pending>,
}

impl Chat<'_> {
    async fn converse(&mut self) -> Result<(), Error> {
        loop {
            if let Some(call) = self.pending.first().cloned() {
                output::note(&format!(
                    "{} {}\n({})",
                    call.tool, call.arguments, call.reason
                ));
                let Some(answer) = self.read("approve? [y, or n and a reason] ").await? else {
                    return Ok(());
                };
                let (word, reason) = answer.split_once([' ', ',']).unwrap_or((&answer, ""));
                let run = match word.to_lowercase().as_str() {
                    // "Yes, but only half" is no approval of the whole.
                    "y" | "yes" if reason.is_empty() => self.thread.approve(),
                    "n" | "no" => self.thread.deny(),
                    "/quit" | "/exit" => return Ok(()),
                    _ => continue,
                };
                let run = run.call(&call.id).by(self.args.who.name());
                self.show(if reason.is_empty() {
                    run
                } else {
                    run.reason(reason.trim())
                })
                .await;
                continue;
            }
            let Some(line) = self.read("you> ").await? else {
                return Ok(());
            };
            self.remember(&line);
            match line.split_once(' ').unwrap_or((&line, "")) {
                ("", _) => {}
                ("/quit" | "/exit", _) => return Ok(()),
                ("/resume", _) => self.show(self.thread.resume()).await,
                ("/to", agent) => match self.thread.reassign(agent.trim()).await {
                    Ok(()) => output::note(&format!("the thread is with {agent}")),
                    Err(error) => output::note(&format!("error: {error}")),
                },
                (word, "")
                    if word
                        .strip_prefix('/')
                        .is_some_and(|it| it.chars().all(char::is_alphabetic)) =>
                {
                    output::note(HELP)
                }
                _ => {
                    self.show(self.args.conversation.configure(self.thread.send(&line))?)
                        .await
                }
            }
        }
    }

    /// A failed run does not end the conversation.
    async fn show<Kind>(&mut self, run: Run<Kind>) {
        self.pending.clear();
        match watch(run, self.options, Speakers::Named).await {
            Ok(outcome) => self.take_in(outcome),
            Err(error) => drop(output::failure(&error, self.options)),
        }
    }

    fn take_in(&mut self, outcome: Outcome) {
        if self.options.json {
            output::json(&outcome);
        }
        if outcome.status == Status::WithHuman {
            output::note(&format!(
                "{} is a person, who answers with `handover reply`; your messages are kept",
                outcome.agent
            ));
        }
        self.pending = outcome.pending;
    }

    fn remember(&mut self, line: &str) {
        if let Some(editor) = &mut self.editor {
            let _ = editor.add_history_entry(handover::printable(line));
        }
    }

    /// A line, or none when the user leaves. It is read on another thread, so that tool servers stay served.
    async fn read(&mut self, prompt: &'static str) -> Result<Option<String>, Error> {
        let (Some(mut editor), mut signals) = (self.editor.take(), Signals::listen()) else {
            return Ok(None);
        };
        let reading = tokio::task::spawn_blocking(move || (editor.readline(prompt), editor));
        let (line, editor) = tokio::select! {
            Ok(read) = reading => read,
            () = signals.next() => return Ok(None),
        };
        self.editor = Some(editor);
        match line {
            Ok(line) => Ok(Some(line.trim().into())),
            Err(ReadlineError::Interrupted) => {
                output::note("Ctrl-D leaves.");
                Ok(Some(String::new()))
            }
            Err(ReadlineError::Eof) => Ok(None),
            Err(error) => Err(terminal_error(error)),
        }
    }
}

fn terminal_error(error: ReadlineError) -> Error {
    Error::new(
        Code::InvalidInput,
        format!("the terminal cannot be read: {error}"),
        "use `handover run` instead",
    )
}
