//! The registered processes, their runs, and the starts on offer.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::start_beat::PendingStarts;
use super::unrecorded::{Change, Unrecorded};
use super::work::Work;
use crate::error::{Kind, Result};
use crate::process::{Offer, Process, ProcessType, Report};
use crate::recovery::rules::Restored;
use crate::run::{Ending, Outcome, Run, Runner};

const MAX_NAME_BYTES: usize = 255;
const MAX_PROCESSES: usize = 30_000;

/// Names a slot. Ids rise in the order of registration, and none is used twice.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SlotId(u64);

/// One process. Only the table changes it, so that the revision and the offers keep up.
pub struct Slot {
    pub name: Arc<str>,
    pub kind: ProcessType,
    /// There is none once the process is removed. It then takes no more starts.
    pub work: Option<Work>,
    pub tag: usize,
    /// While it is false, the process is left out of beats and takes no commands.
    pub is_state_known: bool,
    pub process: Process,
    /// What the previous record said, until a reply has confirmed or contradicted it.
    pub restored: Option<Box<Restored>>,
    pub run: Option<Arc<Run>>,
    pub last_outcome: Option<Box<Outcome>>,
    /// There is none until this worker has begun a run of it.
    pub totals: Option<Box<RunTotals>>,
    /// It has been in a beat, so Core may be showing it.
    was_reported: bool,
    /// The first revision that shows it as it is now.
    changed_at: u64,
    /// The last offer that drew a warning or an error, so that each draws only one.
    warned_of: Option<Offer>,
    taker: Taker,
}

/// What this worker's runs of one process add up to.
#[derive(Clone, Copy, Default)]
pub struct RunTotals {
    pub runs: u64,
    pub failures: u64,
    pub last_duration: Option<Duration>,
    last_began: Option<Instant>,
}

impl Slot {
    pub fn is_removed(&self) -> bool {
        self.work.is_none()
    }

    /// Whether a start is on offer to the host, and nobody has reserved it.
    pub fn waits_for_host(&self) -> bool {
        matches!(self.taker, Taker::HostSince(_))
    }
}

/// Who is to take what is on offer.
enum Taker {
    Nobody,
    /// The host, which has not come for it since this moment.
    HostSince(Instant),
    Reserved(Weak<Run>),
}

#[derive(Default)]
pub struct Table {
    /// Boxed, because the nodes of a map that is filled in order stay half empty.
    slots: BTreeMap<SlotId, Box<Slot>>,
    by_name: HashMap<Arc<str>, SlotId>,
    registrations: u64,
    /// The starts that wait for the host, oldest first.
    waiting_offers: BTreeSet<(Instant, SlotId)>,
    reserved_offers: usize,
    unrecorded: BTreeMap<SlotId, Unrecorded>,
    /// The processes that are removed, and go once Core has heard their last state.
    removed: BTreeSet<SlotId>,
    live_runs: usize,
    /// It rises with every change that a beat shows, or that changes what a reply would do.
    revision: u64,
    /// A state, a token or the list of processes has changed since the last report.
    has_news: bool,
}

impl Table {
    pub fn check_name(&self, name: &str) -> Result {
        let existing = self.find(name).map(|id| self.slot(id));
        let why = if name.is_empty() {
            "a process name must not be blank".into()
        } else if name.len() > MAX_NAME_BYTES {
            format!("a process name is at most 255 bytes, and this one has {}", name.len())
        } else if name.contains('\0') {
            "a process name must not contain a NUL character".into()
        } else if existing.is_some_and(|slot| !slot.is_removed()) {
            format!("a process named \"{name}\" is already registered")
        } else if existing.is_none() && self.slots.len() == MAX_PROCESSES {
            let why = format!("cannot register \"{name}\": a worker has at most 30000 processes");
            return Err(Kind::Limit.because(why));
        } else {
            return Ok(());
        };
        Err(Kind::Argument.because(why))
    }

    /// Call `check_name` first. A removed process that has not gone yet keeps its state.
    pub fn register(&mut self, name: &str, kind: ProcessType, work: Work, tag: usize) -> SlotId {
        self.add_news();
        if let Some(id) = self.find(name) {
            self.removed.remove(&id);
            let slot = self.slot_mut(id);
            (slot.kind, slot.work, slot.tag) = (kind, Some(work), tag);
            return id;
        }
        self.registrations += 1;
        let (id, name) = (SlotId(self.registrations), Arc::<str>::from(name));
        self.by_name.insert(Arc::clone(&name), id);
        let slot = Slot {
            name,
            kind,
            work: Some(work),
            tag,
            is_state_known: true,
            process: Process::default(),
            restored: None,
            run: None,
            last_outcome: None,
            totals: None,
            was_reported: false,
            changed_at: self.revision,
            warned_of: None,
            taker: Taker::Nobody,
        };
        self.slots.insert(id, Box::new(slot));
        id
    }

    /// Withdraw any offer first. Returns its work, to be dropped outside the lock. The slot stays
    /// until Core has heard its last state, unless Core never heard of it, or beats have ended.
    pub fn remove(&mut self, id: SlotId, is_beating: bool) -> Option<Work> {
        self.add_news_of(id);
        let slot = self.slot_mut(id);
        let work = slot.work.take();
        if slot.run.is_some() || (slot.was_reported && is_beating) {
            self.removed.insert(id);
        } else {
            self.delete(id);
        }
        work
    }

    /// Deletes the removed processes whose last state Core has heard, and returns them.
    pub fn delete_removed(&mut self, heard: u64) -> Vec<Slot> {
        let can_go = |&id: &SlotId| self.slot(id).run.is_none() && self.is_shown_in(id, heard);
        let ids: Vec<_> = self.removed.iter().copied().filter(can_go).collect();
        ids.into_iter().filter_map(|id| self.delete(id)).collect()
    }

    fn delete(&mut self, id: SlotId) -> Option<Slot> {
        let slot = self.slots.remove(&id)?;
        self.by_name.remove(&slot.name);
        self.removed.remove(&id);
        self.unrecorded.remove(&id);
        self.revision += 1;
        Some(*slot)
    }

    /// Takes every process's work, for a worker that is dropped.
    pub fn take_all_work(&mut self) -> Vec<Work> {
        self.slots.values_mut().filter_map(|slot| slot.work.take()).collect()
    }

    pub fn slot(&self, id: SlotId) -> &Slot {
        &self.slots[&id]
    }

    fn slot_mut(&mut self, id: SlotId) -> &mut Slot {
        self.slots.get_mut(&id).expect("an id is kept only while its slot is in the table")
    }

    /// In the order of registration.
    pub fn slots(&self) -> impl ExactSizeIterator<Item = &Slot> {
        self.slots.values().map(|slot| &**slot)
    }

    pub fn ids(&self) -> Vec<SlotId> {
        self.slots.keys().copied().collect()
    }

    pub fn find(&self, name: &str) -> Option<SlotId> {
        self.by_name.get(name.trim()).copied()
    }

    /// The slot whose live run this is.
    pub fn find_run(&self, run: &Run) -> Option<SlotId> {
        let id = self.find(run.name())?;
        std::ptr::eq(self.slot(id).run.as_deref()?, run).then_some(id)
    }

    /// The slot whose offer this run has reserved, unless the offer has been withdrawn.
    pub fn find_reservation(&self, run: &Run) -> Option<SlotId> {
        let id = self.find(run.name())?;
        let Taker::Reserved(reserved) = &self.slot(id).taker else { return None };
        std::ptr::eq(reserved.as_ptr(), run).then_some(id)
    }

    /// The one way to change a process's state machine.
    pub fn update<T>(&mut self, id: SlotId, change: impl FnOnce(&mut Process) -> T) -> T {
        let process = &mut self.slot_mut(id).process;
        let before = *process;
        let result = change(process);
        let after = *process;
        if after != before {
            self.revision += 1;
        }
        if after.offer() != before.offer() {
            self.set_taker(id, Taker::Nobody);
        }
        let (was, is) = (before.report(), after.report());
        if (was.state, was.ack_token) != (is.state, is.ack_token) {
            self.add_news_of(id);
        }
        result
    }

    /// Forgets all that a process with no run has been through.
    pub fn reset(&mut self, id: SlotId) {
        self.update(id, |process| *process = Process::default());
        self.unrecorded.remove(&id);
        let slot = self.slot_mut(id);
        (slot.restored, slot.last_outcome) = (None, None);
    }

    fn add_news_of(&mut self, id: SlotId) {
        self.add_news();
        self.slot_mut(id).changed_at = self.revision;
    }

    /// Whether a beat of this revision had the process as it is now.
    fn is_shown_in(&self, id: SlotId, revision: u64) -> bool {
        self.slot(id).changed_at <= revision && !self.unrecorded.contains_key(&id)
    }

    /// Whether Core knows a process's state and token, having answered a beat of this revision.
    pub fn is_heard(&self, name: &str, revision: u64) -> bool {
        self.find(name)
            .is_some_and(|id| self.slot(id).is_state_known && self.is_shown_in(id, revision))
    }

    fn add_news(&mut self) {
        self.revision += 1;
        self.has_news = true;
    }

    pub fn set_state_known(&mut self, id: SlotId, is_known: bool) {
        if self.slot(id).is_state_known != is_known {
            self.slot_mut(id).is_state_known = is_known;
            self.add_news_of(id);
        }
    }

    pub fn set_restored(&mut self, id: SlotId, restored: Option<Restored>) {
        self.slot_mut(id).restored = restored.map(Box::new);
        self.revision += 1;
    }

    pub fn set_outcome(&mut self, id: SlotId, outcome: Outcome) {
        self.slot_mut(id).last_outcome = Some(Box::new(outcome));
    }

    /// Notes that what is on offer has drawn a warning. Returns whether that is its first.
    pub fn mark_offer_warned_of(&mut self, id: SlotId) -> bool {
        let slot = self.slot_mut(id);
        let is_first = slot.warned_of != slot.process.offer();
        slot.warned_of = slot.process.offer();
        is_first
    }

    pub fn offer_to_host(&mut self, id: SlotId) {
        let now = Instant::now();
        self.set_taker(id, Taker::HostSince(now));
        self.waiting_offers.insert((now, id));
    }

    pub fn reserve(&mut self, id: SlotId, run: &Arc<Run>) {
        self.set_taker(id, Taker::Reserved(Arc::downgrade(run)));
        self.reserved_offers += 1;
    }

    fn set_taker(&mut self, id: SlotId, taker: Taker) {
        match std::mem::replace(&mut self.slot_mut(id).taker, taker) {
            Taker::Nobody => {}
            Taker::HostSince(since) => _ = self.waiting_offers.remove(&(since, id)),
            Taker::Reserved(_) => self.reserved_offers -= 1,
        }
    }

    pub fn pending_starts(&self) -> PendingStarts {
        let unrecorded = self.unrecorded().filter(|it| it.change == Change::Start).count();
        let waiting_for_host = self.waiting_offers.len();
        PendingStarts { reserved: self.reserved_offers, unrecorded, waiting_for_host }
    }

    /// The starts that wait for the host, oldest first, each with the moment it was offered.
    pub fn waiting_offers(&self) -> impl Iterator<Item = (Instant, SlotId)> {
        self.waiting_offers.iter().copied()
    }

    pub fn begin_run(&mut self, id: SlotId, run: Arc<Run>, unrecorded: Option<Unrecorded>) {
        self.update_once_recorded(id, Process::accept, unrecorded);
        let slot = self.slot_mut(id);
        slot.run = Some(run);
        let totals = slot.totals.get_or_insert_default();
        totals.runs += 1;
        totals.last_began = Some(Instant::now());
        self.live_runs += 1;
    }

    pub fn end_run(&mut self, id: SlotId, outcome: Outcome, unrecorded: Option<Unrecorded>) {
        let has_failed = outcome.result == Ending::Failed;
        self.update_once_recorded(id, |process| process.end(has_failed), unrecorded);
        self.set_outcome(id, outcome);
        let slot = self.slot_mut(id);
        slot.run = None;
        let totals = slot.totals.get_or_insert_default();
        totals.failures += u64::from(has_failed);
        totals.last_duration = totals.last_began.map(|began| began.elapsed());
        self.live_runs -= 1;
    }

    /// Makes a change that is no news for a beat while it is `unrecorded`.
    fn update_once_recorded(
        &mut self,
        id: SlotId,
        change: impl FnOnce(&mut Process),
        unrecorded: Option<Unrecorded>,
    ) {
        let had_news = self.has_news;
        self.update(id, change);
        self.unrecorded.remove(&id);
        if let Some(unrecorded) = unrecorded {
            self.unrecorded.insert(id, unrecorded);
            self.has_news = had_news;
        }
    }

    pub fn unrecorded(&self) -> impl Iterator<Item = &Unrecorded> {
        self.unrecorded.values()
    }

    /// Lets beats show the unrecorded changes for which `may_show` is true.
    pub fn show_changes(&mut self, may_show: impl Fn(&Unrecorded) -> bool) {
        let shown = self.unrecorded.iter().filter(|(_, unrecorded)| may_show(unrecorded));
        let ids: Vec<_> = shown.map(|(&id, _)| id).collect();
        for id in ids {
            self.unrecorded.remove(&id);
            self.add_news_of(id);
        }
    }

    /// What a beat says of a process.
    pub fn report(&self, id: SlotId) -> Report {
        self.unrecorded.get(&id).map_or(self.slot(id).process.report(), |it| it.shown)
    }

    /// The processes that a beat lists, with what it says of each.
    pub fn reports(&self) -> impl Iterator<Item = (&Slot, Report)> {
        let known = self.slots.iter().filter(|(_, slot)| slot.is_state_known);
        known.map(|(&id, slot)| (&**slot, self.report(id)))
    }

    pub fn runs(&self) -> impl Iterator<Item = &Arc<Run>> {
        self.slots().filter_map(|slot| slot.run.as_ref())
    }

    pub fn has_runs(&self) -> bool {
        self.live_runs > 0
    }

    pub fn has_running_tasks(&self) -> bool {
        self.runs().any(|run| run.runner() == Runner::Task)
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn has_news(&self) -> bool {
        self.has_news
    }

    /// A beat is about to show the table as it is now.
    pub fn mark_reported(&mut self) {
        self.has_news = false;
        for slot in self.slots.values_mut() {
            slot.was_reported |= slot.is_state_known;
        }
    }
}
