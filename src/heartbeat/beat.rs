//! One beat: build it, send it, and act on what comes back.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bstr::ByteSlice;
use bytes::Bytes;

use super::{Context, Driver, Ending, Subject};
use crate::output::{Allowance, Fate};
use crate::sync::Deadline;
use crate::transport::{Cause, Failure, Transport};
use crate::wire::{reply, request};

/// A connection that breaks under this much output may be a proxy's way of saying 413.
const HEAVY_BYTES: usize = 32 * 1024;

/// What a beat leaves to the next one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sequel {
    Done,
    MoreOutput,
    RetrySmaller,
    Failed,
}

pub struct Beater {
    context: Arc<Context>,
    subject: Arc<dyn Subject>,
    transport: Transport,
    allowance: Allowance,
    /// The last report, and the revision that it was made at.
    report: Option<(u64, Bytes)>,
    /// The revision at which the transport's reply was obeyed.
    obeyed_at: Option<u64>,
    had_malformed: bool,
}

impl Beater {
    pub fn new(context: Arc<Context>, subject: Arc<dyn Subject>, transport: Transport) -> Self {
        Self {
            context,
            subject,
            transport,
            allowance: Allowance::default(),
            report: None,
            obeyed_at: None,
            had_malformed: false,
        }
    }

    pub fn beat(&mut self, driver: &Driver, cutoff: fn(Ending) -> Deadline) -> Sequel {
        // States before lines: a run queues its last line before it ends, so that line is not late.
        let report = self.current_report();
        let batch = self.allowance.gather(&self.context.output);
        let body = if batch.lines == 0 {
            report
        } else {
            request::with_logs(&report, &batch.encoded).into()
        };
        let (bytes, obeyed_at) = (body.len(), self.obeyed_at.take());

        let exchange = async {
            let is_repeat = self.transport.beat(body).await?;
            self.take_reply(obeyed_at.filter(|_| is_repeat))
        };
        let (fate, sequel) = match driver.drive(exchange, cutoff) {
            Some(Ok(())) => {
                self.context.beat_succeeded();
                (Fate::Delivered, if batch.is_full { Sequel::MoreOutput } else { Sequel::Done })
            }
            Some(Err(failure)) => {
                let fate = fate(failure.cause, batch.encoded.len());
                if batch.lines > 0 && fate == Fate::TooLarge {
                    self.context.beat_was_too_large(&failure, bytes);
                    (fate, Sequel::RetrySmaller)
                } else {
                    self.context.beat_failed(&failure);
                    (fate, Sequel::Failed)
                }
            }
            None => {
                self.context.log.debug("a beat was cut short by the shutdown budget");
                (Fate::Unsent, Sequel::Failed)
            }
        };
        self.allowance.settle(&self.context.output, batch, fate);
        sequel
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
            let json = self.transport.reply().to_str_lossy();
            let reply = reply::parse(&json).map_err(Failure::unreadable)?;
            let mut malformed = reply.length;
            self.subject.obey(&mut reply.entries().inspect(|_| malformed -= 1));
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

fn fate(cause: Cause, output_bytes: usize) -> Fate {
    match cause {
        Cause::Status(413) => Fate::TooLarge,
        Cause::Timeout => Fate::TimedOut,
        Cause::Broken if output_bytes >= HEAVY_BYTES => Fate::TooLarge,
        Cause::Broken | Cause::Status(_) | Cause::Unreadable => Fate::Rejected,
        Cause::Dns | Cause::Refused | Cause::ConnectTimeout | Cause::Unreachable | Cause::Tls => {
            Fate::Unsent
        }
    }
}
