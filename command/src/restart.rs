//! Whether a job that ended by itself is launched again, and after what pause.

use std::time::Duration;

use crate::file::job_spec::Restart;

/// The pause before the next launch doubles from this with each quick exit.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// An exit is quick if the launch lasted less than this.
const QUICK_EXIT_LIMIT: Duration = Duration::from_secs(60);
/// With `restart = true`, the run has failed after this many quick exits in a row.
const MAX_QUICK_EXITS: u32 = 5;

/// The policy of one run, with what it remembers of that run's launches.
pub struct RestartPolicy {
    restart: Restart,
    quick_exits_in_a_row: u32,
}

impl RestartPolicy {
    pub fn new(restart: Restart) -> Self {
        Self { restart, quick_exits_in_a_row: 0 }
    }

    /// Notes a launch that ended by itself. Returns the pause before the next, if there is to be one.
    pub fn note_exit(&mut self, lasted: Duration) -> Option<Duration> {
        if lasted < QUICK_EXIT_LIMIT {
            self.quick_exits_in_a_row = self.quick_exits_in_a_row.saturating_add(1);
        } else {
            self.quick_exits_in_a_row = 0;
        }
        if self.restart == Restart::Never || self.has_given_up() {
            return None;
        }
        let factor = 2_u32.saturating_pow(self.quick_exits_in_a_row.saturating_sub(1));
        Some(FIRST_PAUSE.saturating_mul(factor).min(LONGEST_PAUSE))
    }

    /// Notes a launch that could not be made, as while a deployment replaces the program. Only a
    /// job that never gives up is tried again if it has never run at all.
    pub fn note_failed_launch(&mut self, has_run_before: bool) -> Option<Duration> {
        if has_run_before || self.restart == Restart::Always {
            self.note_exit(Duration::ZERO)
        } else {
            None
        }
    }

    pub fn has_given_up(&self) -> bool {
        self.restart == Restart::UnlessFailing && self.quick_exits_in_a_row >= MAX_QUICK_EXITS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes how long each launch lasted, and returns each pause. Both are in seconds.
    fn pauses(restart: Restart, launches: &[u64]) -> Vec<Option<u64>> {
        let mut policy = RestartPolicy::new(restart);
        let mut pause = |lasted| policy.note_exit(Duration::from_secs(lasted));
        launches.iter().map(|&lasted| pause(lasted).map(|pause| pause.as_secs())).collect()
    }

    #[test]
    fn false_never_launches_again() {
        assert_eq!(pauses(Restart::Never, &[0, 600]), [None, None]);
    }

    #[test]
    fn true_gives_up_at_the_fifth_quick_exit() {
        let expected = [Some(1), Some(2), Some(4), Some(8), None];
        assert_eq!(pauses(Restart::UnlessFailing, &[59; 5]), expected);
    }

    #[test]
    fn a_minute_of_running_resets_the_pause_and_the_count() {
        let expected = [1, 2, 4, 8, 1, 1, 2, 4, 8].map(Some);
        assert_eq!(pauses(Restart::UnlessFailing, &[0, 0, 0, 0, 60, 0, 0, 0, 0]), expected);
    }

    #[test]
    fn always_never_gives_up_and_never_pauses_for_more_than_a_minute() {
        let pauses = pauses(Restart::Always, &[0; 1000]);
        assert_eq!(pauses[..6], [1, 2, 4, 8, 16, 32].map(Some));
        assert_eq!(pauses[6..], [Some(60); 994]);
    }

    #[test]
    fn a_launch_that_fails_is_a_quick_exit_unless_the_job_never_ran() {
        for (restart, has_run_before, is_tried_again) in [
            (Restart::Never, false, false),
            (Restart::UnlessFailing, false, false),
            (Restart::UnlessFailing, true, true),
            (Restart::Always, false, true),
        ] {
            let pause = RestartPolicy::new(restart).note_failed_launch(has_run_before);
            assert_eq!(pause.is_some(), is_tried_again, "{restart:?}, {has_run_before}");
        }
    }
}
