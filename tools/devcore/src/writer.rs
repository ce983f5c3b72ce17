//! The one writer of Core's database, for which beats and commands wait as they do in SQLite.

use std::iter;
use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep};

use crate::model::Refusal;

/// SQLite's default busy handler sleeps this long between its first tries.
const FIRST_PAUSES_MS: [u64; 11] = [1, 2, 5, 10, 15, 20, 25, 25, 25, 50, 50];
const LATER_PAUSE_MS: u64 = 100;
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Writer(Mutex<()>);

impl Writer {
    /// There is no queue, so a newcomer can overtake a request that sleeps between two tries.
    pub async fn take(&self) -> Result<MutexGuard<'_, ()>, Refusal> {
        let deadline = Instant::now() + BUSY_TIMEOUT;
        for pause_ms in FIRST_PAUSES_MS.into_iter().chain(iter::repeat(LATER_PAUSE_MS)) {
            if let Ok(turn) = self.0.try_lock() {
                return Ok(turn);
            }
            if Instant::now() >= deadline {
                break;
            }
            sleep(Duration::from_millis(pause_ms)).await;
        }
        Err(Refusal::new(500, "database is locked (--row-cost)"))
    }
}
