//! Times batches of runs.

use std::time::Instant;

use common::{Result, Usage};

/// Each figure is the median of this many batches.
const ROUNDS: usize = 5;

/// A `Cost` is what one run takes, on average within a batch.
pub struct Cost {
    pub cpu_ms: f64,
    pub wall_ms: f64,
}

impl Cost {
    pub fn runs_per_second(&self) -> f64 {
        1e3 / self.wall_ms
    }
}

/// Measures `batch`, which does `runs` runs.
///
/// The CPU time is that of this process, and of the child processes that exit during the batch.
pub async fn measure(runs: usize, batch: impl AsyncFnMut() -> Result<()>) -> Result<Cost> {
    let cpu_clock = || Ok(Usage::of_self().cpu_ms + Usage::of_children().cpu_ms);
    measure_with(cpu_clock, runs, batch).await
}

/// Measures `batch`, which does `runs` runs. `cpu_clock` returns the CPU milliseconds used so far.
pub async fn measure_with(
    cpu_clock: impl Fn() -> Result<f64>,
    runs: usize,
    mut batch: impl AsyncFnMut() -> Result<()>,
) -> Result<Cost> {
    // The first batch only warms up.
    batch().await?;

    let mut cpu_samples = Vec::new();
    let mut wall_samples = Vec::new();
    for _ in 0..ROUNDS {
        let cpu_before = cpu_clock()?;
        let start = Instant::now();
        batch().await?;
        cpu_samples.push(cpu_clock()? - cpu_before);
        wall_samples.push(start.elapsed().as_secs_f64() * 1e3);
    }

    Ok(Cost {
        cpu_ms: median(cpu_samples) / runs as f64,
        wall_ms: median(wall_samples) / runs as f64,
    })
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
