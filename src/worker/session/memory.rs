//! What a worker with `state-dir` records of its runs, and what it makes of the last owner's record.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Session;
use crate::log::Log;
use crate::output::RunOutput;
use crate::process::past::{self, End, Fate, Mark, Recorded, Stop};
use crate::process::{Command, Process, ProcessType};
use crate::run::{Ending, Outcome, Run, Stopper};
use crate::store::{Entries, Entry, Need, Offer, Store, Ticket};
use crate::sync::{self, Deadline, lock};
use crate::sys;
use crate::wire::request::Stream;
use crate::worker::table::Table;

/// With no word from Core for this long, runs resume without it.
const SILENCE: Duration = Duration::from_secs(30);
/// A crash this soon after a resume may be that run's doing.
const PROBATION: Duration = Duration::from_secs(60);

pub struct Memory {
    pub store: Arc<Store>,
    boot: Option<String>,
    is_owner: AtomicBool,
    /// Locked after the ledger.
    chores: Mutex<Chores>,
}

#[derive(Default)]
struct Chores {
    /// Of processes that are not registered yet.
    unclaimed: Entries,
    /// `None` once Core has replied.
    silent_until: Deadline,
    on_probation: VecDeque<(Instant, String)>,
}

fn mark(command: Command) -> Mark {
    Mark { token: command.token, run_id: command.run_id }
}

impl Memory {
    pub fn new(log: Arc<Log>) -> Self {
        let (store, boot) = (Store::new(log), sys::host::boot_id());
        Self { store, boot, is_owner: false.into(), chores: Mutex::default() }
    }

    pub fn is_owner(&self) -> bool {
        self.is_owner.load(SeqCst)
    }

    /// Returns whether this made it the owner.
    pub fn collect_inheritance(&self) -> bool {
        let Some(unclaimed) = self.store.take_inheritance() else { return false };
        let silent_until = sync::after(Some(SILENCE)).filter(|_| !unclaimed.is_empty());
        *lock(&self.chores) = Chores { unclaimed, silent_until, ..Chores::default() };
        self.is_owner.store(true, SeqCst);
        true
    }

    pub fn is_unclaimed(&self, name: &str) -> bool {
        lock(&self.chores).unclaimed.contains_key(name)
    }

    pub fn core_has_replied(&self) {
        lock(&self.chores).silent_until = None;
    }

    pub fn note_offer(&self, name: &str, start: Command) {
        let offer = Offer { mark: mark(start), boot: self.boot.clone() };
        self.store.change(name, Need::Synced, |entry| entry.offer = Some(offer));
    }

    /// What the record will say once the run on offer has begun.
    pub fn run_to_come(
        &self,
        name: &str,
        kind: ProcessType,
        process: &Process,
    ) -> Option<Recorded> {
        match process.is_due() {
            true => self.store.get(name).run.map(Recorded::resumed),
            false => process.offer().map(|start| Recorded::begun(kind, mark(start))),
        }
    }

    /// Returns what to put back if the run does not begin after all.
    pub fn note_beginning(&self, name: &str, run: Recorded) -> (Ticket, Option<Recorded>) {
        let mut before = None;
        let begun = Entry { run: Some(run), offer: None };
        let ticket =
            self.store.change(name, Need::Written, |it| before = std::mem::replace(it, begun).run);
        if run.attempt > 0 {
            lock(&self.chores).on_probation.push_back((Instant::now() + PROBATION, name.into()));
        }
        (ticket, before)
    }

    /// Unless something newer is on record by now.
    pub fn undo_beginning(&self, name: &str, run: Recorded, before: Option<Recorded>) {
        self.store.change(name, Need::Written, |entry| {
            if entry.run == Some(run) {
                entry.run = before;
            }
        });
    }

    pub fn note_stop(&self, name: &str, by: Stopper) {
        let stop = if by == Stopper::Shutdown { Stop::Shutdown } else { Stop::Asked };
        self.change_run(name, Need::Written, |run| run.stop = Some(stop));
    }

    pub fn note_end(&self, run: &Run, has_failed: bool, is_shutting_down: bool) -> Ticket {
        self.change_run(run.name(), Need::Synced, |run| {
            run.end = Some(if has_failed { End::Failed } else { End::Idle });
            // It may have seen the request before anyone had heeded it.
            run.stop = run.stop.or(is_shutting_down.then_some(Stop::Shutdown));
        })
    }

    /// Keeps the record in step with what an entry of a reply has done to a process.
    pub fn note_reply(&self, name: &str, before: &Process, after: &Process, has_run: bool) {
        let (was, is) = (before.report(), after.report());
        if before.is_due() && !after.is_due() {
            self.change_run(name, Need::Written, |run| *run = run.lapsed());
        } else if has_run && was.ack_token != is.ack_token {
            let mark = Mark { token: is.ack_token, run_id: is.run_id };
            self.change_run(name, Need::Written, |run| run.mark = mark);
        }
    }

    /// A resume lapses if its process was never registered, and the rest of those are forgotten.
    pub fn forget_unregistered(&self, table: &Table) {
        for name in self.store.names().iter().filter(|name| table.find(name).is_none()) {
            self.store.change(name, Need::Synced, |entry| {
                let was_due = |run: &Recorded| run.fate(run.r#type, true) == Fate::Due;
                *entry =
                    Entry { run: entry.run.filter(was_due).map(Recorded::lapsed), offer: None };
            });
        }
    }

    fn change_run(&self, name: &str, need: Need, change: impl FnOnce(&mut Recorded)) -> Ticket {
        self.store.change(name, need, |entry| entry.run.iter_mut().next().map_or((), change))
    }
}

impl Session {
    /// Gives each registered process what the last owner recorded of it.
    pub(super) fn recall(&self, memory: &Memory, table: &mut Table) {
        let mut chores = lock(&memory.chores);
        let (claimed, unclaimed): (Entries, _) = std::mem::take(&mut chores.unclaimed)
            .into_iter()
            .partition(|(name, _)| table.find(name).is_some());
        chores.unclaimed = unclaimed;
        drop(chores);
        for (name, Entry { run, offer }) in claimed {
            let Some(index) = table.find(&name) else { continue };
            let fate =
                run.map(|run| run.fate(table.slots()[index].kind, self.context.config.resume));
            let is_doubtful = |offer: &Offer| offer.boot.is_none() || offer.boot != memory.boot;
            let doubtful = offer.filter(is_doubtful).map(|offer| offer.mark);
            let known = run.map(|run| run.mark).zip(fate);
            table.update(index, |process| process.recall(known, doubtful));
            match run.zip(fate) {
                Some((run, Fate::Broken(why))) => self.break_off(memory, table, index, run, why),
                // So that a later owner does not resume what this one has not.
                Some((run, Fate::Settled(_))) if run.stop == Some(Stop::Shutdown) => {
                    memory.change_run(&name, Need::Written, |run| *run = run.lapsed());
                }
                _ => {}
            }
        }
    }

    pub(super) fn fail_doubtful(&self, table: &mut Table, index: usize, start: Command) {
        let run = Recorded::begun(table.slots()[index].kind, mark(start));
        self.memory.iter().for_each(|it| self.break_off(it, table, index, run, past::POWER_CUT));
    }

    /// Says why a run has failed: in the run itself, in a message, and in the status.
    fn break_off(
        &self,
        memory: &Memory,
        table: &mut Table,
        index: usize,
        run: Recorded,
        why: &str,
    ) {
        let name = Arc::clone(&table.slots()[index].name);
        if let Some(id) = run.id.filter(|&id| id > 0 && self.context.config.capture_console) {
            let output = RunOutput::new(Arc::clone(&name), id, run.resumed().sequence_base());
            self.context.output.write(
                &output,
                Stream::Stderr,
                format!("[Synapsys] {why}\n").as_bytes(),
            );
        }
        self.log().error(format_args!("process \"{name}\" failed: {why}"));
        table.set_outcome(
            index,
            Outcome { run_id: run.id, result: Ending::Failed, reason: Some(why.into()) },
        );
        // Otherwise the record stays, so that a later owner can still deliver that line.
        if why != past::INTERRUPTED || run.fate(run.r#type, true) == Fate::Due {
            let failed = Recorded { end: Some(End::Failed), ..run.lapsed() };
            memory.store.change(&name, Need::Written, |entry| entry.run = Some(failed));
        }
    }

    /// Does what has come due, and returns when there will be more.
    pub(super) fn do_chores(&self, memory: &Memory) -> Deadline {
        let now = Instant::now();
        let mut chores = lock(&memory.chores);
        while let Some((_, name)) = chores.on_probation.front().filter(|(end, _)| *end <= now) {
            memory.change_run(name, Need::Written, |run| run.crashes = 0);
            chores.on_probation.pop_front();
        }
        let (silent_until, probation) =
            (chores.silent_until, chores.on_probation.front().map(|it| it.0));
        drop(chores);
        if sync::has_passed(silent_until) {
            self.resume_unasked(memory);
        }
        sync::earlier(silent_until.filter(|&end| end > now), probation)
    }

    fn resume_unasked(&self, memory: &Memory) {
        let mut ledger = self.shared.ledger();
        self.recall(memory, &mut ledger.table);
        let (table, mut afterwards) = (&mut ledger.table, Vec::new());
        for index in 0..table.slots().len() {
            let slot = &table.slots()[index];
            let may_start = slot.is_known && !slot.is_leaving && self.shared.takes_commands();
            if may_start && table.update(index, Process::resume_unasked) {
                afterwards.extend(self.hand_over(table, index));
            }
        }
        drop(ledger);
        afterwards.into_iter().for_each(|step| step());
    }
}
