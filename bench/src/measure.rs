//! Timing, and printing of results.

use std::time::{Duration, Instant};

use anyhow::Result;

const ROUND_COUNT: usize = 9;
const ROUND_DURATION: Duration = Duration::from_millis(100);

/// Returns the microseconds for one run of `operation`: the median of `ROUND_COUNT` means.
pub async fn measure_micros<T>(mut operation: impl AsyncFnMut() -> Result<T>) -> Result<f64> {
    let mut means = Vec::new();
    for _ in 0..ROUND_COUNT {
        let started_at = Instant::now();
        let mut run_count = 0_u32;
        while run_count == 0 || started_at.elapsed() < ROUND_DURATION {
            std::hint::black_box(operation().await?);
            run_count += 1;
        }
        means.push(get_elapsed_micros(started_at) / f64::from(run_count));
    }
    Ok(compute_median(means))
}

pub fn get_elapsed_micros(started_at: Instant) -> f64 {
    started_at.elapsed().as_secs_f64() * 1e6
}

pub fn compute_median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples.get(samples.len() / 2).copied().unwrap_or(f64::NAN)
}

pub fn print_heading(title: &str) {
    println!("\n{title}");
}

pub fn print_time(label: &str, micros: f64) {
    println!("  {label:<66} {micros:>12.2} µs");
}

pub fn print_ratio(label: &str, ratio: f64) {
    println!("  {label:<66} {ratio:>12.2} times");
}

pub fn print_megabytes(label: &str, bytes: f64) {
    println!("  {label:<66} {:>12.2} MB", bytes / 1e6);
}
