//! Begins runs, and hears how they end.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Session;
use crate::output::RunOutput;
use crate::process::Process;
use crate::process::past::Recorded;
use crate::run::{Body, Capture, Ending, Origin, Outcome, Owner, Run, Stopper};
use crate::sys::ThreadContext;
use crate::wire::request::Stream;
use crate::worker::job::Work;
use crate::worker::table::Table;

impl Session {
    /// Makes a run for the start on offer, which stays unacknowledged.
    pub fn reserve(&self, table: &mut Table, index: usize) -> Option<Arc<Run>> {
        let slot = &table.slots()[index];
        let start = slot.process.offer()?;
        let recorded = self
            .memory
            .as_ref()
            .and_then(|it| it.run_to_come(&slot.name, slot.kind, &slot.process));
        let id = recorded.map_or(start.run_id, |run| run.id).unwrap_or(0);
        let sequence_base = recorded.map_or(0, Recorded::sequence_base);
        let name = Arc::clone(&slot.name);
        let destination = (self.context.config.capture_console && id > 0).then(|| {
            (Arc::clone(&self.context.output), RunOutput::new(Arc::clone(&name), id, sequence_base))
        });
        let origin =
            Origin { name, id, tag: slot.tag, is_hosted: matches!(slot.work, Work::Hosted) };
        let (owner, lease) = (self.me.upgrade()?, self.release.upgrade()?);
        let run = Run::new(origin, owner, Capture::new(destination), lease);
        table.reserve(index, &run);
        Some(run)
    }

    pub(super) fn launch(&self, table: &mut Table, index: usize, body: Body) {
        let Some(run) = self.reserve(table, index) else { return };
        // A stop that waits for a thread comes before a start.
        self.retry_hooks(table);
        // With a record to wait for, it is the run's own thread that confirms it.
        let is_begun = self.memory.is_none() && run.begin();
        let launched = match self.has_deferred_hooks.load(Relaxed) {
            true => Err(io::Error::other("a stop hook is waiting for one")),
            false => run.launch_body(body),
        };
        match launched {
            Ok(()) if is_begun => self.acknowledge(table, index, run),
            Ok(()) => {}
            Err(error) => {
                self.refuse(table, index, &format!("cannot start a thread for it: {error}"))
            }
        }
    }

    fn acknowledge(&self, table: &mut Table, index: usize, run: Arc<Run>) {
        let is_resume = table.slots()[index].process.is_due();
        if is_resume {
            let _ =
                run.write(Stream::Stdout, b"[Synapsys] resumed after a restart of the worker\n");
        }
        let verb = if is_resume { "resumed" } else { "started" };
        self.log().info(format_args!("process \"{}\" {verb}", run.name()));
        table.begin_run(index, run);
    }

    fn refuse(&self, table: &mut Table, index: usize, reason: &str) {
        if table.first_complaint(index) {
            let name = &table.slots()[index].name;
            self.log().error(format_args!("process \"{name}\" failed: {reason}"));
        }
        table.update(index, Process::fail_to_start);
    }

    pub(super) fn retry_hooks(&self, table: &Table) {
        if self.has_deferred_hooks.swap(false, Relaxed) {
            table.runs().for_each(|run| run.launch_due_hook());
        }
    }
}

impl Owner for Session {
    fn thread_context(&self) -> ThreadContext {
        self.thread_context
    }

    fn confirm(&self, run: &Run) -> bool {
        let find =
            |table: &Table| table.find_reservation(run).filter(|_| self.shared.takes_commands());
        let mut ledger = self.shared.ledger();
        let mut undo = None;
        if let Some((memory, index)) = self.memory.as_ref().zip(find(&ledger.table)) {
            let slot = &ledger.table.slots()[index];
            let Some(recorded) = memory.run_to_come(&slot.name, slot.kind, &slot.process) else {
                return false;
            };
            let (ticket, before) = memory.note_beginning(run.name(), recorded);
            undo = Some((memory, recorded, before));
            drop(ledger);
            memory.store.wait_for(ticket);
            ledger = self.shared.ledger();
        }
        let index = find(&ledger.table).filter(|_| run.begin());
        match (index, undo) {
            (Some(index), _) => self.acknowledge(&mut ledger.table, index, run.share()),
            (None, Some((memory, recorded, before))) => {
                memory.undo_beginning(run.name(), recorded, before)
            }
            (None, None) => {}
        }
        index.is_some()
    }

    fn was_signalled(&self, run: &Run, by: Stopper) {
        self.memory.iter().for_each(|memory| memory.note_stop(run.name(), by));
    }

    fn decline(&self, run: &Run, reason: &str) {
        let reason = self.log().quote(reason, 500);
        let table = &mut self.shared.ledger().table;
        if let Some(index) = table.find_reservation(run) {
            self.refuse(table, index, &reason);
        }
    }

    fn stop(&self, run: &Run) {
        let table = &mut self.shared.ledger().table;
        if table
            .find_run(run)
            .is_some_and(|index| self.shared.stop_run(table, index, Stopper::Host))
        {
            run.deliver_stop();
            let name = run.name();
            self.log().info(format_args!("process \"{name}\" was asked to stop by this program"));
        }
    }

    fn hook_got_no_thread(&self, run: &Run, first_error: Option<io::Error>) {
        self.has_deferred_hooks.store(true, Relaxed);
        if let Some(error) = first_error {
            let name = run.name();
            self.log().error(format_args!("cannot start a thread for the stop hook of process \"{name}\": {error}; trying again at each beat"));
        }
    }

    fn ended(&self, run: &Run, failure: Option<&str>, stopper: Option<Stopper>) {
        let outcome =
            Outcome::of(run, failure.map(|reason| self.log().quote(reason, 500)), stopper);
        if let Some(memory) = &self.memory {
            memory.store.wait_for(memory.note_end(
                run,
                failure.is_some(),
                !self.shared.takes_commands(),
            ));
        }
        // Said under the lock, so that it follows the line about the start and precedes the shutdown.
        let (name, mut ledger) = (run.name(), self.shared.ledger());
        match (&outcome.reason, outcome.result) {
            (Some(reason), _) => {
                self.log().error(format_args!("process \"{name}\" failed: {reason}"))
            }
            (None, Ending::Stopped) => self.log().info(format_args!("process \"{name}\" stopped")),
            (None, _) => self.log().info(format_args!("process \"{name}\" finished")),
        }
        if let Some(index) = ledger.table.find_run(run) {
            ledger.table.end_run(index, outcome);
        }
        if !ledger.life.is_open() && !ledger.table.has_runs() {
            self.shared.trigger.waker.wake();
            self.give_up_ownership_if_done(&ledger);
        }
    }
}
