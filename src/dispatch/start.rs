//! The one path of a start, whoever runs the body.
//!
//! 1. **Reserve.** A `Run` is made for what is on offer. The library does this at once for a body
//!    or a task, and the host does it for a hosted process. Nothing is acknowledged yet.
//! 2. **Record.** Where the work will be done, `Run::confirm` puts the run on record, and waits for
//!    the disk with no lock held.
//! 3. **Confirm.** If the offer still stands, the process is `running` and the token is ours.
//!
//! The body may then be held until Core has heard of that, as `start_beat.rs` describes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::effects::Notice;
use super::table::SlotId;
use super::transaction::Transaction;
use super::unrecorded::{Change, Unrecorded};
use super::work::Work;
use crate::config::Level;
use crate::output::RunOutput;
use crate::process::{Offer, Process};
use crate::recovery::rules;
use crate::run::{Capture, Origin, Run};
use crate::state_dir::record::RecordedRun;
use crate::wire::request::Stream;

impl Transaction<'_> {
    /// Gives what the process has newly put on offer to whoever runs it.
    pub fn offer_run(&mut self, id: SlotId, offer: Offer) {
        let slot = self.table.slot(id);
        let name = Arc::clone(&slot.name);
        let Some(work) = slot.work.clone() else {
            return self.table.update(id, Process::withdraw_offer);
        };
        if let (Some(recorder), Offer::Start(command)) = (self.serving.recorder(), offer) {
            recorder.record_offer(&name, command.into());
        }
        if offer == Offer::Resume || self.serving.holds_starts {
            self.serving.start_beat.expect_starts();
        }
        match work {
            Work::Hosted => {
                self.table.offer_to_host(id);
                self.effects.waiters.extend(self.waiters.take_for_start(&name));
                self.effects.notices.push(Notice::Start(name));
            }
            // When threads are scarce, a stop has the first claim on the next one.
            Work::Thread(_) if self.serving.run_context.has_deferred_hooks.load(Relaxed) => {
                self.fail_offer(id, "cannot start a thread for it: a stop hook is waiting for one");
            }
            Work::Thread(_) | Work::Task(_) => {
                if let Some(run) = self.reserve(id) {
                    self.effects.launches.push((run, work));
                }
            }
        }
    }

    /// The first step.
    pub fn reserve(&mut self, id: SlotId) -> Option<Arc<Run>> {
        let slot = self.table.slot(id);
        let (run_id, sequence_base) = match slot.process.offer()? {
            Offer::Start(command) => (command.run_id, 0),
            Offer::Resume => {
                let resumed = self.run_on_offer(id)?;
                (resumed.id, rules::sequence_base(resumed))
            }
        };
        let output = self.output_for(&slot.name, run_id, sequence_base);
        let capture =
            Capture::new(output.map(|output| (Arc::clone(&self.serving.context.output), output)));
        let runner = slot.work.as_ref()?.runner();
        let origin = Origin {
            name: Arc::clone(&slot.name),
            id: run_id,
            tag: slot.tag,
            kind: slot.kind,
            runner,
        };
        let (owner, lease) = (self.serving.owner.upgrade()?, self.serving.lease.upgrade()?);
        let run = Run::new(origin, owner, Arc::clone(&self.serving.run_context), capture, lease);
        self.table.reserve(id, &run);
        Some(run)
    }

    /// The second step. Returns whether it has changed the record.
    pub fn record_start(&mut self, run: &Run) -> bool {
        let Some(id) = self.find_standing_reservation(run) else { return false };
        let (Some(recorded), Some(recorder)) = (self.run_on_offer(id), self.serving.recorder())
        else {
            return false;
        };
        recorder.record_beginning(run.name(), recorded);
        true
    }

    /// The third step. Returns whether the run has begun.
    pub fn confirm_start(&mut self, run: &Run) -> bool {
        let Some(id) = self.find_standing_reservation(run) else { return false };
        let has_begun = run.begin();
        if has_begun {
            self.begin_run(id, run);
        }
        has_begun
    }

    pub fn withdraw_offer(&mut self, id: SlotId) {
        self.table.update(id, Process::withdraw_offer);
        self.undo_recorded_start(id);
    }

    /// An offer has gone. If it was between its second and third steps, it comes off the record now,
    /// since the program may end before the thread that recorded it runs again.
    pub fn undo_recorded_start(&mut self, id: SlotId) {
        if let Some(recorder) = self.serving.recorder() {
            recorder.undo_beginning(&self.table.slot(id).name);
        }
    }

    /// Releases the runs that Core has heard of, and those that have waited for too long.
    pub fn release_due_runs(&mut self) {
        let now = Instant::now();
        // The record notes the answer first. Otherwise a program that is killed as its job begins
        // would take a mock's next start, which has the same id, for a repeat.
        if let Some((revision, position)) = self.serving.heard
            && self.serving.record.as_ref().is_none_or(|record| record.need_not_wait_for(position))
        {
            self.serving.heard = None;
            let is_heard = |run: &Run| self.table.is_heard(run.name(), revision);
            let heard = self.serving.start_beat.take_heard(is_heard);
            self.release(heard);
        }
        let overdue = self.serving.start_beat.take_overdue(now);
        if let Some(run) = overdue.first()
            && self.serving.heard.is_none()
            && !self.serving.has_told_of_unheard_start
        {
            self.serving.has_told_of_unheard_start = true;
            self.effects.log(Level::Info, format!(
                "process \"{}\" begins before Core has heard of its start, since no answer came within 1 s",
                run.name()
            ));
        }
        self.release(overdue);
    }

    /// Lets the bodies of held runs begin.
    pub fn release(&mut self, runs: Vec<Arc<Run>>) {
        for run in runs.into_iter().filter(|run| run.try_to_release()) {
            if run.wants_begin_event() {
                self.effects.notices.push(Notice::Begin(run.name().into()));
            }
            self.effects.releases.push(run);
        }
    }

    /// What is on offer cannot begin. A start stays unacknowledged, so Core sends it again.
    pub fn fail_offer(&mut self, id: SlotId, reason: &str) {
        if self.table.mark_offer_warned_of(id) {
            let name = &self.table.slot(id).name;
            self.effects.log(Level::Error, format!("process \"{name}\" failed: {reason}"));
        }
        self.table.update(id, Process::fail_to_start);
        self.undo_recorded_start(id);
        // An extra beat may have been waiting for this start.
        self.effects.wakes_heartbeat = true;
    }

    pub fn warn_of_waiting_offers(&mut self) {
        let interval = self.serving.context.config.heartbeat_interval;
        let offers = self.table.waiting_offers();
        let overdue: Vec<_> = offers.take_while(|(since, _)| since.elapsed() >= interval).collect();
        for (_, id) in overdue {
            if self.table.mark_offer_warned_of(id) {
                self.effects.log(Level::Warning, format!(
                    "a start of process \"{}\" has waited a whole interval for this program to accept it; the console's buttons stay locked until it does",
                    self.table.slot(id).name
                ));
            }
        }
    }

    /// Where a run's lines are queued. There is nowhere if Core is not to get them, or would drop
    /// them for want of an id.
    pub fn output_for(
        &self,
        name: &Arc<str>,
        run_id: Option<i64>,
        sequence_base: u64,
    ) -> Option<Arc<RunOutput>> {
        let run_id = run_id.filter(|&id| id > 0 && self.serving.context.config.capture_console)?;
        Some(RunOutput::new(Arc::clone(name), run_id, sequence_base))
    }

    fn begin_run(&mut self, id: SlotId, run: &Run) {
        let is_resume = self.table.slot(id).process.offer() == Some(Offer::Resume);
        if is_resume {
            self.mark_resumed(id);
            let line = b"[Synapsys] resumed after a restart of the worker\n";
            let _ = run.write(Stream::Stdout, line);
        }
        let verb = if is_resume { "resumed" } else { "started" };
        self.effects.log(Level::Info, format!("process \"{}\" {verb}", run.name()));
        // A named folder has been waited for already.
        let record = self.serving.record.as_ref().filter(|_| self.serving.holds_starts);
        let unrecorded =
            record.and_then(|record| Unrecorded::new(Change::Start, self.table.report(id), record));
        self.table.begin_run(id, run.share(), unrecorded);

        let now = Instant::now();
        let is_acknowledged = self.table.slot(id).process.report().ack_token > 0;
        if let Some(recorder) = self.serving.recorder() {
            recorder.keep_beginning(run.name());
            if is_acknowledged {
                recorder.expect_to_be_heard(run.name());
            }
        }
        if unrecorded.is_some() {
            self.effects.wakes_heartbeat = true;
        }
        let start_beat = &mut self.serving.start_beat;
        if (is_resume || self.serving.holds_starts) && start_beat.try_to_request(now) {
            self.effects.wakes_heartbeat = true;
            // A resume is held too, so that a crash which it causes at once is counted.
            if self.serving.holds_starts && start_beat.try_to_hold(run.share(), now) {
                run.hold();
            }
        }
    }

    fn find_standing_reservation(&self, run: &Run) -> Option<SlotId> {
        self.table.find_reservation(run).filter(|_| self.takes_commands)
    }

    /// What the record will say once the run on offer has begun.
    fn run_on_offer(&self, id: SlotId) -> Option<RecordedRun> {
        let slot = self.table.slot(id);
        let recorder = &self.serving.ownership.as_ref()?.recorder;
        recorder.run_on_offer(&slot.name, slot.kind, slot.process.offer()?)
    }
}
