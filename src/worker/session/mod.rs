//! A started worker, as its heartbeat and its runs see it.

mod commands;
mod memory;
mod runs;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::events::Event;
use super::life::Life;
use super::lineage::Claim;
use super::shared::{Ledger, Shared};
use super::voice::Voice;
use crate::config::{Config, CoreUrl};
use crate::error::{Error, Result};
use crate::heartbeat::{Context, Health, Outlook, Subject};
use crate::log::Log;
use crate::output::Buffer;
use crate::store;
use crate::sync::lease::{Lease, Release};
use crate::sys::ThreadContext;
use crate::sys::fork::Gate;
use crate::wire::reply::Reply;
use crate::wire::request::{self, Identity, ProcessEntry};
use memory::Memory;

pub struct Session {
    pub context: Arc<Context>,
    /// With `state-dir`.
    memory: Option<Memory>,
    voice: Voice,
    shared: Arc<Shared>,
    me: Weak<Self>,
    release: Weak<Release>,
    thread_context: ThreadContext,
    /// The start's outcome is an event.
    tells_of_start: bool,
    has_deferred_hooks: AtomicBool,
    has_warned_of_reset: AtomicBool,
    has_warned_of_twin: AtomicBool,
}

impl Session {
    /// Call it on the thread that called `start`, whose context the host's code will get.
    pub fn open(
        config: Config,
        core: CoreUrl,
        voice: Voice,
        shared: &Arc<Shared>,
        lease: &Lease,
        tells_of_start: bool,
    ) -> Arc<Self> {
        let waker = Arc::clone(&shared.trigger.waker);
        let news_waker = config.prompt_reports.then(|| Arc::clone(&waker));
        shared.ledger().table.wake_for_news(news_waker.clone());
        let output = Buffer::new(move || news_waker.iter().for_each(|waker| waker.wake())).into();
        let log = Arc::clone(&voice.log);
        let memory = config.state_dir.is_some().then(|| Memory::new(Arc::clone(&log)));
        let context = Context { config, core, log, output, health: Health::default(), waker };
        Arc::new_cyclic(|me| Self {
            context: context.into(),
            memory,
            voice,
            shared: Arc::clone(shared),
            me: me.clone(),
            release: Arc::downgrade(lease),
            thread_context: ThreadContext::of_this_thread(),
            tells_of_start,
            has_deferred_hooks: AtomicBool::new(false),
            has_warned_of_reset: AtomicBool::new(false),
            has_warned_of_twin: AtomicBool::new(false),
        })
    }

    fn log(&self) -> &Log {
        &self.context.log
    }

    pub fn is_standing_by(&self) -> bool {
        self.memory.as_ref().is_some_and(|memory| !memory.is_owner())
    }

    /// Ownership outlasts the shutdown for as long as a run does.
    fn give_up_ownership_if_done(&self, ledger: &Ledger) {
        if ledger.life == Life::Finished && !ledger.table.has_runs() {
            self.memory.iter().for_each(|memory| memory.store.close(Duration::ZERO));
        }
    }

    fn introduce(&self) {
        let Context { config, core, .. } = &*self.context;
        let processes = self.shared.ledger().table.slots().len();
        self.log().info(format_args!(
            "worker \"{}\" reports to {core} every {}s, with {processes} process{} (libsynapsys {})",
            config.worker_name.as_deref().unwrap_or_default(),
            config.heartbeat_interval.as_secs(),
            if processes == 1 { "" } else { "es" },
            crate::VERSION,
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
}

impl Subject for Session {
    fn open_files(&self) -> Result {
        let Context { config, waker, .. } = &*self.context;
        let Some((memory, lock)) = self.memory.as_ref().zip(config.state_file("lock")) else {
            return Ok(());
        };
        let waker = Arc::clone(waker);
        memory.store.open(lock, config.heartbeat_interval, move || waker.wake())?;
        memory.collect_inheritance();
        Ok(())
    }

    fn begin(&self) {
        self.shared.trigger.lineage.claim(Claim::Started);
        self.shared.advance(Life::serve);
        if self.is_standing_by() {
            self.log().info("standing by: another worker with this name owns state-dir; this one takes over when that has ended");
        } else {
            self.introduce();
        }
        if self.tells_of_start {
            self.shared.hint(Event::Started(Ok(())));
        }
    }

    fn fail_to_begin(&self, error: &Error) {
        self.memory.iter().for_each(|memory| memory.store.close(store::PATIENCE));
        self.voice.flush(None);
        let _gate = Gate::hold();
        self.shared.advance(|life| {
            life.fail_start();
            self.shared.trigger.lineage.claim(Claim::None);
            if self.tells_of_start {
                self.shared.hint(Event::Started(Err(error.clone())));
            }
        });
    }

    fn attend(&self) -> Outlook {
        self.shared.heed_request();
        if self.is_standing_by()
            && self.shared.takes_commands()
            && self.memory.as_ref().is_some_and(Memory::collect_inheritance)
        {
            self.log().info("taking over: the last owner of state-dir has ended");
            self.introduce();
        }
        let attend_by = self.memory.as_ref().and_then(|memory| self.do_chores(memory));
        let ledger = self.shared.ledger();
        Outlook {
            has_news: ledger.table.has_news(),
            has_runs: ledger.table.has_runs(),
            is_standing_by: self.is_standing_by(),
            attend_by,
            ending: ledger.life.deadlines(),
        }
    }

    fn revision(&self) -> u64 {
        self.shared.ledger().table.revision()
    }

    fn report(&self) -> Vec<u8> {
        let config = &self.context.config;
        let identity = Identity {
            worker_name: config.worker_name.as_deref().unwrap_or_default(),
            framework: &config.framework,
            host: &config.host,
            heartbeat_interval: config.heartbeat_interval.as_secs(),
        };
        let table = &mut self.shared.ledger().table;
        // Here, since a process can be registered at any time.
        self.memory.iter().for_each(|memory| self.recall(memory, table));
        table.mark_reported();
        let known = table.slots().iter().filter(|slot| slot.is_known);
        request::beat(
            &identity,
            known.map(|slot| ProcessEntry::new(&slot.name, slot.kind, slot.process.report())),
        )
    }

    fn roster(&self) -> u64 {
        self.shared.ledger().table.departures()
    }

    fn obey(&self, reply: &mut Reply) -> usize {
        match &self.memory {
            Some(memory) => {
                memory.core_has_replied();
                memory.store.together(|| self.carry_out_all(reply))
            }
            None => self.carry_out_all(reply),
        }
    }

    fn tend(&self, heard: Option<u64>) {
        let table = &mut self.shared.ledger().table;
        heard.into_iter().for_each(|revision| table.sweep(revision));
        self.warn_of_waiting_offers(table);
        self.retry_hooks(table);
    }

    fn name_stragglers(&self) {
        for run in self.shared.ledger().table.runs() {
            self.log().warn(format_args!(
                "process \"{}\" did not stop within the shutdown budget, and is left running",
                run.name()
            ));
        }
    }

    fn finish(&self) {
        let ledger = self.shared.ledger();
        let (deadline, has_runs) =
            (ledger.life.deadlines().and_then(|it| it.with_grace()), ledger.table.has_runs());
        let owned = self.memory.as_ref().filter(|memory| memory.is_owner());
        owned.into_iter().for_each(|memory| memory.forget_unregistered(&ledger.table));
        drop(ledger);
        if let Some(memory) = self.memory.as_ref().filter(|_| !has_runs) {
            let left = deadline.map(|end| end.saturating_duration_since(Instant::now()));
            memory.store.close(left.unwrap_or(Duration::MAX).min(store::PATIENCE));
        }
        self.voice.close();
        if self.shared.trigger.events.take(|events| events.wants_finish()) {
            // Nobody waits in `shutdown` to do this, and the program may exit on the event.
            self.voice.flush(deadline);
        }
        self.shared.advance(Life::finish);
        self.give_up_ownership_if_done(&self.shared.ledger());
    }
}
