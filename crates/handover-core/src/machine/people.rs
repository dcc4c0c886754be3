//! What the people on duty do to a thread: answer it, reassign it, and settle its incidents.

use crate::error::{Code, Error};
use crate::log::{Entry, Mover};
use crate::machine::{Effect, Machine, Next, Progress};
use crate::message::MAX_MESSAGE_BYTES;
use crate::team::Member;
use crate::text::{Name, Text, list_names};
use crate::thread::ThreadState;

impl Machine<'_> {
    pub(super) fn reply_as_human(&mut self, text: Text, by: Option<Name>) -> Result<(), Error> {
        let agent = self.active()?;
        if !agent.is_human() {
            return Err(Error::new(
                Code::WrongState,
                format!("the thread is with `{}`, which is not a person", agent.id()),
                "reassign it to an agent with `human = true` first",
            ));
        }
        if text.is_blank() {
            return Err(Error::new(
                Code::InvalidInput,
                "the reply is empty",
                "write some text",
            ));
        }
        if text.len() > MAX_MESSAGE_BYTES {
            return Err(Error::too_large("the reply", MAX_MESSAGE_BYTES));
        }

        // The person's own arrival tool may have left a run waiting.
        self.end_open_run("a person answered")?;
        self.record(Entry::HumanReplied { text, by })
    }

    pub(super) fn reassign(&mut self, to: &str) -> Progress {
        let receiver = self.team.member(to)?;
        let is_unanswered = self.thread().awaits_staff_reply();
        self.move_on_from_run("the thread was reassigned")?;

        // Reassigning to the holder is still a move if it rescues a holder that cannot be reached.
        let holder = self.holder_id();
        if holder == receiver.id() && self.active().is_ok() {
            self.note_holder(receiver)?;
            return Ok(Next::Continue);
        }

        let sender = self.team.find(holder);
        let handoff = sender.and_then(|sender| sender.handoff_to(receiver.id()));
        let reason = "You are now in charge of this conversation.".into();
        self.move_to(receiver, Mover::Operator, handoff, reason)?;
        self.note_holder(receiver)?;

        // The user is still waiting, and would otherwise have to write again.
        if is_unanswered && !receiver.is_human() {
            self.record(Entry::HandedBack {})?;
        }
        Ok(Next::Continue)
    }

    /// Logs which operator is in charge, if one has given the thread to a person.
    fn note_holder(&mut self, receiver: &Member) -> Result<(), Error> {
        let operator = self.terms.as_ref().and_then(|terms| terms.operator.clone());
        match operator {
            Some(by) if receiver.is_human() && self.thread().holder() != Some(&by) => {
                self.record(Entry::Held { by })
            }
            _ => Ok(()),
        }
    }

    pub(super) fn settle(
        &mut self,
        ids: &[Name],
        by: Option<&Name>,
        note: Option<&Text>,
    ) -> Progress {
        if note.is_some_and(|note| note.len() > MAX_MESSAGE_BYTES) {
            return Err(Error::too_large("the note", MAX_MESSAGE_BYTES));
        }
        for id in incidents_to_settle(self.thread(), ids)? {
            self.record(Entry::Settled {
                id,
                by: by.cloned(),
                note: note.cloned(),
            })?;
        }

        // A run that a crash left open is not this command's to finish.
        Ok(Next::Perform(Effect::Stop))
    }
}

/// Returns the ids that a settlement covers: those in `asked`, or all open ones if it is empty.
pub(super) fn incidents_to_settle(
    thread: &ThreadState,
    asked: &[Name],
) -> Result<Vec<Name>, Error> {
    let incidents = thread.incidents().into_iter();
    let mut open: Vec<Name> = incidents.map(|incident| incident.id).collect();

    let message = match asked.iter().find(|id| !open.contains(id)) {
        Some(id) => format!("the incident `{id}` is unknown or already settled"),
        None if open.is_empty() => "the thread has no incident that is not settled".into(),
        None => {
            open.retain(|id| asked.is_empty() || asked.contains(id));
            return Ok(open);
        }
    };
    let hint = format!("look at the thread again; open now: {}", list_names(&open));
    Err(Error::new(Code::NotPending, message, hint))
}
