//! A bad day, on request: a slow database, a long way, and beats that fail.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::model::Refusal;

#[derive(clap::Args, Default)]
pub struct Trouble {
    /// Hold the one writer this long for each process and line in a beat. Others try again for 5s, and then get a 500. The real Core takes about 150us
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration)]
    row_cost: Duration,
    /// Delay every beat by this long, such as 100ms
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration)]
    latency: Duration,
    /// Fail this share of beats, from 0 to 100, picked at random from a fixed seed
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = percentage)]
    fail_share: u8,
    /// The status of the beats that fail
    #[arg(long, value_name = "STATUS", default_value_t = 503)]
    #[arg(value_parser = clap::value_parser!(u16).range(300..600))]
    fail_status: u16,
    #[arg(skip)]
    beats: AtomicU64,
}

impl Trouble {
    pub async fn meet_beat(&self) -> Result<(), Refusal> {
        pause(self.latency).await;
        let draw = fastrand::Rng::with_seed(self.beats.fetch_add(1, Relaxed)).u8(..100);
        if draw < self.fail_share {
            return Err(Refusal::new(self.fail_status, "failed on purpose (--fail-share)"));
        }
        Ok(())
    }

    pub async fn write(&self, rows: usize) {
        pause(self.row_cost.saturating_mul(rows.try_into().unwrap_or(u32::MAX))).await;
    }
}

/// Even a sleep of nothing would wait for the timer's next tick.
async fn pause(time: Duration) {
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}

fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    humantime::parse_duration(&text.to_lowercase())
}

fn percentage(text: &str) -> Result<u8, &'static str> {
    let number = text.trim().trim_end_matches('%').parse().ok();
    number.filter(|number| *number <= 100).ok_or("must be a whole number from 0 to 100")
}
