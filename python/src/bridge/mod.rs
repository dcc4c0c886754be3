//! The way between an event loop in Python and the engine's threads. Its other end is `_bridge.py`.

mod caller;
mod error;
mod function;
mod logging;
mod mailbox;
mod runtime;

pub use self::caller::{Answer, Caller, Work};
pub use self::error::{EngineError, raise};
pub use self::function::{Function, Invocation, Line, Raised, Returned, Step};
pub use self::mailbox::{Address, Mailbox};
