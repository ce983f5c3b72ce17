//! A started worker: carries out Core's commands, and hears how runs end.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::shared::Shared;
use super::table::Table;
use crate::callback::{Lease, Release};
use crate::config::{Config, CoreUrl, Level, LogTarget};
use crate::error::{Error, Result};
use crate::events::Hint;
use crate::heartbeat::{Context, Health, Outlook, Subject};
use crate::log::{self, Courier, Log, Logger};
use crate::output::{Buffer, RunOutput};
use crate::process::{Effect, Process};
use crate::run::{Capture, Origin, Owner, Run, Stopper};
use crate::sys::thread::SignalMask;
use crate::wire::reply::Entry;
use crate::wire::request::{self, Identity, ProcessEntry};
use crate::{sync, sys};

pub struct Session {
    pub context: Arc<Context>,
    pub courier: Option<Arc<Courier>>,
    shared: Arc<Shared>,
    me: Weak<Self>,
    release: Weak<Release>,
    host_signal_mask: SignalMask,
    has_deferred_hooks: AtomicBool,
    has_warned_of_reset: AtomicBool,
    has_warned_of_twin: AtomicBool,
}

impl Session {
    /// Call it on the thread that called `start`, whose signal mask the host's code will get.
    pub fn open(
        config: Config,
        core: CoreUrl,
        logger: Option<Logger>,
        shared: &Arc<Shared>,
        lease: &Lease,
    ) -> Result<Arc<Self>> {
        let (log, courier) = open_log(&config, logger, shared, lease)?;
        let news_bell = config.prompt_reports.then(|| Arc::clone(&shared.wake));
        shared.table().news_bell = news_bell.clone();
        let output = Buffer::new(move || news_bell.iter().for_each(|bell| bell.ring()));
        let wake = Arc::clone(&shared.wake);
        let context = Context {
            config,
            core,
            log: log.into(),
            output: output.into(),
            health: Health::default(),
            wake,
        };
        Ok(Arc::new_cyclic(|me| Self {
            context: context.into(),
            courier,
            shared: Arc::clone(shared),
            me: me.clone(),
            release: Arc::downgrade(lease),
            host_signal_mask: SignalMask::of_this_thread(),
            has_deferred_hooks: AtomicBool::new(false),
            has_warned_of_reset: AtomicBool::new(false),
            has_warned_of_twin: AtomicBool::new(false),
        }))
    }

    fn log(&self) -> &Log {
        &self.context.log
    }

    /// Takes the start that is on offer for a process, if there is one.
    pub fn accept(&self, table: &mut Table, index: usize) -> Option<Arc<Run>> {
        let slot = &table.slots[index];
        let id = slot.process().offer()?.run_id.unwrap_or(0);
        let name = Arc::clone(&slot.name);
        let destination = (self.context.config.capture_console && id > 0)
            .then(|| (Arc::clone(&self.context.output), RunOutput::new(Arc::clone(&name), id)));
        let origin = Origin {
            index,
            name: Arc::clone(&name),
            id,
            user_data: slot.user_data,
            is_hosted: slot.body.is_none(),
        };
        let run = Run::new(
            origin,
            self.me.upgrade()?,
            Capture::new(destination),
            self.release.upgrade()?,
        );
        if let Some(Err(error)) = slot.body.clone().map(|body| run.launch_body(body)) {
            if table.slots[index].first_complaint() {
                self.log().error(format_args!(
                    "process \"{name}\" failed: cannot start a thread for it: {error}"
                ));
            }
            table.update(index, Process::fail_to_start);
            return None;
        }
        table.begin_run(Arc::clone(&run));
        self.log().info(format_args!("process \"{name}\" started"));
        Some(run)
    }

    fn carry_out(&self, entry: &Entry) -> Effect {
        let mut table = self.shared.table();
        let Some(index) = table
            .find(&entry.name)
            .filter(|&index| table.slots[index].is_known && !table.is_closing)
        else {
            return Effect::Nothing;
        };
        let effect = table.update(index, |process| {
            process.receive(entry.command(), self.context.config.resync_tokens)
        });
        let name = &entry.name;
        match effect {
            Effect::Nothing | Effect::TokenFell => {}
            Effect::Overtaken if self.has_warned_of_twin.swap(true, Relaxed) => {}
            Effect::Overtaken => self.log().warn(format_args!(
                "a command for process \"{name}\" was acknowledged, but not by this worker: another worker probably has this name; give each its own worker-name"
            )),
            Effect::Offer if table.slots[index].body.is_some() => {
                _ = self.accept(&mut table, index)
            }
            Effect::Offer => {
                table.put_on_offer(index);
                self.shared.events.hint(Hint::Start(Arc::clone(&table.slots[index].name)));
                drop(table);
                self.shared.offers_bell.ring();
            }
            Effect::Stop => {
                self.shared.signal_run(&table, index, Stopper::Operator);
                self.log().info(format_args!("process \"{name}\" was asked to stop"));
            }
            Effect::Refuse => {
                let word = self.log().quote(&entry.desired_state, 40);
                self.log().warn(format_args!("ignoring a command for process \"{name}\": \"{word}\" is not a state that it can be asked for"));
            }
        }
        effect
    }

    fn explain_reset(&self) {
        let consequence = if self.context.config.resync_tokens {
            "following them down, as resync-tokens asks"
        } else {
            "commands are ignored until its tokens catch up; restart this program, or turn on resync-tokens"
        };
        self.log().warn(format_args!(
            "Core's command tokens are below this worker's, so its database was probably reset or restored; {consequence}"
        ));
    }

    fn warn_of_waiting_offers(&self, table: &mut Table) {
        let interval = self.context.config.heartbeat_interval;
        let overdue: Vec<_> =
            table.offers().take_while(|(made, _)| made.elapsed() >= interval).collect();
        for (_, index) in overdue {
            let slot = &mut table.slots[index];
            if slot.first_complaint() {
                self.log().warn(format_args!(
                    "a start of process \"{}\" has waited a whole interval for this program to accept it; the console's buttons stay locked until it does",
                    slot.name
                ));
            }
        }
    }
}

fn open_log(
    config: &Config,
    logger: Option<Logger>,
    shared: &Shared,
    lease: &Lease,
) -> Result<(Log, Option<Arc<Courier>>)> {
    let level = config.log_level;
    if level == Level::Silent || (logger.is_none() && config.log_target == LogTarget::Events) {
        let events = Arc::clone(&shared.events);
        return Ok((Log::new(level, move |level, message| events.log(level, message)), None));
    }
    let logger = logger.unwrap_or_else(|| Arc::new(log::to_stderr));
    let courier = Courier::spawn(logger, Arc::clone(lease))
        .map_err(|error| Error::system("start the log thread", error))?;
    let post_to = Arc::clone(&courier);
    Ok((Log::new(level, move |level, message| post_to.post(level, message)), Some(courier)))
}

/// The one message of a worker that is off. Only a logger gets a thread for it.
pub fn announce_off(config: &Config, logger: Option<Logger>, shared: &Shared, lease: &Lease) {
    const OFF: &str = "this worker is off (enabled=false): it will not contact Core";
    if logger.is_none() && config.log_target == LogTarget::Stderr {
        Log::new(config.log_level, |_, line| sys::fd::offer_to_stderr(&(line + "\n"))).info(OFF);
    } else if let Ok((log, courier)) = open_log(config, logger, shared, lease) {
        log.info(OFF);
        if let Some(courier) = courier {
            courier.close();
            courier.flush(sync::after(Some(Duration::from_millis(100))));
        }
    }
}

impl Subject for Session {
    fn begin(&self) {
        let Context { config, core, .. } = &*self.context;
        let processes = self.shared.table().slots.len();
        self.log().info(format_args!(
            "worker \"{}\" reports to {core} every {}s, with {processes} process{} (libsynapsys {})",
            config.worker_name.as_deref().unwrap_or_default(),
            config.heartbeat_interval.as_secs(),
            if processes == 1 { "" } else { "es" },
            env!("CARGO_PKG_VERSION"),
        ));
        config.warnings.iter().for_each(|warning| self.log().warn(warning));
        if config.core_token.is_none() && config.core_token_file.is_none() {
            self.log().warn("neither core-token nor core-token-file is set, so Core will probably refuse this worker");
        } else if !core.is_https() && !core.is_loopback() {
            self.log().warn(
                "the token travels unencrypted, over plain HTTP; give core-url an https:// address",
            );
        }
    }

    fn outlook(&self) -> Outlook {
        self.shared.table().outlook()
    }

    fn revision(&self) -> u64 {
        self.shared.table().revision()
    }

    fn report(&self) -> Vec<u8> {
        let config = &self.context.config;
        let identity = Identity {
            worker_name: config.worker_name.as_deref().unwrap_or_default(),
            framework: &config.framework,
            host: &config.host,
            heartbeat_interval: config.heartbeat_interval.as_secs(),
        };
        let mut table = self.shared.table();
        table.mark_reported();
        let known = table.slots.iter().filter(|slot| slot.is_known);
        request::beat(
            &identity,
            known.map(|slot| ProcessEntry::new(&slot.name, slot.kind, slot.process().report())),
        )
    }

    fn obey(&self, entries: &mut dyn Iterator<Item = Entry>) {
        let fallen = entries.filter(|entry| self.carry_out(entry) == Effect::TokenFell).count();
        if !self.has_warned_of_reset.swap(fallen > 0, Relaxed) && fallen > 0 {
            self.explain_reset();
        }
    }

    fn tend(&self) {
        let mut table = self.shared.table();
        self.warn_of_waiting_offers(&mut table);
        if self.has_deferred_hooks.swap(false, Relaxed) {
            table.slots.iter().filter_map(|slot| slot.run()).for_each(|run| run.retry_hook());
        }
    }

    fn name_stragglers(&self) {
        for slot in self.shared.table().slots.iter().filter(|slot| slot.run().is_some()) {
            self.log().warn(format_args!(
                "process \"{}\" did not stop within the shutdown budget, and is left running",
                slot.name
            ));
        }
    }

    fn finish(&self) {
        self.courier.iter().for_each(|courier| courier.close());
        self.shared.finish();
    }
}

impl Owner for Session {
    fn host_signal_mask(&self) -> SignalMask {
        self.host_signal_mask
    }

    fn stop(&self, run: &Run) {
        let Origin { index, name, .. } = &run.origin;
        let mut table = self.shared.table();
        let is_current =
            table.slots[*index].run().is_some_and(|current| std::ptr::eq(&**current, run));
        if is_current && self.shared.stop_run(&mut table, *index, Stopper::Host) {
            self.log().info(format_args!("process \"{name}\" was asked to stop by this program"));
        }
    }

    fn hook_got_no_thread(&self, run: &Run, first_error: Option<io::Error>) {
        self.has_deferred_hooks.store(true, Relaxed);
        if let Some(error) = first_error {
            let name = &run.origin.name;
            self.log().error(format_args!("cannot start a thread for the stop hook of process \"{name}\": {error}; trying again at each beat"));
        }
    }

    fn ended(&self, run: &Run, failure: Option<&str>, was_stopped: bool) {
        let Origin { index, name, .. } = &run.origin;
        let failure = failure.map(|reason| self.log().quote(reason, 500));
        // Said under the lock, so that it follows the line about the start and precedes the shutdown.
        let mut table = self.shared.table();
        match &failure {
            Some(reason) => self.log().error(format_args!("process \"{name}\" failed: {reason}")),
            None if was_stopped => self.log().info(format_args!("process \"{name}\" stopped")),
            None => self.log().info(format_args!("process \"{name}\" finished")),
        }
        table.end_run(*index, failure.is_some());
        if table.is_closing && !table.outlook().has_runs {
            self.shared.wake.ring();
        }
    }
}
