//! The heartbeat's loop: when to beat, and when to stop.

use std::hash::{BuildHasher, RandomState};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::beat::{BeatResult, BeatSender, OutputPolicy};
use super::context::HeartbeatContext;
use super::crash_beats;
use super::crash_request::CrashRequest;
use super::driver::Driver;
use super::final_beats;
use super::source::ScheduleInputs;
use crate::error::panics;
use crate::sync::{self, Deadline};

/// An extra beat begins at least this long after the one before, which makes under five a second.
const SHORTEST_GAP: Duration = Duration::from_millis(205);

/// How long a shutdown that is ready for its final beat waits for the beat in flight.
const LAST_WAIT: Duration = Duration::from_secs(1);

pub struct Heartbeat {
    context: Arc<HeartbeatContext>,
    sender: BeatSender,
    driver: Driver,
    /// When the last beat began, not counting those for starts, which do not move the schedule.
    last_beat: Option<Instant>,
    /// When the last extra beat of any kind began.
    last_extra_beat: Option<Instant>,
    last_result: BeatResult,
    /// How much earlier than usual the next regular beat goes.
    lead: Duration,
}

impl Heartbeat {
    pub(super) fn new(context: Arc<HeartbeatContext>, sender: BeatSender, driver: Driver) -> Self {
        context.crash.listen();
        Self {
            context,
            sender,
            driver,
            last_beat: None,
            last_extra_beat: None,
            last_result: BeatResult::Failed,
            lead: Duration::ZERO,
        }
    }

    /// Beats until a shutdown has no more runs to wait for, or no more time. A bug that panics is
    /// logged, and the loop goes on.
    pub fn beat_until_shutdown(&mut self) {
        let mut last_panic = None;
        loop {
            match panics::catch(|| self.step()) {
                Ok(ControlFlow::Continue(())) => {}
                Ok(ControlFlow::Break(())) => return,
                Err(panic) => {
                    if last_panic.as_ref() != Some(&panic) {
                        self.context.log.error(&panic);
                    }
                    last_panic = Some(panic);
                    self.driver.sleep_until(sync::after(Some(SHORTEST_GAP)));
                }
            }
        }
    }

    /// Tells Core the last states, unless this is a standby or has crashed, and closes the connection.
    pub fn send_final_beats(mut self) {
        self.report_any_crash();
        if !self.driver.refresh_inputs().is_standing_by && !self.context.crash.is_answered() {
            final_beats::send(&mut self.sender, &self.driver, &self.context);
        }
        self.report_any_crash();
    }

    fn report_any_crash(&mut self) {
        if self.context.crash.is_waiting() {
            // A standby has no runs, and its beat would overwrite the owner's states.
            let is_done = self.driver.refresh_inputs().is_standing_by
                || crash_beats::send(&mut self.sender, &self.driver, &self.context);
            self.context.crash.answer(is_done);
        }
    }

    /// Sleeps or beats once. It breaks when it is time for the final beats.
    fn step(&mut self) -> ControlFlow<()> {
        self.report_any_crash();
        let inputs = self.driver.refresh_inputs();
        let runs_deadline = inputs.deadlines.and_then(|deadlines| deadlines.runs);
        if inputs.deadlines.is_some()
            && (!inputs.delays_final_beat || sync::has_passed(runs_deadline))
        {
            return ControlFlow::Break(());
        }
        if self.context.crash.is_answered() {
            // Another beat would show the failed runs as running again.
            self.driver.sleep_until(sync::earlier(inputs.next_timer, runs_deadline));
            return ControlFlow::Continue(());
        }
        let now = Instant::now();
        self.context.health.loop_turned(now);
        let interval = self.context.config.heartbeat_interval;
        // Core allows no grace, so beats are timed from start to start, and 2% early.
        let regular = self.last_beat.map_or(now, |last| last + interval * 49 / 50 - self.lead);
        let due = if inputs.is_standing_by {
            now + interval
        } else if let Some(last) = self.last_beat.filter(|_| self.wants_early_beat(inputs)) {
            regular.min(last.max(self.last_extra_beat.unwrap_or(last)) + SHORTEST_GAP)
        } else {
            regular
        };
        let start_beat_due = self.start_beat_due(inputs);
        if now < due && sync::has_passed(start_beat_due) {
            self.last_extra_beat = Some(now);
            // Bodies wait for its answer, so it carries no output.
            self.last_result = self.sender.beat(
                &self.driver,
                OutputPolicy::None,
                ordinary_cutoff(&self.context.crash),
            );
            return ControlFlow::Continue(());
        }
        if now < due {
            let timers = sync::earlier(inputs.next_timer, start_beat_due);
            let other_work = sync::earlier(timers, runs_deadline);
            self.driver.sleep_until(sync::earlier(Some(due), other_work));
            return ControlFlow::Continue(());
        }
        self.last_beat = Some(now);
        if now < regular {
            self.last_extra_beat = Some(now);
        }
        // If the beat panics, it has failed.
        self.last_result = BeatResult::Failed;
        // A batch that is cut short would still hold up Core, and so the final beat.
        let is_ending_soon = runs_deadline.is_some_and(|end| end < now + LAST_WAIT);
        let output = if is_ending_soon { OutputPolicy::None } else { OutputPolicy::WithinShare };
        self.last_result =
            self.sender.beat(&self.driver, output, ordinary_cutoff(&self.context.crash));
        self.lead = match self.last_result {
            // Workers on one interval keep their order. One that always came first would never
            // learn that its batches hold up the others, so a backlog varies the time by 4%.
            BeatResult::Answered { has_left_lines: true, .. } => {
                interval * (RandomState::new().hash_one(()) % 400) as u32 / 10_000
            }
            _ => Duration::ZERO,
        };
        ControlFlow::Continue(())
    }

    fn start_beat_due(&self, inputs: ScheduleInputs) -> Deadline {
        let wanted = inputs.start_beat_due.filter(|_| !inputs.is_standing_by)?;
        Some(self.last_extra_beat.map_or(wanted, |last| wanted.max(last + SHORTEST_GAP)))
    }

    fn wants_early_beat(&self, inputs: ScheduleInputs) -> bool {
        if self.sender.is_testing_without_output() {
            return true;
        }
        let BeatResult::Answered { has_left_lines, .. } = self.last_result else { return false };
        let has_backlog = has_left_lines || self.context.output.is_backed_up();
        let can_send_backlog = has_backlog && self.sender.has_room_for_output();
        self.context.config.prompt_reports && (inputs.has_news || can_send_backlog)
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        self.context.crash.stop_listening();
    }
}

/// An ordinary beat must make way for the final ones. It is given up when the runs' part of a
/// shutdown's budget ends, or soon after the last run, or soon after a crash. It gets that time since
/// Core could otherwise carry it out after them.
fn ordinary_cutoff(crash: &CrashRequest) -> impl FnMut(ScheduleInputs) -> Deadline {
    let (mut after_last_run, mut after_crash) = (None, None);
    move |inputs| {
        if crash.is_waiting() && after_crash.is_none() {
            let left = crash.deadline().map(|end| end.saturating_duration_since(Instant::now()));
            after_crash = sync::after(Some(left.map_or(LAST_WAIT, |left| LAST_WAIT.min(left / 3))));
        }
        let Some(deadlines) = inputs.deadlines else { return after_crash };
        if !inputs.delays_final_beat && after_last_run.is_none() {
            after_last_run = sync::after(Some(LAST_WAIT));
        }
        sync::earlier(deadlines.runs, sync::earlier(after_last_run, after_crash))
    }
}
