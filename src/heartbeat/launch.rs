//! From a start to the first beat: the files, the health check, and the thread.

use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use super::driver::Driver;
use super::{Context, Heartbeat, Outlook, Subject};
use crate::error::{Error, Kind, Result, panics};
use crate::sync::{Deadline, lock};
use crate::sys;
use crate::transport::{Offload, Transport, TransportBuilder};

/// Whether the caller of a start waits for its outcome.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    Wait,
    None,
}

/// After `Ok`, the thread calls either `begin` or `fail_to_begin`.
///
/// The caller never waits for that thread. Inside a library's constructor it could not begin: it
/// would need the loader's lock, which the caller holds.
pub fn start(
    context: Arc<Context>,
    subject: Arc<dyn Subject>,
    patience: Patience,
) -> Result<JoinHandle<()>> {
    let recipe = TransportBuilder::new(&context.config, &context.core, Arc::clone(&context.log));
    let driver = Driver::new(&context.waker, Arc::clone(&subject))
        .map_err(|error| Error::system("set up the heartbeat", error))?;
    let opener = Arc::clone(&subject);
    let open_files =
        move || recipe.build().and_then(|transport| opener.open_files().map(|()| transport));
    let launch = Launch { context, subject: Arc::clone(&subject), driver };
    let prepare: Box<dyn FnOnce() -> Result<Heartbeat> + Send> = match patience {
        Patience::None => Box::new(move || {
            // On yet another thread, so that a shutdown need not wait for the disk.
            let transport = match launch.context.config.names_files() {
                true => launch
                    .drive(Offload::default().run("synapsys-file", Duration::MAX, open_files))?
                    .map_err(|error| Error::system("start a thread", error))?,
                false => open_files(),
            }?;
            launch.check(transport)
        }),
        Patience::Wait => {
            let (transport, checks) = (open_files()?, launch.context.config.fail_fast);
            let check = move || launch.check(transport);
            let heartbeat = if checks { aside(check) } else { check() }?;
            Box::new(move || Ok(heartbeat))
        }
    };
    let beat = move || match panics::catch(prepare).and_then(|prepared| prepared) {
        Ok(heartbeat) => {
            subject.begin();
            heartbeat.run();
        }
        Err(error) => subject.fail_to_begin(&error),
    };
    sys::thread::spawn("synapsys-beat", beat)
        .map_err(|error| Error::system("start the heartbeat thread", error))
}

struct Launch {
    context: Arc<Context>,
    subject: Arc<dyn Subject>,
    driver: Driver,
}

impl Launch {
    fn check(self, mut transport: Transport) -> Result<Heartbeat> {
        if self.context.config.fail_fast {
            self.drive(transport.check_health())?.map_err(|failure| {
                let core = &self.context.core;
                Kind::Unreachable.because(format!("cannot reach Core at {core}: {}", failure.text))
            })?;
        }
        Ok(Heartbeat::new(self.context, self.subject, self.driver, transport))
    }

    fn drive<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let at_any_shutdown = |outlook: Outlook| -> Deadline { outlook.ending.map(|it| it.began) };
        let outcome = self.driver.drive(work, at_any_shutdown);
        outcome.ok_or_else(|| Kind::State.because("the worker was shut down while it was starting"))
    }
}

/// Does `work` on another thread, since the caller's may have a small stack, or be inside an async
/// runtime. If that thread does not come, as under the loader's lock, the caller does it after all.
fn aside<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    const THREADS_COME_WITHIN: Duration = Duration::from_millis(250);
    let work = Arc::new(Mutex::new(Some(work)));
    let (sender, receiver) = mpsc::channel();
    let theirs = Arc::clone(&work);
    let spawned = sys::thread::spawn("synapsys-check", move || {
        // This is the step that needs the loader's lock, so it comes before taking the work.
        let _ = tokio::runtime::Handle::try_current();
        let work = lock(&theirs).take();
        work.map(|work| sender.send(panics::catch(work).and_then(|outcome| outcome)));
    });
    if let Ok(outcome) = receiver.recv_timeout(THREADS_COME_WITHIN) {
        return outcome;
    }
    let may_block_on = tokio::runtime::Handle::try_current().is_err();
    let work = lock(&work).take_if(|_| may_block_on);
    match (work, spawned) {
        (Some(work), _) => sys::thread::without_sigpipe(work),
        (None, Ok(_)) => receiver.recv().unwrap_or_else(|_| Err(Kind::Internal.into())),
        (None, Err(error)) => Err(Error::system("start a thread", error)),
    }
}
