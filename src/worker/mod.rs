//! A worker, as its host drives it. Each side of it has a file: settings, start, serving, shutdown.

mod builder;
mod diagnosis;
mod events;
mod job;
mod life;
mod lineage;
mod serving;
mod session;
mod settings;
mod shared;
mod shutdown;
mod start;
mod status;
mod table;
mod trigger;
mod voice;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use crate::config::{Config, Overrides};
use crate::error::{Kind, Result};
use crate::log::Logger;
use crate::sync::lease::Lease;
use crate::sync::lock;
use crate::sys::fork::{self, Gate};
use crate::sys::{self};
pub use builder::Builder;
pub use diagnosis::Step;
pub use events::Event;
pub use job::Job;
use life::Life;
use session::Session;
use shared::Shared;
pub use shutdown::Budget;
pub use status::{Counters, Phase, ProcessStatus, Status};
pub use trigger::ShutdownHandle;
use voice::Voice;

/// Locked before the ledger, when both are.
#[derive(Default)]
struct Setup {
    overrides: Overrides,
    logger: Option<Logger>,
    /// Of the latest start, which the worker's life may say has failed.
    attempt: Option<Attempt>,
}

struct Attempt {
    config: Config,
    voice: Voice,
    /// None if the worker is off.
    session: Option<Arc<Session>>,
    heartbeat: Option<JoinHandle<()>>,
}

impl Setup {
    fn started(&self, life: Life) -> Option<&Attempt> {
        self.attempt.as_ref().filter(|_| !life.is_unstarted())
    }

    fn config(&self, life: Life) -> Config {
        self.started(life).map_or_else(|| self.overrides.resolve().0, |it| it.config.clone())
    }
}

/// A connection to Core, and the processes that Core controls through it. Any thread may use it.
///
/// Dropping it carries out the [shutdown](Self::shutdown), unless one has begun.
pub struct Worker {
    setup: Arc<Mutex<Setup>>,
    shared: Arc<Shared>,
    lease: Lease,
}

impl Worker {
    /// The usual way to make one.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A worker with no process, thread or descriptor yet. Unless a setting says otherwise, it
    /// tells Core that its runtime is `framework`.
    pub fn new(framework: &str) -> Self {
        sys::host::stay_loaded();
        fork::watch();
        let setup = Setup { overrides: Overrides::for_framework(framework), ..Setup::default() };
        Self { setup: Arc::new(setup.into()), shared: Arc::default(), lease: Lease::default() }
    }

    /// Precedes every use of a lock, and its result is held for as long as that is.
    fn enter(&self) -> Result<Option<Gate>> {
        let trigger = &self.shared.trigger;
        trigger.lineage.enter(|| {
            trigger.waker.leave_parent();
            trigger.events.leave_parent();
        })
    }

    /// Adds a process, before or after the start. `State` once a shutdown has been requested.
    pub fn register(&self, job: Job) -> Result {
        // The host's closures are dropped after the locks.
        let (name, work, _replaced);
        (name, work) = (job.name.trim(), job.work?);
        let _gate = self.enter()?;
        let table = &mut self.shared.ledger().table;
        table.check_name(name)?;
        if !self.shared.takes_commands() {
            let why = format!("cannot register \"{name}\": the worker is shutting down");
            return Err(Kind::State.because(why));
        }
        _replaced = table.register(name, job.kind, work, job.tag);
        Ok(())
    }

    /// Removes a process. It takes no more starts, a run of it goes on and can be stopped, and it
    /// leaves the beats once Core has heard its last state. Registering its name again keeps it.
    pub fn remove(&self, name: &str) -> Result {
        let _work;
        let _gate = self.enter()?;
        let mut ledger = self.shared.ledger();
        let index = ledger.table.find(name).ok_or_else(|| unknown(name))?;
        _work = ledger.table.dismiss(index);
        if !ledger.life.beats() {
            ledger.table.sweep(u64::MAX);
        }
        Ok(())
    }

    /// Says whether the program can tell what state a process is in. While it cannot, the process
    /// is left out of beats and takes no commands.
    pub fn set_state_known(&self, name: &str, is_known: bool) -> Result {
        let _gate = self.enter()?;
        let table = &mut self.shared.ledger().table;
        table.set_known(table.find(name).ok_or_else(|| unknown(name))?, is_known);
        Ok(())
    }

    /// A snapshot of its settings, its connection, its counters and its processes.
    pub fn status(&self) -> Result<Status> {
        let _gate = self.enter()?;
        let setup = lock(&self.setup);
        let ledger = self.shared.ledger();
        let session = setup.started(ledger.life).and_then(|attempt| attempt.session.as_ref());
        let phase = match ledger.life {
            Life::Finished => Phase::Stopped,
            _ if !self.shared.takes_commands() => Phase::Stopping,
            life if life.is_unstarted() => Phase::New,
            _ if session.is_some_and(|session| session.is_standing_by()) => Phase::Standby,
            _ => Phase::Started,
        };
        let context = session.map(|session| &*session.context);
        Ok(Status::of(phase, setup.config(ledger.life), context, &ledger.table))
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").finish_non_exhaustive()
    }
}

fn unknown(name: &str) -> crate::Error {
    Kind::Argument.because(format!("no process is named \"{name:.255}\""))
}
