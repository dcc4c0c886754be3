//! Child processes that end with the benchmark.

use std::process::Child;

/// A `KillOnDrop` holds a child process, and ends the process when it is dropped.
pub struct KillOnDrop(pub Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        // The process may have exited already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
