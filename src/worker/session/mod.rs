//! A started worker, as its heartbeat and its runs see it.

mod commands;
mod runs;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use super::events::Event;
use super::life::Life;
use super::lineage::Claim;
use super::shared::Shared;
use super::voice::Voice;
use crate::config::{Config, CoreUrl};
use crate::error::Error;
use crate::heartbeat::{Context, Health, Outlook, Subject};
use crate::message::Log;
use crate::output::Buffer;
use crate::sync::lease::{Lease, Release};
use crate::sys::ThreadContext;
use crate::sys::fork::Gate;
use crate::wire::reply::Entry;
use crate::wire::request::{self, Identity, ProcessEntry};

pub struct Session {
    pub context: Arc<Context>,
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
        let context = Context { config, core, log, output, health: Health::default(), waker };
        Arc::new_cyclic(|me| Self {
            context: context.into(),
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
    fn begin(&self) {
        self.shared.trigger.lineage.claim(Claim::Started);
        self.shared.advance(Life::serve);
        self.introduce();
        if self.tells_of_start {
            self.shared.hint(Event::Started(Ok(())));
        }
    }

    fn fail_to_begin(&self, error: &Error) {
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
        let ledger = self.shared.ledger();
        let (has_news, has_runs) = (ledger.table.has_news(), ledger.table.has_runs());
        Outlook { has_news, has_runs, ending: ledger.life.deadlines() }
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
        table.mark_reported();
        let known = table.slots().iter().filter(|slot| slot.is_known);
        request::beat(
            &identity,
            known.map(|slot| ProcessEntry::new(&slot.name, slot.kind, slot.process.report())),
        )
    }

    fn obey(&self, entries: &mut dyn Iterator<Item = Entry>) {
        self.carry_out_all(entries);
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
        self.voice.close();
        if self.shared.trigger.events.take(|events| events.wants_finish()) {
            // Nobody waits in `shutdown` to do this, and the program may exit on the event.
            let deadlines = self.shared.ledger().life.deadlines();
            self.voice.flush(deadlines.and_then(|deadlines| deadlines.with_grace()));
        }
        self.shared.advance(Life::finish);
    }
}
