//! The terms on which someone gives a command: who they are, and what they were looking at.

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::error::{Code, Error};
use crate::log::Entry;
use crate::machine::{Command, Version};
use crate::text::{Name, check_name};
use crate::thread::ThreadState;

/// `Terms` limit a command, and are checked under the lease that carries it out.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// The user who gives the command, and who may reach only their own thread.
    pub user: Option<Name>,
    /// The operator who gives the command.
    pub operator: Option<Name>,
    /// The idempotency key of a command that is no message.
    pub key: Option<Name>,
    /// The thread as the sender last saw it.
    pub seen: Option<Version>,
    /// The number of messages that wait for the thread, once the driver has counted them.
    pub queued: usize,
    /// What tells the command from another under the same key.
    digest: Name,
}

/// Whether a command that meets its terms still has to be carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    New,
    /// It has been carried out before, under the same key.
    Repeated,
}

impl Terms {
    /// Ties the terms to a command, and puts their names into it.
    ///
    /// # Errors
    ///
    /// Returns an error if a name or the key cannot be stored.
    pub fn bind(&mut self, command: &mut Command) -> Result<(), Error> {
        check_given_name("the user's id", self.user.as_ref())?;
        check_given_name("the operator's name", self.operator.as_ref())?;
        check_given_name("the key", self.key.as_ref())?;

        match command {
            Command::Send(new) => {
                if self.user.is_some() {
                    new.user = self.user.clone();
                    new.is_limited_to_user = true;
                }
                // A message has a place of its own for its key.
                new.key = new.key.take().or(self.key.take());
            }
            Command::Decide { decision, .. } => sign(&mut decision.by, self.operator.as_ref()),
            Command::Reply { by, .. } | Command::Settle { by, .. } => {
                sign(by, self.operator.as_ref());
            }
            _ => {}
        }
        if self.key.is_some() {
            self.digest = digest_of(command);
        }
        Ok(())
    }

    /// Refuses a command of a user whose thread this is not, as if there were no such thread.
    ///
    /// # Errors
    ///
    /// Returns `unknown_thread`, or `forbidden` for a message that only names another user.
    pub fn check_access(&self, command: &Command, thread: &ThreadState) -> Result<(), Error> {
        if let Command::Send(new) = command {
            return new.check_owner(thread);
        }
        if self.user.is_some() && self.user.as_ref() != thread.user() {
            return Err(not_their_thread());
        }
        Ok(())
    }

    /// Checks all the terms.
    pub(super) fn check(&self, command: &Command, thread: &ThreadState) -> Result<Standing, Error> {
        self.check_access(command, thread)?;

        if let Some(key) = &self.key
            && let Some(digest) = thread.desk.digest_under(key)
        {
            if *digest == self.digest {
                return Ok(Standing::Repeated);
            }
            return Err(Error::new(
                Code::KeyReused,
                format!("the key `{key}` was already used on this thread for another command"),
                "give each command its own key, and repeat a key only to retry",
            ));
        }

        if self
            .seen
            .is_some_and(|seen| seen.is_stale_for(command, thread, self.queued))
        {
            return Err(Error::new(
                Code::Stale,
                "the thread has changed since you looked at it, so nothing was done",
                "look at the thread again",
            ));
        }
        Ok(Standing::New)
    }

    /// Returns the entry that marks the command as done, if it has a key.
    pub(super) fn key_entry(&self) -> Option<Entry> {
        Some(Entry::Keyed {
            key: self.key.clone()?,
            digest: self.digest.clone(),
        })
    }
}

fn sign(by: &mut Option<Name>, operator: Option<&Name>) {
    if operator.is_some() {
        *by = operator.cloned();
    }
}

fn digest_of(command: &Command) -> Name {
    let contents = match command {
        Command::Send(new) => json!(["send", new.id]),
        Command::Resume => json!(["resume"]),
        Command::Recover => json!(["recover"]),
        Command::Cancel { .. } => json!(["cancel"]),
        Command::Decide {
            calls, decision, ..
        } => json!(["decide", calls, decision]),
        Command::Reply { text, by, then } => json!(["reply", text, by, then]),
        Command::Reassign(agent) => json!(["reassign", agent]),
        Command::Settle {
            incidents,
            by,
            note,
        } => json!(["settle", incidents, by, note]),
    };
    let digest = Sha256::digest(contents.to_string());
    let start = digest.first_chunk().expect("a digest has 32 bytes");
    format!("{:016x}", u64::from_be_bytes(*start)).into()
}

pub(super) fn check_given_name(what: &str, name: Option<&Name>) -> Result<(), Error> {
    match name {
        Some(name) => check_name(what, name),
        None => Ok(()),
    }
}

/// The error for a thread of someone else. The driver words it as it does for any unknown thread.
pub(super) fn not_their_thread() -> Error {
    Error::new(
        Code::UnknownThread,
        "there is no such thread",
        "check its id",
    )
}
