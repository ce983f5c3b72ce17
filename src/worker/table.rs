//! The registered processes, their runs, and the starts on offer.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use crate::error::{Kind, Result};
use crate::heartbeat::{Ending, Outlook};
use crate::process::{Process, ProcessType};
use crate::run::{Body, Run};
use crate::sys::doorbell::Doorbell;

const MAX_NAME_BYTES: usize = 255;
const MAX_PROCESSES: usize = 30_000;

pub struct Slot {
    pub name: Arc<str>,
    pub kind: ProcessType,
    /// `None` for a process that the host runs.
    pub body: Option<Body>,
    pub user_data: usize,
    pub is_known: bool,
    /// The token of the last start that drew a complaint, so that each draws only one.
    complained_of: Option<i64>,
    process: Process,
    run: Option<Arc<Run>>,
    offered_at: Option<Instant>,
}

impl Slot {
    pub fn process(&self) -> &Process {
        &self.process
    }

    pub fn run(&self) -> Option<&Arc<Run>> {
        self.run.as_ref()
    }

    /// Returns whether the start on offer has not drawn a complaint before.
    pub fn first_complaint(&mut self) -> bool {
        let token = self.process.offer().map(|offer| offer.token);
        std::mem::replace(&mut self.complained_of, token) != token
    }
}

#[derive(Default)]
pub struct Table {
    pub slots: Vec<Slot>,
    by_name: HashMap<Arc<str>, usize>,
    /// Oldest first.
    offers: BTreeSet<(Instant, usize)>,
    runs: usize,
    revision: u64,
    has_news: bool,
    /// Rung for news, with `prompt-reports`.
    pub news_bell: Option<Arc<Doorbell>>,
    /// A shutdown has been requested, and acted on.
    pub is_closing: bool,
    pub ending: Option<Ending>,
}

impl Table {
    pub fn register(
        &mut self,
        name: &str,
        kind: ProcessType,
        body: Option<Body>,
        user_data: usize,
    ) -> Result {
        let name = name.trim();
        if name.is_empty() {
            return Err(Kind::Argument.because("a process name must not be blank"));
        } else if name.len() > MAX_NAME_BYTES {
            return Err(Kind::Argument.because(format!(
                "a process name is at most 255 bytes, and this one has {}",
                name.len()
            )));
        } else if self.by_name.contains_key(name) {
            return Err(
                Kind::Argument.because(format!("a process named \"{name}\" is already registered"))
            );
        } else if self.is_closing {
            return Err(Kind::State
                .because(format!("cannot register \"{name}\": the worker is shutting down")));
        } else if self.slots.len() == MAX_PROCESSES {
            return Err(Kind::Limit.because(format!(
                "cannot register \"{name}\": a worker has at most 30000 processes"
            )));
        }
        let name = Arc::<str>::from(name);
        self.by_name.insert(Arc::clone(&name), self.slots.len());
        self.slots.push(Slot {
            name,
            kind,
            body,
            user_data,
            is_known: true,
            complained_of: None,
            process: Process::default(),
            run: None,
            offered_at: None,
        });
        self.announce();
        Ok(())
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name.trim()).copied()
    }

    /// The one way to change a process, so that the revision and the offers keep up with it.
    pub fn update<T>(&mut self, index: usize, change: impl FnOnce(&mut Process) -> T) -> T {
        let slot = &mut self.slots[index];
        let (before, offer) = (slot.process.report(), slot.process.offer());
        let outcome = change(&mut slot.process);
        let after = slot.process.report();
        if slot.process.offer() != offer {
            self.revision += 1;
            if let Some(at) = slot.offered_at.take() {
                self.offers.remove(&(at, index));
            }
        }
        if (before.state, before.ack_token) != (after.state, after.ack_token) {
            self.announce();
        } else if before != after {
            self.revision += 1;
        }
        outcome
    }

    fn announce(&mut self) {
        self.revision += 1;
        if !std::mem::replace(&mut self.has_news, true)
            && let Some(bell) = &self.news_bell
        {
            bell.ring();
        }
    }

    pub fn set_known(&mut self, index: usize, is_known: bool) {
        if std::mem::replace(&mut self.slots[index].is_known, is_known) != is_known {
            self.update(index, Process::withdraw_offer);
            self.announce();
        }
    }

    pub fn put_on_offer(&mut self, index: usize) {
        let now = Instant::now();
        self.slots[index].offered_at = Some(now);
        self.offers.insert((now, index));
    }

    /// Oldest first, each with the time it was made.
    pub fn offers(&self) -> impl Iterator<Item = (Instant, usize)> {
        self.offers.iter().copied()
    }

    pub fn begin_run(&mut self, run: Arc<Run>) {
        let index = run.origin.index;
        self.update(index, Process::accept);
        self.slots[index].run = Some(run);
        self.runs += 1;
    }

    pub fn end_run(&mut self, index: usize, failed: bool) {
        self.update(index, |process| process.end(failed));
        self.slots[index].run = None;
        self.runs -= 1;
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn mark_reported(&mut self) {
        self.has_news = false;
    }

    pub fn outlook(&self) -> Outlook {
        Outlook { has_news: self.has_news, has_runs: self.runs > 0, ending: self.ending }
    }
}
