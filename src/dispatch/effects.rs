//! What a change to the table leaves to be done once the lock is free.

use std::io;
use std::sync::Arc;

use super::work::{self, Work};
use crate::config::Level;
use crate::run::Run;
use crate::sync::{self, Wakeup};
use crate::sys;

/// More runs than this take longer to wake than a beat, or a short shutdown, should wait.
const FEW_RUNS: usize = 32;

/// What the host's event loop is to hear.
pub enum Notice {
    /// A start of this hosted process is on offer.
    Start(Arc<str>),
    /// The work of this hosted process's run may begin.
    Begin(Arc<str>),
    /// The run of this hosted process was asked to stop.
    Stop(Arc<str>),
    Shutdown,
}

#[derive(Default)]
pub struct Effects {
    pub messages: Vec<(Level, String)>,
    pub notices: Vec<Notice>,
    /// Runs whose stop is signalled, and whose bodies and hooks have yet to hear of it.
    pub stops: Vec<Arc<Run>>,
    /// Runs that are no longer held, and whose bodies may be asleep.
    pub releases: Vec<Arc<Run>>,
    /// Reserved runs that need a thread or a task.
    pub launches: Vec<(Arc<Run>, Work)>,
    /// Threads in `accept` that are to look again.
    pub waiters: Vec<Arc<Wakeup>>,
    pub wakes_heartbeat: bool,
}

impl Effects {
    pub fn log(&mut self, level: Level, message: String) {
        self.messages.push((level, message));
    }

    /// Wakes threads and starts new ones. Stops come first, since threads may be scarce.
    pub fn wake_and_launch(self) {
        deliver_stops(self.stops);
        for run in self.releases {
            run.wake_released();
        }
        launch(self.launches);
        for waiter in self.waiters {
            waiter.wake();
        }
    }
}

fn deliver_stops(runs: Vec<Arc<Run>>) {
    let needs_a_thread = runs.len() > FEW_RUNS || runs.iter().any(|run| run.has_waiting_tasks());
    let deliver = move || {
        for run in runs {
            run.deliver_stop();
        }
    };
    if needs_a_thread { sync::on_another_thread("synapsys-stop", deliver) } else { deliver() }
}

fn launch(launches: Vec<(Arc<Run>, Work)>) {
    let mut tasks = Vec::new();
    for (run, work) in launches {
        match work {
            Work::Thread(body) => {
                if let Err(error) = run.launch_body(body) {
                    fail_for_want_of_a_thread(&run, &error);
                }
            }
            Work::Task(maker) => tasks.push((run, maker)),
            Work::Hosted => {}
        }
    }
    let runs: Vec<_> = tasks.iter().map(|(run, _)| Arc::clone(run)).collect();
    if !tasks.is_empty()
        && let Err(error) = sys::thread::spawn("synapsys-start", || work::start_tasks(tasks))
    {
        for run in runs {
            fail_for_want_of_a_thread(&run, &error);
        }
    }
}

fn fail_for_want_of_a_thread(run: &Run, error: &io::Error) {
    let _ = run.fail(format!("cannot start a thread for it: {error}"));
}
