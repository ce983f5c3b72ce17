//! The registered processes, their runs, and the starts on offer.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::Instant;

use super::job::Work;
use crate::error::{Kind, Result};
use crate::process::{Process, ProcessType};
use crate::run::{Ending, Outcome, Run};
use crate::sys::Waker;

const MAX_NAME_BYTES: usize = 255;
const MAX_PROCESSES: usize = 30_000;

/// Only the table hands these out, and never mutably.
pub struct Slot {
    pub name: Arc<str>,
    pub kind: ProcessType,
    pub work: Work,
    pub tag: usize,
    pub is_known: bool,
    /// It takes no more starts, and goes once Core has heard its last state.
    pub is_leaving: bool,
    pub process: Process,
    pub run: Option<Arc<Run>>,
    pub last_outcome: Option<Box<Outcome>>,
    /// The token of the last start that drew a complaint, so that each draws only one.
    complained_of: Option<i64>,
    taker: Taker,
}

/// Who has the start on offer.
enum Taker {
    Nobody,
    WaitingSince(Instant),
    Reserved(Weak<Run>),
}

/// An index is good only for as long as the lock is held.
#[derive(Default)]
pub struct Table {
    slots: Vec<Slot>,
    by_name: HashMap<Arc<str>, usize>,
    /// Oldest first.
    offers: BTreeSet<(Instant, usize)>,
    /// Each process that is leaving, with the revision of its last change.
    leaving: HashMap<Arc<str>, u64>,
    runs: usize,
    revision: u64,
    departures: u64,
    has_news: bool,
    /// Woken for news, with `prompt-reports`.
    news_waker: Option<Arc<Waker>>,
}

impl Table {
    pub fn check_name(&self, name: &str) -> Result {
        let why = if name.is_empty() {
            "a process name must not be blank".into()
        } else if name.len() > MAX_NAME_BYTES {
            format!("a process name is at most 255 bytes, and this one has {}", name.len())
        } else if name.contains('\0') {
            "a process name must not contain a NUL character".into()
        } else if self.find(name).is_some_and(|index| !self.slots[index].is_leaving) {
            format!("a process named \"{name}\" is already registered")
        } else if self.slots.len() == MAX_PROCESSES && self.find(name).is_none() {
            let why = format!("cannot register \"{name}\": a worker has at most 30000 processes");
            return Err(Kind::Limit.because(why));
        } else {
            return Ok(());
        };
        Err(Kind::Argument.because(why))
    }

    /// After `check_name`. A process that was leaving stays, and its old work is returned.
    pub fn register(
        &mut self,
        name: &str,
        kind: ProcessType,
        work: Work,
        tag: usize,
    ) -> Option<Work> {
        self.announce();
        if let Some(index) = self.find(name) {
            self.leaving.remove(name);
            let slot = &mut self.slots[index];
            (slot.kind, slot.tag, slot.is_leaving) = (kind, tag, false);
            return Some(std::mem::replace(&mut slot.work, work));
        }
        let name = Arc::<str>::from(name);
        self.by_name.insert(Arc::clone(&name), self.slots.len());
        self.slots.push(Slot {
            name,
            kind,
            work,
            tag,
            is_known: true,
            is_leaving: false,
            process: Process::default(),
            run: None,
            last_outcome: None,
            complained_of: None,
            taker: Taker::Nobody,
        });
        None
    }

    /// Returns its work, which is the host's and must be dropped outside the lock.
    pub fn dismiss(&mut self, index: usize) -> Work {
        self.slots[index].is_leaving = true;
        self.update(index, Process::withdraw_offer);
        self.announce();
        self.leaving.insert(Arc::clone(&self.slots[index].name), self.revision);
        std::mem::replace(&mut self.slots[index].work, Work::Hosted)
    }

    /// Lets go of the processes that are leaving, have no run, and have not changed since `heard`.
    pub fn sweep(&mut self, heard: u64) {
        let (slots, by_name, before) = (&self.slots, &self.by_name, self.leaving.len());
        self.leaving.retain(|name, changed| *changed > heard || slots[by_name[name]].run.is_some());
        if self.leaving.len() == before {
            return;
        }
        self.slots.retain(|slot| !slot.is_leaving || self.leaving.contains_key(&slot.name));
        let numbered = || self.slots.iter().enumerate();
        self.by_name = numbered().map(|(index, slot)| (Arc::clone(&slot.name), index)).collect();
        let waiting = numbered().filter_map(|(index, slot)| match slot.taker {
            Taker::WaitingSince(at) => Some((at, index)),
            _ => None,
        });
        self.offers = waiting.collect();
        self.departures += 1;
        self.revision += 1;
    }

    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name.trim()).copied()
    }

    pub fn find_run(&self, run: &Run) -> Option<usize> {
        let is_it = |other: &Arc<Run>| std::ptr::eq(&**other, run);
        self.find(run.name()).filter(|&index| self.slots[index].run.as_ref().is_some_and(is_it))
    }

    /// Where the start that `run` has reserved is, if it is still on offer.
    pub fn find_reservation(&self, run: &Run) -> Option<usize> {
        self.find(run.name()).filter(|&index| {
            matches!(&self.slots[index].taker, Taker::Reserved(it) if std::ptr::eq(it.as_ptr(), run))
        })
    }

    /// The one way to change a process, so that the revision and the offers keep up with it.
    pub fn update<T>(&mut self, index: usize, change: impl FnOnce(&mut Process) -> T) -> T {
        let process = &mut self.slots[index].process;
        let (before, offer) = (process.report(), process.offer());
        let outcome = change(process);
        let after = process.report();
        if process.offer() != offer {
            self.revision += 1;
            self.set_taker(index, Taker::Nobody);
        }
        if (before.state, before.ack_token) != (after.state, after.ack_token) {
            self.announce();
            if let Some(changed) = self.leaving.get_mut(&self.slots[index].name) {
                *changed = self.revision;
            }
        } else if before != after {
            self.revision += 1;
        }
        outcome
    }

    fn announce(&mut self) {
        self.revision += 1;
        if !std::mem::replace(&mut self.has_news, true) {
            self.news_waker.iter().for_each(|waker| waker.wake());
        }
    }

    pub fn wake_for_news(&mut self, waker: Option<Arc<Waker>>) {
        self.news_waker = waker;
    }

    pub fn set_known(&mut self, index: usize, is_known: bool) {
        if std::mem::replace(&mut self.slots[index].is_known, is_known) != is_known {
            self.update(index, Process::withdraw_offer);
            self.announce();
        }
    }

    /// Returns whether the start on offer has not drawn a complaint before.
    pub fn first_complaint(&mut self, index: usize) -> bool {
        let slot = &mut self.slots[index];
        let token = slot.process.offer().map(|offer| offer.token);
        std::mem::replace(&mut slot.complained_of, token) != token
    }

    pub fn put_on_offer(&mut self, index: usize) {
        let now = Instant::now();
        self.set_taker(index, Taker::WaitingSince(now));
        self.offers.insert((now, index));
    }

    pub fn is_waiting(&self, index: usize) -> bool {
        matches!(self.slots[index].taker, Taker::WaitingSince(_))
    }

    pub fn reserve(&mut self, index: usize, run: &Arc<Run>) {
        self.set_taker(index, Taker::Reserved(Arc::downgrade(run)));
    }

    fn set_taker(&mut self, index: usize, taker: Taker) {
        if let Taker::WaitingSince(at) = std::mem::replace(&mut self.slots[index].taker, taker) {
            self.offers.remove(&(at, index));
        }
    }

    /// Those that wait for the host, oldest first, each with the time it was made.
    pub fn offers(&self) -> impl Iterator<Item = (Instant, usize)> {
        self.offers.iter().copied()
    }

    pub fn begin_run(&mut self, index: usize, run: Arc<Run>) {
        self.update(index, Process::accept);
        self.slots[index].run = Some(run);
        self.runs += 1;
    }

    pub fn end_run(&mut self, index: usize, outcome: Outcome) {
        self.update(index, |process| process.end(outcome.result == Ending::Failed));
        self.set_outcome(index, outcome);
        self.slots[index].run = None;
        self.runs -= 1;
    }

    pub fn set_outcome(&mut self, index: usize, outcome: Outcome) {
        self.slots[index].last_outcome = Some(outcome.into());
    }

    pub fn runs(&self) -> impl Iterator<Item = &Arc<Run>> {
        self.slots.iter().filter_map(|slot| slot.run.as_ref())
    }

    pub fn has_runs(&self) -> bool {
        self.runs > 0
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Rises whenever a process goes. One that comes back under its name begins afresh.
    pub fn departures(&self) -> u64 {
        self.departures
    }

    pub fn has_news(&self) -> bool {
        self.has_news
    }

    pub fn mark_reported(&mut self) {
        self.has_news = false;
    }
}
