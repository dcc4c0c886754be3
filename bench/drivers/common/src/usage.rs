//! The CPU time and memory that the operating system has counted.

/// `getrusage` gives the peak memory in bytes on macOS, and in KiB elsewhere.
const RSS_UNITS_PER_MIB: f64 = if cfg!(target_os = "macos") {
    1024.0 * 1024.0
} else {
    1024.0
};

/// `Usage` holds the resources that have been used so far.
pub struct Usage {
    /// User plus system time, in milliseconds.
    pub cpu_ms: f64,
    /// The peak of the resident memory, in MiB.
    pub peak_rss_mib: f64,
}

impl Usage {
    /// Returns the usage of this process, with all of its threads.
    pub fn of_self() -> Self {
        Self::read(libc::RUSAGE_SELF)
    }

    /// Returns the usage of the child processes that have exited and been waited for.
    pub fn of_children() -> Self {
        Self::read(libc::RUSAGE_CHILDREN)
    }

    fn read(who: libc::c_int) -> Self {
        // SAFETY: `rusage` is plain integers, and `getrusage` only writes to it.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(who, &mut usage);
            usage
        };

        Self {
            cpu_ms: milliseconds(usage.ru_utime) + milliseconds(usage.ru_stime),
            peak_rss_mib: usage.ru_maxrss as f64 / RSS_UNITS_PER_MIB,
        }
    }
}

fn milliseconds(time: libc::timeval) -> f64 {
    time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3
}
