//! The worker's own thread, from the end of a start to the end of a shutdown.

use std::sync::{Arc, Weak, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::events::Event;
use super::fork::ForkPolicy;
use super::life::Life;
use super::shared::{Session, Shared};
use crate::config::StateDirChoice;
use crate::dispatch::Table;
use crate::error::{Error, Result, panics};
use crate::heartbeat::{Heartbeat, HeartbeatContext, Preparation, ScheduleInputs, ScheduleSource};
use crate::run::RunContext;
use crate::state_dir::{LONGEST_DISK_WAIT, OpenFiles};
use crate::sync::lease::{Lease, ReleaseHook};
use crate::sys;
use crate::sys::fork::Gate;
use crate::transport::{Transport, TransportBuilder};

const NAME: &str = "synapsys-beat";
/// The first beat waits this long for the default folder. Without the record it would report
/// `idle` for a job that has failed, and a sibling would beat too.
const DEFAULT_FOLDER_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StartMode {
    /// The caller reads the files and waits for any health check, and gets the outcome.
    Blocking,
    /// The thread does both, and the outcome is an event.
    Background,
}

pub struct HeartbeatThread {
    shared: Arc<Shared>,
    session: Arc<Session>,
    context: Arc<HeartbeatContext>,
    run_context: Arc<RunContext>,
    lease: Weak<ReleaseHook>,
    mode: StartMode,
}

impl HeartbeatThread {
    /// Call it on the thread that called `start`, whose signal mask the host's code will get.
    pub fn new(
        shared: &Arc<Shared>,
        session: &Arc<Session>,
        context: Arc<HeartbeatContext>,
        lease: &Lease,
        mode: StartMode,
    ) -> Arc<Self> {
        Arc::new(Self {
            shared: Arc::clone(shared),
            session: Arc::clone(session),
            run_context: RunContext::new(Arc::clone(&context.log)),
            context,
            lease: Arc::downgrade(lease),
            mode,
        })
    }

    /// After an error the caller must call `fail_start`. Otherwise the thread sees to the rest.
    ///
    /// The caller never waits for that thread. Inside a library's constructor it could not begin:
    /// it would need the loader's lock, which the caller holds.
    pub fn spawn(self: &Arc<Self>) -> Result<JoinHandle<()>> {
        let context = &self.context;
        // This reads the environment, which is safe only while the caller cannot be changing it.
        let transport = TransportBuilder::new(&context.config, &context.core, context.log.clone());
        let preparation =
            Preparation::new(context.clone(), self.clone(), self.shared.dispatcher.clone())?;
        let this = Arc::clone(self);
        let spawned = match self.mode {
            StartMode::Blocking => {
                let (transport, files) = read_files(context, transport)?;
                self.keep_record(files)?;
                let heartbeat = preparation.check_core_for_host(transport)?;
                sys::thread::spawn(NAME, move || this.run(heartbeat))
            }
            StartMode::Background => sys::thread::spawn(NAME, move || {
                let prepared = panics::catch(|| this.prepare_in_background(preparation, transport));
                match prepared {
                    Ok(Ok(heartbeat)) => this.run(heartbeat),
                    Ok(Err(error)) | Err(error) => this.fail_start(&error),
                }
            }),
        };
        spawned.map_err(|error| Error::system("start the heartbeat thread", error))
    }

    fn prepare_in_background(
        &self,
        preparation: Preparation,
        transport: TransportBuilder,
    ) -> Result<Heartbeat> {
        let context = Arc::clone(&self.context);
        let (transport, files) = if context.config.names_files() {
            preparation.off_thread(move || read_files(&context, transport))?
        } else {
            read_files(&context, transport)?
        };
        self.keep_record(files)?;
        preparation.check_core(transport)
    }

    fn keep_record(&self, files: Option<OpenFiles>) -> Result {
        let Some(files) = files else { return Ok(()) };
        let HeartbeatContext { config, log, waker, .. } = &*self.context;
        let record = files.start_writer(config.heartbeat_interval, log.clone(), waker.clone())?;
        let _ = self.session.record.set(Box::new(record));
        Ok(())
    }

    /// Undoes what the start has done, so that it can be tried again.
    pub fn fail_start(&self, error: &Error) {
        if let Some(record) = self.session.record.get() {
            record.close(LONGEST_DISK_WAIT);
        }
        self.session.log.close(None);
        // The gate keeps out a second start, and a fork, until both of these are done.
        let _gate = Gate::hold();
        self.shared.shutdown.fork_owner.set_policy(ForkPolicy::Adopt);
        self.shared.transition(Life::fail_start, self.started_event(Err(error.clone())));
    }

    fn run(&self, mut heartbeat: Heartbeat) {
        self.begin_serving();
        heartbeat.beat_until_shutdown();
        let ended = panics::catch(|| {
            self.shared.dispatcher.stop_waiting_for_runs();
            heartbeat.send_final_beats();
        });
        if let Err(panic) = ended {
            self.context.log.error(panic);
        }
        self.finish();
    }

    fn begin_serving(&self) {
        let Shared { dispatcher, shutdown, .. } = &*self.shared;
        shutdown.fork_owner.set_policy(ForkPolicy::Refuse);
        self.shared.transition(Life::serve, self.started_event(Ok(())));
        if self.context.config.state_dir_choice() == StateDirChoice::Default
            && let Err(why) = self.open_default_folder()
        {
            self.context.log.warn(format_args!(
                "going on without a record of runs: {why}; set state-dir to a folder, or to off"
            ));
        }
        let record = self.session.record.get().cloned();
        let run_context = Arc::clone(&self.run_context);
        dispatcher.begin_serving(self.context.clone(), record, run_context, self.lease.clone());
        if self.session.is_standing_by() {
            self.context.log.info("standing by: another worker with this name is running here; this one takes over when that has ended");
        } else {
            self.introduce();
            dispatcher.take_over();
        }
    }

    /// This comes after the start has succeeded, which it must never delay or fail.
    fn open_default_folder(&self) -> std::result::Result<(), String> {
        let (sender, receiver) = mpsc::channel();
        let context = Arc::clone(&self.context);
        let open =
            move || drop(sender.send(OpenFiles::in_default_folder(&context.config, &context.log)));
        sys::thread::spawn("synapsys-file", open)
            .map_err(|error| format!("cannot start a thread: {error}"))?;
        let opened = receiver.recv_timeout(DEFAULT_FOLDER_WAIT);
        let files = opened.map_err(|_| "the disk did not answer within 2 s")??;
        self.keep_record(Some(files)).map_err(|error| error.to_string())
    }

    fn started_event(&self, outcome: Result) -> Option<Event> {
        (self.mode == StartMode::Background).then_some(Event::Started(outcome))
    }

    /// Logs who this worker is, and what is doubtful in its settings.
    fn introduce(&self) {
        let HeartbeatContext { config, core, log, .. } = &*self.context;
        let processes = self.shared.dispatcher.read_table(|table| table.slots().len());
        log.info(format_args!(
            "worker \"{}\" reports to {core} every {}s, with {processes} process{} (libsynapsys {})",
            config.worker_name.as_deref().unwrap_or_default(),
            config.heartbeat_interval.as_secs(),
            if processes == 1 { "" } else { "es" },
            env!("CARGO_PKG_VERSION"),
        ));
        for warning in &config.warnings {
            log.warn(warning);
        }
        if config.core_token.is_none() && config.core_token_file.is_none() {
            log.warn("neither core-token nor core-token-file is set, so Core will probably refuse this worker");
        } else if !core.is_https() && !core.is_loopback() {
            log.warn(
                "the token travels unencrypted, over plain HTTP; give core-url an https:// address",
            );
        }
    }

    fn finish(&self) {
        let deadlines = self.shared.state().life.deadlines();
        let deadline = deadlines.and_then(|deadlines| deadlines.with_grace());
        let left = deadline.map(|end| end.saturating_duration_since(Instant::now()));
        self.shared
            .dispatcher
            .end_serving(left.unwrap_or(LONGEST_DISK_WAIT).min(LONGEST_DISK_WAIT));
        // The program may exit on the FINISHED event, so the last messages go before it.
        self.session.log.close(deadline);
        self.shared.transition(Life::finish, None);
    }
}

/// Reads the token and the certificates, and opens `state-dir`. This blocks on the disk.
fn read_files(
    context: &HeartbeatContext,
    transport: TransportBuilder,
) -> Result<(Transport, Option<OpenFiles>)> {
    let transport = transport.build()?;
    let Some(lock_path) = context.config.state_file("lock") else { return Ok((transport, None)) };
    Ok((transport, Some(OpenFiles::in_named_folder(lock_path, &context.log)?)))
}

impl ScheduleSource for HeartbeatThread {
    fn run_due_work(&self) {
        self.shared.apply_shutdown_request();
        let Shared { dispatcher, shutdown, .. } = &*self.shared;
        match (dispatcher.is_standing_by(), self.session.is_standing_by()) {
            (false, true) => dispatcher.step_down(),
            // Runs from an earlier time as the owner must end first, or they would be resumed.
            (true, false)
                if !shutdown.requested.is_set() && !dispatcher.read_table(Table::has_runs) =>
            {
                self.context.log.info("taking over: the last worker with this name has ended");
                self.introduce();
                dispatcher.take_over();
            }
            _ => {}
        }
        dispatcher.run_timers();
    }

    fn schedule_inputs(&self) -> ScheduleInputs {
        let deadlines = self.shared.state().life.deadlines();
        ScheduleInputs { deadlines, ..self.shared.dispatcher.schedule_inputs() }
    }
}
