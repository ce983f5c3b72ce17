//! How the budget of a shutdown is shared between the jobs, the final beat and the local output.

use std::time::{Duration, Instant};

use crate::signals::{Request, Signals};
use crate::spawner::Spawner;

/// The default budget of a shutdown is the longest `stop-grace` plus this.
pub const BUDGET_BEYOND_GRACE: Duration = Duration::from_secs(2);
/// The library keeps a quarter of the budget, or a second at most, for the final beat. Jobs are
/// killed a little before that, since dying takes time too: a third of the budget, or this at most.
const MAX_RESERVE_AFTER_KILL: Duration = Duration::from_millis(1250);
/// Each local stream gets this long even when no time is left, which is enough for a ready reader.
const LEAST_FLUSH_TIME: Duration = Duration::from_millis(100);

/// Returns how long the jobs may take before they are killed.
pub fn time_for_jobs(budget: Duration) -> Duration {
    budget - (budget / 3).min(MAX_RESERVE_AFTER_KILL)
}

/// Writes out the local copies, until the deadline or a second signal, and says what was lost.
/// Returns the number of lost lines.
pub fn flush_local_output(spawner: &Spawner, signals: &mut Signals, deadline: Instant) -> usize {
    let mut is_second_signal = || signals.take_requests().contains(&Request::Kill);
    let soon = || Instant::now() + LEAST_FLUSH_TIME;
    // The rest is for the notice on stderr, and for the exit.
    let stdout_deadline = deadline.checked_sub(2 * LEAST_FLUSH_TIME).unwrap_or(deadline);
    let mut was_hurried = false;
    let lost = spawner.stdout.flush(Some(stdout_deadline.max(soon())), || {
        was_hurried = is_second_signal();
        was_hurried
    });
    if lost > 0 {
        spawner.stderr.queue_message(&format!(
            "[Synapsys] warning: {lost} lines for stdout were dropped: they were not read in time"
        ));
    }
    let stderr_deadline = if was_hurried { soon() } else { stdout_deadline.max(soon()) };
    spawner.stderr.flush(Some(stderr_deadline), is_second_signal) + lost
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_budget_leaves_the_whole_grace_and_a_short_one_leaves_time_for_a_beat() {
        for grace in [0, 1, 8, 3600].map(Duration::from_secs) {
            assert!(time_for_jobs(grace + BUDGET_BEYOND_GRACE) > grace);
        }
        assert_eq!(time_for_jobs(Duration::from_secs(3)), Duration::from_secs(2));
        assert_eq!(time_for_jobs(Duration::ZERO), Duration::ZERO);
    }
}
