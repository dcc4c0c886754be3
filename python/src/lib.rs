//! The native module of the Python package. It holds no decisions, and only carries values across.
//!
//! The engine runs on threads of its own, which never take the GIL. All that they have for Python,
//! such as a result, an event or a call of a tool, goes into the `mailbox` of the caller's event
//! loop. So busy Python code cannot hold up a lease, and the interpreter can exit at any moment.
//!
//! Data crosses as JSON. The package's modules give it types.

#![expect(unnameable_types, reason = "only Python names the classes")]

mod blueprint;
mod bridge;
mod command;
mod functions;
mod json;
mod messages;
mod runs;
mod store;
mod team;
mod testing;
mod thread;

/// The engine, for the package's own modules.
#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::bridge::{Address, EngineError, Line, Mailbox, Work};
    #[pymodule_export]
    use crate::command::run_command;
    #[pymodule_export]
    use crate::functions::Script;
    #[pymodule_export]
    use crate::runs::Outcome;
    #[pymodule_export]
    use crate::store::Store;
    #[pymodule_export]
    use crate::team::Team;
    #[pymodule_export]
    use crate::thread::Thread;

    /// The version of the engine, which is also that of the package.
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
