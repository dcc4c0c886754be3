//! The threads on which the engine runs. They start with the first piece of work.

use std::process;
use std::sync::LazyLock;

use handover::{Code, Error};
use tokio::runtime::{Builder, Runtime};

use super::logging;

/// As much as a main thread has, since the command runs on one of these threads.
const STACK_BYTES: usize = 8 << 20;

/// Each run that waits for a condition or for its instructions holds one such thread.
const MAX_BLOCKING_THREADS: usize = 4096;

struct Started {
    runtime: Runtime,
    process: u32,
}

static STARTED: LazyLock<Result<Started, Error>> = LazyLock::new(start);

/// Returns the runtime.
pub fn get() -> Result<&'static Runtime, Error> {
    let started = STARTED.as_ref().map_err(Error::clone)?;

    // A fork copies no threads, and shares connections with its parent.
    if started.process != process::id() {
        return Err(Error::new(
            Code::WrongState,
            "this process was forked from one in which handover had already run",
            "fork before the first run, or start processes with the method \"spawn\"",
        ));
    }
    Ok(&started.runtime)
}

fn start() -> Result<Started, Error> {
    logging::forward_from_now_on();

    let runtime = Builder::new_multi_thread()
        .thread_name("handover")
        .thread_stack_size(STACK_BYTES)
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .enable_all()
        .build()
        .map_err(|error| {
            let message = format!("the engine cannot start: {error}");
            Error::new(Code::Unavailable, message, "check the process's limits")
        })?;
    let process = process::id();
    Ok(Started { runtime, process })
}
