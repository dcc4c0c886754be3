//! `handover chat`: a conversation in the terminal.

mod line_reader;

use std::ops::ControlFlow;
use std::process;

use handover::store::QueuedMessage;
use handover::{Decider, Error, EventKind, Incident, Pending, Run, Status, UserMessage};

use self::line_reader::LineReader;
use super::session::Session;
use super::standing::{Standing, describe_queued};
use super::{outcome, run, takeover};
use crate::args::ChatArgs;
use crate::exit::Exit;
use crate::options::Options;
use crate::output;
use crate::watch::{AgentNames, Screen, watch};

const HELP: &str =
    "/to AGENT gives the thread to an agent, /resume retries a failed run, /quit or Ctrl-D leaves.";

/// Holds a conversation until the user leaves.
pub async fn chat(args: &ChatArgs, options: &Options) -> Result<Exit, Error> {
    let team = options.load_team(&args.send.team)?.team;
    let mut chat = Chat {
        session: Session::open_or_create(team, &args.send, options).await?,
        args,
        reader: LineReader::new()?,
        standing: Standing::default(),
    };
    output::note(&format!("thread {}\n{HELP}", chat.session.thread.id()));

    chat.session.team.prepare().await;
    let result = chat.converse().await;

    if let Some(call) = chat.standing.pending().first() {
        let advice = format!("come back with --thread {}", chat.session.thread.id());
        let awaited = match call.decider {
            Decider::Operator => "approval",
            Decider::User => "your answer",
        };
        output::note(&format!(
            "{} still waits for {awaited}; {advice}",
            call.tool
        ));
    }
    chat.session.shut_down().await;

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
    session: Session<'a>,
    args: &'a ChatArgs,
    reader: LineReader,
    /// Where the thread stood when it was last read.
    standing: Standing,
}

impl Chat<'_> {
    /// Takes the earlier messages from the thread, and shows what on it needs a person.
    ///
    /// The editor's history comes from the thread, because a history file would keep what the
    /// guardrails masked or blocked.
    async fn restore(&mut self) -> Result<(), Error> {
        let standing = self.session.standing().await?;
        for event in standing.snapshot.events() {
            if let EventKind::RunStart { message, .. } | EventKind::MessageJoined { message, .. } =
                &event.kind
            {
                self.reader.add_to_history(message);
            }
        }
        // The next line answers the question, so the user must have seen it.
        if let Some(question) = standing.question() {
            let agent = standing.snapshot.agent().unwrap_or_default();
            output::note(&output::labelled(agent, &question));
        }
        self.update(standing);
        Ok(())
    }

    /// Takes note of where the thread stands, and shows the incidents and messages that are new.
    fn update(&mut self, standing: Standing) {
        let known = self.standing.snapshot.incidents();
        let mut incidents: Vec<Incident> = standing.snapshot.incidents();
        incidents.retain(|incident| !known.contains(incident));
        outcome::print_incidents(&self.session, &incidents);

        for message in self.unseen_messages(&standing) {
            output::note(&describe_queued(message));
        }
        self.standing = standing;
    }

    /// Returns the queued messages of `standing` that have not been shown.
    fn unseen_messages<'s>(&self, standing: &'s Standing) -> Vec<&'s QueuedMessage> {
        let seen = &self.standing.queued;
        let queued = standing.queued.iter();
        queued.filter(|message| !seen.contains(message)).collect()
    }

    /// Prompts for approvals and messages until the user leaves.
    async fn converse(&mut self) -> Result<(), Error> {
        self.restore().await?;
        loop {
            // A question to the user is answered like any other, with a message.
            let is_asking = self.standing.question().is_some();
            let flow = match self.standing.pending().first() {
                Some(call) if !is_asking => self.prompt_for_approval(call).await?,
                _ => self.prompt_for_message().await?,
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
            "y" | "yes" if reason.is_empty() => {
                if self.user_has_written_since().await {
                    return Ok(ControlFlow::Continue(()));
                }
                self.session.thread.approve()
            }
            "n" | "no" => self.session.thread.deny(),
            "/quit" | "/exit" => return Ok(ControlFlow::Break(())),
            _ => return Ok(ControlFlow::Continue(())),
        };
        run = run.call(&call.id).by(self.args.operator.name());
        if !reason.is_empty() {
            run = run.reason(reason.trim());
        }

        self.go_on(run).await;
        Ok(ControlFlow::Continue(()))
    }

    /// Returns whether messages were queued while the prompt waited, and shows them.
    async fn user_has_written_since(&mut self) -> bool {
        let standing = self.session.standing_or_warn().await;
        if self.unseen_messages(&standing).is_empty() {
            return false;
        }
        output::note("nothing was decided, because the user has written since:");
        self.update(standing);
        true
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
            Line::Resume => self.go_on(self.session.thread.resume()).await,
            Line::Reassign { agent } => {
                if let Err(error) = self.reassign(agent.trim()).await {
                    output::note(&format!("error: {error}"));
                }
            }
            Line::UnknownCommand => output::note(HELP),
            Line::Message => {
                let message = UserMessage::new(&line);
                let run = run::send(&self.session.thread, message, &self.args.send)?;
                self.perform(run, Screen::new(AgentNames::Shown)).await;
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn reassign(&mut self, agent: &str) -> Result<(), Error> {
        self.update(self.session.standing().await?);
        if takeover::agent_must_answer(&self.session, &self.standing, agent) {
            self.go_on(self.session.thread.hand_back(agent)).await;
            return Ok(());
        }

        self.session.thread.reassign(agent).await?;
        output::note(&format!("the thread is with {agent}"));

        let standing = self.session.standing().await?;
        if self.session.options.is_for_people() {
            takeover::show_runs_since(&self.standing, &standing, AgentNames::Shown);
        }
        self.update(standing);
        self.session.send_notices().await;
        Ok(())
    }

    /// Goes on with the thread's run, and then with any queued messages.
    async fn go_on<Kind>(&mut self, run: Run<Kind>) {
        let screen = Screen::new(AgentNames::Shown).with_queued_messages();
        self.perform(run, screen).await;
    }

    /// Performs a run and shows it. A failed run does not end the conversation.
    async fn perform<Kind>(&mut self, run: Run<Kind>, screen: Screen) {
        let options = self.session.options;
        let result = watch(run, options, screen).await;
        let standing = self.session.standing_or_warn().await;

        match outcome::outcome_of(result) {
            Ok(outcome) => outcome::print_outcome(&self.session, &outcome, &standing, None),
            Err(error) => output::error(&error, options),
        }
        if standing.snapshot.status() == Some(Status::WithHuman) {
            let person = standing.snapshot.agent().unwrap_or_default();
            output::note(&format!(
                "{person} is a person, who answers with `handover reply`; your messages are kept"
            ));
        }
        self.update(standing);

        // A conversation may stay open for hours, so notices cannot wait for its end.
        self.session.send_notices().await;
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
