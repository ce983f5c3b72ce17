//! The heartbeat thread: when to beat, and how to end.

mod beat;
mod driver;
mod health;
#[cfg(test)]
mod tests;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;

use crate::config::{Config, CoreUrl};
use crate::error::{Error, Kind, Result};
use crate::log::Log;
use crate::output::Buffer;
use crate::sync::{self, Deadline, Latch};
use crate::sys::doorbell::Doorbell;
use crate::transport::Transport;
use crate::wire::reply::Entry;
use crate::{panics, sys};
use beat::{Beater, Sequel};
use driver::Driver;
pub use health::Health;

/// Between the starts of two beats, when the second is an extra one: under five a second.
const SHORTEST_GAP: Duration = Duration::from_millis(205);

/// The worker, as its heartbeat sees it. No method calls the host or waits for it.
pub trait Subject: Send + Sync {
    /// The start has succeeded, and the first beat is about to go.
    fn begin(&self);
    fn outlook(&self) -> Outlook;
    /// Changes whenever the report would, or the same reply would have a different effect.
    fn revision(&self) -> u64;
    /// A beat without output.
    fn report(&self) -> Vec<u8>;
    fn obey(&self, entries: &mut dyn Iterator<Item = Entry>);
    /// Called after every ordinary beat, whatever became of it.
    fn tend(&self);
    fn name_stragglers(&self);
    fn finish(&self);
}

#[derive(Clone, Copy, Default)]
pub struct Outlook {
    /// A state or a token has changed since the last report.
    pub has_news: bool,
    pub has_runs: bool,
    pub ending: Option<Ending>,
}

/// The deadlines of a shutdown.
#[derive(Clone, Copy)]
pub struct Ending {
    pub runs: Deadline,
    pub final_beat: Deadline,
}

impl Ending {
    pub fn within(budget: Option<Duration>) -> Self {
        let final_beat = sync::after(budget);
        let kept = (budget.unwrap_or_default() / 4).min(Duration::from_secs(1));
        Self { runs: final_beat.map(|end| end - kept), final_beat }
    }
}

/// What the heartbeat shares with the rest of the worker.
pub struct Context {
    pub config: Config,
    pub core: CoreUrl,
    pub log: Arc<Log>,
    pub output: Arc<Buffer>,
    pub health: Health,
    /// Rung when the outlook changes.
    pub wake: Arc<Doorbell>,
}

/// Returns once the thread is ready to beat, which with `fail-fast` is after the health check.
pub fn start(context: Arc<Context>, subject: Arc<dyn Subject>) -> Result<JoinHandle<()>> {
    let transport = Transport::new(&context.config, &context.core, Arc::clone(&context.log))?;
    let outcome = Arc::new((OnceCell::<Result>::new(), Latch::default()));
    let told = Arc::clone(&outcome);
    let tell = move |result| {
        told.0.get_or_init(|| result);
        told.1.set();
    };
    let thread = sys::thread::spawn("synapsys-beat", move || {
        let prepared = panics::catch(|| Heartbeat::prepare(context, subject, transport));
        match prepared.unwrap_or_else(|panic| Err(Kind::Internal.because(panic))) {
            Ok(heartbeat) => {
                tell(Ok(()));
                heartbeat.run();
            }
            Err(error) => tell(Err(error)),
        }
    })
    .map_err(|error| Error::system("start the heartbeat thread", error))?;
    outcome.1.wait(None);
    match outcome.0.get() {
        Some(Err(error)) => {
            let _ = thread.join();
            Err(error.clone())
        }
        _ => Ok(thread),
    }
}

struct Heartbeat {
    context: Arc<Context>,
    subject: Arc<dyn Subject>,
    beater: Beater,
    driver: Driver,
    last_start: Option<Instant>,
    sequel: Sequel,
}

impl Heartbeat {
    fn prepare(
        context: Arc<Context>,
        subject: Arc<dyn Subject>,
        mut transport: Transport,
    ) -> Result<Self> {
        let driver = Driver::new(Arc::clone(&context.wake), Arc::clone(&subject))
            .map_err(|error| Error::system("set up the heartbeat", error))?;
        if context.config.fail_fast {
            driver
                .drive(transport.check_health(), |ending| ending.runs)
                .ok_or_else(|| {
                    Kind::State.because("the worker was shut down while it was starting")
                })?
                .map_err(|failure| {
                    Kind::Unreachable
                        .because(format!("cannot reach Core at {}: {}", context.core, failure.text))
                })?;
        }
        subject.begin();
        let beater = Beater::new(Arc::clone(&context), Arc::clone(&subject), transport);
        Ok(Self { context, subject, beater, driver, last_start: None, sequel: Sequel::Failed })
    }

    fn run(mut self) {
        let mut last_panic = String::new();
        loop {
            match panics::catch(|| self.step()) {
                Ok(ControlFlow::Continue(())) => {}
                Ok(ControlFlow::Break(())) => break,
                Err(panic) => {
                    if panic != last_panic {
                        self.context.log.error(&panic);
                    }
                    last_panic = panic;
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
        let outlook = self.subject.outlook();
        if outlook.ending.is_some_and(|ending| !outlook.has_runs || sync::has_passed(ending.runs)) {
            return ControlFlow::Break(());
        }
        let now = Instant::now();
        let due = self.last_start.map_or(now, |last| last + self.gap(outlook));
        if now < due {
            self.driver.sleep_until(sync::earlier(
                Some(due),
                outlook.ending.and_then(|ending| ending.runs),
            ));
        } else {
            self.last_start = Some(now);
            self.sequel = Sequel::Failed;
            self.sequel = self.beater.beat(&self.driver, |ending| ending.runs);
            self.subject.tend();
        }
        ControlFlow::Continue(())
    }

    fn gap(&self, outlook: Outlook) -> Duration {
        let config = &self.context.config;
        let is_urgent = match self.sequel {
            Sequel::RetrySmaller => true,
            Sequel::MoreOutput => config.prompt_reports,
            Sequel::Done => {
                config.prompt_reports && (outlook.has_news || self.context.output.is_backed_up())
            }
            Sequel::Failed => false,
        };
        // Core allows no grace, so beats are timed from start to start, and 2% early.
        if is_urgent { SHORTEST_GAP } else { config.heartbeat_interval * 49 / 50 }
    }

    fn conclude(&mut self) {
        self.subject.name_stragglers();
        while matches!(
            self.beater.beat(&self.driver, |ending| ending.final_beat),
            Sequel::MoreOutput | Sequel::RetrySmaller
        ) {}
        self.beater.report_losses();
    }
}
