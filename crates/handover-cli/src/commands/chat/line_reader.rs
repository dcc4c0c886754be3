//! Reads lines from the terminal, with editing and history.

#[cfg(unix)]
use std::io;

use handover::{Code, Error};
#[cfg(unix)]
use rustix::termios::{self, OptionalActions, Termios};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use tokio::task;

use crate::output;
use crate::signals::Signals;

/// A line editor that reads on a thread of its own, so that the runtime keeps serving MCP servers.
pub struct LineReader {
    /// This is `None` while the reading thread has the editor.
    editor: Option<DefaultEditor>,
    /// The terminal's settings from before the first read, if standard input is a terminal.
    #[cfg(unix)]
    original_settings: Option<Termios>,
}

impl LineReader {
    /// Creates a reader with an empty history.
    pub fn new() -> Result<Self, Error> {
        let editor = DefaultEditor::new().map_err(terminal_error)?;
        Ok(Self {
            editor: Some(editor),
            #[cfg(unix)]
            original_settings: termios::tcgetattr(io::stdin()).ok(),
        })
    }

    /// Adds a line that the user can recall with the arrow keys.
    pub fn add_to_history(&mut self, line: &str) {
        if let Some(editor) = &mut self.editor {
            // The history is only a convenience, so a failure is not worth a message.
            let _ = editor.add_history_entry(handover::printable(line));
        }
    }

    /// Returns the next line, trimmed, or `None` at the end of the input or after a signal.
    pub async fn read(&mut self, prompt: &'static str) -> Result<Option<String>, Error> {
        let Some(mut editor) = self.editor.take() else {
            return Ok(None);
        };
        let mut signals = Signals::listen();

        let reading = task::spawn_blocking(move || {
            let result = editor.readline(prompt);
            (editor, result)
        });
        let (editor, result) = tokio::select! {
            Ok(finished) = reading => finished,
            () = signals.next() => return Ok(None),
        };
        self.editor = Some(editor);

        match result {
            Ok(line) => Ok(Some(line.trim().to_owned())),
            Err(ReadlineError::Interrupted) => {
                output::note("Ctrl-D leaves.");
                Ok(Some(String::new()))
            }
            Err(ReadlineError::Eof) => Ok(None),
            Err(error) => Err(terminal_error(error)),
        }
    }

    /// Returns whether a signal came during a read, whose thread then still waits for input.
    pub fn is_blocked(&self) -> bool {
        self.editor.is_none()
    }

    /// Takes the terminal out of the raw mode in which a blocked read leaves it.
    pub fn restore_terminal(&self) {
        #[cfg(unix)]
        if let Some(settings) = &self.original_settings {
            // This fails if the terminal has been closed, and then there is nothing to restore.
            let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, settings);
        }
    }
}

fn terminal_error(cause: ReadlineError) -> Error {
    let message = format!("the terminal cannot be read: {cause}");
    Error::new(Code::InvalidInput, message, "use `handover run` instead")
}
