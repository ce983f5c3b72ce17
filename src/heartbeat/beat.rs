//! One beat: build it, send it, and act on what comes back.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use bytes::Bytes;

use super::{Context, Driver, Outlook, Subject};
use crate::output::{BatchPlan, Batcher, Delivery, PaceSettings};
use crate::sync::Deadline;
use crate::transport::{Cause, Failure, Transport};
use crate::wire::reply::{self, Reply};
use crate::wire::request;

/// How much output a beat carries.
#[derive(Clone, Copy)]
pub enum Cargo {
    None,
    WithinShare,
    /// As much as one beat safely can.
    Most,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// Core answered, and now has so many more lines.
    Answered {
        lines: usize,
        has_left_lines: bool,
    },
    /// It failed with output on board.
    Setback,
    Failed,
}

pub struct Beater {
    context: Arc<Context>,
    subject: Arc<dyn Subject>,
    transport: Transport,
    batcher: Batcher,
    began: Instant,
    /// The last report, and the revision that it was made at.
    report: Option<(u64, Bytes)>,
    /// The revision at which the transport's reply was obeyed.
    obeyed_at: Option<u64>,
    /// The last reply that was read, and the subject's roster at that time.
    reply: Option<(u64, Reply)>,
    had_malformed: bool,
}

impl Beater {
    pub fn new(context: Arc<Context>, subject: Arc<dyn Subject>, transport: Transport) -> Self {
        let terms = PaceSettings {
            interval: context.config.heartbeat_interval,
            percent: context.config.output_share,
            request_timeout: context.config.request_timeout,
        };
        Self {
            batcher: Batcher::new(Arc::clone(&context.output), terms),
            began: Instant::now(),
            context,
            subject,
            transport,
            report: None,
            obeyed_at: None,
            reply: None,
            had_malformed: false,
        }
    }

    pub fn is_checking_a_setback(&self) -> bool {
        self.batcher.pacer.is_checking()
    }

    pub fn reported_revision(&self) -> Option<u64> {
        self.report.as_ref().map(|&(revision, _)| revision)
    }

    pub fn has_room_for_output(&self) -> bool {
        self.batcher.pacer.has_room()
    }

    pub fn beat(
        &mut self,
        driver: &Driver,
        cargo: Cargo,
        cutoff: impl FnMut(Outlook) -> Deadline,
    ) -> Outcome {
        // States before lines: a run queues its last line before it ends, so that line is not late.
        let report = self.current_report();
        let began = Instant::now();
        let load = match cargo {
            Cargo::None => BatchPlan::Bare,
            Cargo::WithinShare => self.batcher.pacer.plan(Some(began - self.began)),
            Cargo::Most => self.batcher.pacer.plan(None),
        };
        let batch = self.batcher.gather(load);
        let lines = batch.lines;
        let body =
            if lines == 0 { report } else { request::with_logs(&report, &batch.encoded).into() };
        let (bytes, obeyed_at) = (body.len(), self.obeyed_at.take());

        let exchange = async {
            let answer = self.transport.beat(body).await?;
            let taken = self.take_reply(obeyed_at.filter(|_| answer.is_repeat));
            if taken.is_err() {
                self.transport.start_afresh().await;
            }
            taken.map(|()| answer.took)
        };
        let (fate, took, outcome) = match driver.drive(exchange, cutoff) {
            Some(Ok(took)) => {
                self.context.beat_succeeded();
                let has_left_lines = match load {
                    BatchPlan::Fresh(_) => batch.is_full,
                    BatchPlan::Bare | BatchPlan::Suspects(_) => self.context.output.has_lines(),
                };
                (Delivery::Delivered, took, Outcome::Answered { lines, has_left_lines })
            }
            Some(Err(failure)) if lines > 0 => {
                let fate = fate(failure.cause);
                self.context.batch_failed(failure, bytes);
                (fate, began.elapsed(), Outcome::Setback)
            }
            Some(Err(failure)) => {
                self.context.beat_failed(&failure);
                (fate(failure.cause), began.elapsed(), Outcome::Failed)
            }
            None => {
                self.context.log.debug("a beat was cut short by the shutdown");
                (Delivery::Unavailable, began.elapsed(), Outcome::Failed)
            }
        };
        if let Some(finding) = self.batcher.settle(batch, fate, took) {
            self.context.report(finding);
        }
        outcome
    }

    fn current_report(&mut self) -> Bytes {
        let revision = self.subject.revision();
        self.report.take_if(|(made_at, _)| *made_at != revision);
        self.report.get_or_insert_with(|| (revision, self.subject.report().into())).1.clone()
    }

    /// A reply that changed nothing last time, with nothing changed since, is not even parsed.
    fn take_reply(&mut self, repeat_obeyed_at: Option<u64>) -> Result<(), Failure> {
        let revision = self.subject.revision();
        if repeat_obeyed_at != Some(revision) {
            let roster = self.subject.roster();
            let last = self.reply.take().filter(|(read_with, _)| *read_with == roster);
            let reply = reply::parse(self.transport.reply(), last.map(|(_, reply)| reply));
            let (_, reply) = self.reply.insert((roster, reply.map_err(Failure::unreadable)?));
            let malformed = self.subject.obey(reply);
            if malformed > 0 && !self.had_malformed {
                self.context
                    .log
                    .warn(format_args!("skipped malformed entries in Core's reply: {malformed}"));
            }
            self.had_malformed = malformed > 0;
        }
        self.obeyed_at = Some(revision);
        Ok(())
    }

    pub fn report_losses(&self) {
        let unsent = self.context.output.counters.lines_queued.load(Relaxed);
        if unsent > 0 {
            self.context.log.warn(format_args!(
                "lines of output that Core had not confirmed by the end of the shutdown: {unsent}"
            ));
        }
    }
}

fn fate(cause: Cause) -> Delivery {
    match cause {
        Cause::Status(401 | 407 | 429 | 502 | 503) => Delivery::Unavailable,
        Cause::Status(_) | Cause::Timeout | Cause::Broken | Cause::Unreadable => Delivery::Refused,
        Cause::Dns | Cause::Refused | Cause::ConnectTimeout | Cause::Unreachable | Cause::Tls => {
            Delivery::Unavailable
        }
    }
}
