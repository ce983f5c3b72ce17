//! The heartbeat thread: when to beat, and how to end.

mod beat;
mod driver;
mod farewell;
mod health;
mod launch;
#[cfg(test)]
mod tests;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::config::{Config, CoreUrl};
use crate::error::{Error, Result, panics};
use crate::log::Log;
use crate::output::Buffer;
use crate::sync::{self, Deadline};
use crate::sys::Waker;
use crate::transport::Transport;
use crate::wire::reply::Reply;
use beat::{Beater, Cargo, Outcome};
use driver::Driver;
pub use health::Health;
pub use launch::{Patience, start};

/// Between the starts of two beats, when the second is an extra one: under five a second.
const SHORTEST_GAP: Duration = Duration::from_millis(205);

/// How long a shutdown that is ready for its final beat waits for the one before.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// The worker, as its heartbeat sees it. No method calls the host or waits for it.
pub trait Subject: Send + Sync {
    /// The one method that blocks on the disk. It precedes `begin`, on any thread.
    fn open_files(&self) -> Result;
    /// The start has succeeded, and the first beat is about to go.
    fn begin(&self);
    fn fail_to_begin(&self, error: &Error);
    /// Heeds a request for a shutdown, and says how things stand.
    fn attend(&self) -> Outlook;
    /// Changes whenever the report would, or the same reply would have a different effect.
    fn revision(&self) -> u64;
    /// A beat without output.
    fn report(&self) -> Vec<u8>;
    /// Changes whenever an entry that was settled could have an effect again.
    fn roster(&self) -> u64;
    /// Returns how many entries are malformed.
    fn obey(&self, reply: &mut Reply) -> usize;
    /// Called after every ordinary beat, with the revision that Core has heard, if it has.
    fn tend(&self, heard: Option<u64>);
    fn name_stragglers(&self);
    fn finish(&self);
}

#[derive(Clone, Copy, Default)]
pub struct Outlook {
    /// A state or a token has changed since the last report.
    pub has_news: bool,
    pub has_runs: bool,
    /// Another worker beats under this name.
    pub is_standing_by: bool,
    /// When `attend` next has something to do.
    pub attend_by: Deadline,
    pub ending: Option<Deadlines>,
}

/// Of a shutdown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadlines {
    pub began: Instant,
    pub runs: Deadline,
    pub final_beat: Deadline,
}

impl Deadlines {
    pub fn within(budget: Option<Duration>) -> Self {
        let final_beat = sync::after(budget);
        let kept = (budget.unwrap_or_default() / 4).min(Duration::from_secs(1));
        Self { began: Instant::now(), runs: final_beat.map(|end| end - kept), final_beat }
    }

    /// A little past the budget, for the library's threads to exit and its last messages to go.
    pub fn with_grace(self) -> Deadline {
        self.final_beat.and_then(|end| end.checked_add(Duration::from_millis(25)))
    }
}

/// What the heartbeat shares with the rest of the worker.
pub struct Context {
    pub config: Config,
    pub core: CoreUrl,
    pub log: Arc<Log>,
    pub output: Arc<Buffer>,
    pub health: Health,
    /// Woken when the outlook changes.
    pub waker: Arc<Waker>,
}

struct Heartbeat {
    context: Arc<Context>,
    subject: Arc<dyn Subject>,
    beater: Beater,
    driver: Driver,
    last_start: Option<Instant>,
    last_outcome: Outcome,
}

impl Heartbeat {
    fn new(
        context: Arc<Context>,
        subject: Arc<dyn Subject>,
        driver: Driver,
        transport: Transport,
    ) -> Self {
        let beater = Beater::new(Arc::clone(&context), Arc::clone(&subject), transport);
        Self { context, subject, beater, driver, last_start: None, last_outcome: Outcome::Failed }
    }

    fn run(mut self) {
        let mut last_panic = None;
        loop {
            match panics::catch(|| self.step()) {
                Ok(ControlFlow::Continue(())) => {}
                Ok(ControlFlow::Break(())) => break,
                Err(panic) => {
                    if last_panic.as_ref() != Some(&panic) {
                        self.context.log.error(&panic);
                    }
                    last_panic = Some(panic);
                    self.driver.sleep_until(sync::after(Some(SHORTEST_GAP)));
                }
            }
        }
        if let Err(panic) = panics::catch(|| self.conclude()) {
            self.context.log.error(panic);
        }
        let subject = Arc::clone(&self.subject);
        // Sockets close first, so that none outlives `shutdown`.
        let _ = panics::catch(|| drop(self));
        subject.finish();
    }

    /// Sleeps or beats once. Breaks when it is time for the final beat.
    fn step(&mut self) -> ControlFlow<()> {
        let outlook = self.subject.attend();
        if outlook.ending.is_some_and(|ending| !outlook.has_runs || sync::has_passed(ending.runs)) {
            return ControlFlow::Break(());
        }
        let now = Instant::now();
        self.context.health.turned(now);
        let due = match self.last_start {
            _ if outlook.is_standing_by => now + self.context.config.heartbeat_interval,
            Some(last) => last + self.gap(outlook),
            None => now,
        };
        if now < due {
            let others = sync::earlier(outlook.attend_by, outlook.ending.and_then(|it| it.runs));
            self.driver.sleep_until(sync::earlier(Some(due), others));
        } else {
            self.last_start = Some(now);
            self.last_outcome = Outcome::Failed;
            // A batch that is cut short would still hold up Core, and so the final beat.
            let is_ending_soon = outlook
                .ending
                .and_then(|ending| ending.runs)
                .is_some_and(|end| end < now + LAST_WAIT);
            let cargo = if is_ending_soon { Cargo::None } else { Cargo::WithinShare };
            self.last_outcome =
                self.beater.beat(&self.driver, cargo, making_way_for_the_final_beat());
            let is_heard = matches!(self.last_outcome, Outcome::Answered { .. });
            self.subject.tend(self.beater.reported_revision().filter(|_| is_heard));
        }
        ControlFlow::Continue(())
    }

    fn gap(&self, outlook: Outlook) -> Duration {
        let config = &self.context.config;
        let is_urgent = match self.last_outcome {
            _ if self.beater.is_checking_a_setback() => true,
            Outcome::Answered { has_left_lines, .. } if config.prompt_reports => {
                let has_backlog = has_left_lines || self.context.output.is_backed_up();
                outlook.has_news || (has_backlog && self.beater.has_room_for_output())
            }
            _ => false,
        };
        // Core allows no grace, so beats are timed from start to start, and 2% early.
        if is_urgent { SHORTEST_GAP } else { config.heartbeat_interval * 49 / 50 }
    }

    fn conclude(&mut self) {
        if self.subject.attend().is_standing_by {
            return;
        }
        self.subject.name_stragglers();
        farewell::say(&mut self.beater, &self.driver, &self.context.output);
        self.beater.report_losses();
    }
}

/// An ordinary beat ends with the runs' part of the budget, or soon after the last run.
fn making_way_for_the_final_beat() -> impl FnMut(Outlook) -> Deadline {
    let mut patience = None;
    move |outlook| {
        let ending = outlook.ending?;
        if !outlook.has_runs {
            patience.get_or_insert_with(|| Instant::now() + LAST_WAIT);
        }
        sync::earlier(ending.runs, patience)
    }
}
