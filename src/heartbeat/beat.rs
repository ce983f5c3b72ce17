//! One beat: build it, send it, and act on what comes back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::context::HeartbeatContext;
use super::driver::Driver;
use super::source::{BeatSource, ScheduleInputs};
use crate::output::{BatchPlan, Batcher, Buffer, Delivery, PaceSettings};
use crate::sync::Deadline;
use crate::transport::{Cause, Failure, Transport};
use crate::wire::reply::Reply;
use crate::wire::request;

/// How much output a beat carries.
#[derive(Clone, Copy)]
pub enum OutputPolicy {
    None,
    /// What the `output-share` setting leaves for it.
    WithinShare,
    /// A paced batch, whatever is left of the share.
    BeyondShare,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BeatResult {
    /// Core answered, and now has so many more lines.
    Answered {
        lines: usize,
        has_left_lines: bool,
        took: Duration,
    },
    /// The output that it carried may have been the cause.
    FailedWithOutput,
    Failed,
}

/// Sends beats, and remembers what one leaves for the next.
pub struct BeatSender {
    context: Arc<HeartbeatContext>,
    source: Arc<dyn BeatSource>,
    transport: Transport,
    pub batcher: Batcher,
    /// The pacer has no clock, and is told the time since this.
    created: Instant,
    /// The last report, and the revision that it shows. It is sent again until that changes.
    report: Option<(u64, Bytes)>,
    /// The revision at which the last beat's reply was applied, if it was.
    applied_at: Option<u64>,
    /// A run of replies with malformed entries draws one warning.
    had_malformed: bool,
    /// Why the last beat failed, unless it succeeded or was cut short.
    last_failure: Option<Failure>,
}

impl BeatSender {
    pub fn new(
        context: Arc<HeartbeatContext>,
        source: Arc<dyn BeatSource>,
        transport: Transport,
    ) -> Self {
        let pace = PaceSettings {
            interval: context.config.heartbeat_interval,
            percent: context.config.output_share,
            request_timeout: context.config.request_timeout,
        };
        Self {
            batcher: Batcher::new(Arc::clone(&context.output), pace),
            created: Instant::now(),
            context,
            source,
            transport,
            report: None,
            applied_at: None,
            had_malformed: false,
            last_failure: None,
        }
    }

    /// A beat with output has failed, and one without is to show whether that output was the cause.
    pub fn is_testing_without_output(&self) -> bool {
        self.batcher.planner.needs_beat_without_output()
    }

    pub fn has_room_for_output(&self) -> bool {
        self.batcher.planner.pacer.has_share_left()
    }

    pub fn last_failure(&self) -> Option<&Failure> {
        self.last_failure.as_ref()
    }

    pub fn source(&self) -> &dyn BeatSource {
        &*self.source
    }

    /// Takes states and lines from elsewhere from now on, and keeps the connection.
    pub fn replace_sources(&mut self, states: Arc<dyn BeatSource>, lines: Arc<Buffer>) {
        (self.source, self.report) = (states, None);
        self.batcher.replace_buffer(lines);
    }

    /// `cutoff` says when to give the beat up. It is asked again whenever the thread is woken.
    pub fn beat(
        &mut self,
        driver: &Driver,
        output: OutputPolicy,
        mut cutoff: impl FnMut(ScheduleInputs) -> Deadline,
    ) -> BeatResult {
        self.source.beat_begins();
        // States are taken before lines. A run queues its last line before it ends, so the beat
        // that reports the end can carry that line.
        let (revision, report) = self.current_report();
        let began = Instant::now();
        let plan = match output {
            OutputPolicy::None => BatchPlan::NoOutput,
            OutputPolicy::WithinShare => self.batcher.planner.plan(Some(began - self.created)),
            OutputPolicy::BeyondShare => self.batcher.planner.plan(None),
        };
        if !matches!(plan, BatchPlan::NoOutput) && self.batcher.buffer().has_lines() {
            driver.drive(self.transport.hide_token_in_file(), &mut cutoff);
        }
        let batch = self.batcher.gather(plan);
        let lines = batch.lines;
        let body =
            if lines == 0 { report } else { request::with_logs(&report, &batch.encoded).into() };
        let bytes = body.len();

        let applied_at = self.applied_at.take();
        let exchanged = driver.drive(self.exchange(body, applied_at), cutoff);
        self.last_failure = exchanged.clone().and_then(Result::err);
        let health = &self.context.health;
        let (delivery, took, result) = match exchanged {
            Some(Ok(took)) => {
                health.beat_succeeded();
                let has_left_lines = match plan {
                    BatchPlan::NewLines(_) => batch.is_full,
                    BatchPlan::NoOutput | BatchPlan::FailedLines(_) => {
                        self.batcher.buffer().has_lines()
                    }
                };
                (Delivery::Delivered, took, BeatResult::Answered { lines, has_left_lines, took })
            }
            Some(Err(failure)) if lines > 0 => {
                let delivery = delivery_after(failure.cause);
                health.beat_failed_with_output(failure, bytes);
                (delivery, began.elapsed(), BeatResult::FailedWithOutput)
            }
            Some(Err(failure)) => {
                health.beat_failed(&failure);
                (delivery_after(failure.cause), began.elapsed(), BeatResult::Failed)
            }
            None => {
                self.context.log.debug("a beat was cut short by the shutdown");
                (Delivery::Unavailable, began.elapsed(), BeatResult::Failed)
            }
        };
        if let Some(failure) = self.batcher.settle(batch, delivery, took) {
            health.output_was_the_cause(failure);
        }
        self.source.beat_ended((delivery == Delivery::Delivered).then_some(revision));
        result
    }

    fn current_report(&mut self) -> (u64, Bytes) {
        let revision = self.source.revision();
        if self.report.as_ref().is_some_and(|(shown, _)| *shown != revision) {
            self.report = None;
        }
        let encode = || {
            let (revision, json) = self.source.take_report(&self.context.identity());
            (revision, json.into())
        };
        self.report.get_or_insert_with(encode).clone()
    }

    /// Posts the body and applies the reply. Returns how long Core took.
    async fn exchange(
        &mut self,
        body: Bytes,
        applied_at: Option<u64>,
    ) -> Result<Duration, Failure> {
        let answer = self.transport.beat(body).await?;
        let revision = self.source.revision();
        // The same reply, with nothing changed since it was applied, would do nothing. An idle
        // worker gets only such replies, and saves parsing thousands of entries.
        let has_no_effect = answer.is_repeat && applied_at == Some(revision);
        if !has_no_effect && let Err(failure) = self.apply_reply() {
            self.transport.start_afresh().await;
            return Err(failure);
        }
        self.applied_at = Some(revision);
        Ok(answer.took)
    }

    fn apply_reply(&mut self) -> Result<(), Failure> {
        let json = String::from_utf8_lossy(self.transport.reply());
        let malformed = self.source.apply_reply(&Reply::parse(&json).map_err(Failure::unreadable)?);
        if malformed > 0 && !self.had_malformed {
            let log = &self.context.log;
            log.warn(format_args!("skipped malformed entries in Core's reply: {malformed}"));
        }
        self.had_malformed = malformed > 0;
        Ok(())
    }
}

/// Whether a failure can have had to do with what the beat carried.
fn delivery_after(cause: Cause) -> Delivery {
    match cause {
        Cause::Status(401 | 407 | 429 | 502 | 503) => Delivery::Unavailable,
        Cause::Status(_) | Cause::Timeout | Cause::Broken | Cause::Unreadable => Delivery::Refused,
        Cause::Dns | Cause::Refused | Cause::ConnectTimeout | Cause::Unreachable | Cause::Tls => {
            Delivery::Unavailable
        }
    }
}
