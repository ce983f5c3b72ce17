//! A run with no worker and no Core, for unit tests of a job.

use std::sync::{Arc, Mutex};

use super::capture::Capture;
use super::handle::{Origin, Owner, Run, RunContext, Runner};
use super::hosted::HostedRun;
use super::outcome::{Outcome, Stopper, Transcript};
use crate::config::Level;
use crate::log::Log;
use crate::output::{Batch, Buffer, RunOutput};
use crate::process::ProcessType;
use crate::sync::lease::Lease;
use crate::sync::lock;
use crate::sys;

/// Stands in for the worker, and keeps what Core would have been told.
struct RehearsalOwner {
    buffer: Arc<Buffer>,
    transcript: Mutex<Transcript>,
}

impl Run {
    /// A hosted run that belongs to no worker, and whose id is 1. Stop it with
    /// [`request_stop`](Self::request_stop), and read its [`transcript`](Self::transcript).
    ///
    /// ```
    /// use std::io::Write;
    /// use synapsys::{Ending, Run, Stream};
    ///
    /// let run = Run::rehearse("report");
    /// writeln!(run.stdout(), "page 1")?;
    /// run.request_stop()?;
    /// run.complete()?;
    /// let transcript = run.transcript().unwrap();
    /// assert_eq!(transcript.lines, [(Stream::Stdout, "page 1".to_owned())]);
    /// assert_eq!(transcript.outcome.unwrap().result, Ending::Stopped);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn rehearse(name: &str) -> HostedRun {
        sys::host::stay_loaded();
        sys::fork::watch();
        let (name, buffer) = (Arc::<str>::from(name.trim()), Arc::new(Buffer::new(|| {})));
        let capture = Capture::new(Some((buffer.clone(), RunOutput::new(name.clone(), 1, 0))));
        let owner = Arc::new(RehearsalOwner { buffer, transcript: Mutex::default() });
        let context = RunContext::new(Log::new(Level::Silent, |_, _| {}).into());
        let origin =
            Origin { name, id: Some(1), tag: 0, kind: ProcessType::Endless, runner: Runner::Host };
        let run = Self::new(origin, owner, context, capture, Lease::default());
        run.begin();
        run.into()
    }

    /// `None` unless this is a [rehearsal](Self::rehearse).
    pub fn transcript(&self) -> Option<Transcript> {
        if self.is_inherited() { None } else { self.owner.transcript() }
    }
}

impl Owner for RehearsalOwner {
    fn confirm(&self, _: &Run) -> bool {
        true
    }

    fn decline(&self, _: &Run, _: &str) {}

    fn stop(&self, run: &Run) {
        run.signal_stop(Stopper::Host);
        run.deliver_stop();
    }

    fn end(&self, run: &Run, failure: Option<&str>, stopper: Option<Stopper>) {
        lock(&self.transcript).outcome =
            Some(Outcome::new(run.id(), failure.map(Into::into), stopper.is_some()));
    }

    fn transcript(&self) -> Option<Transcript> {
        let mut transcript = lock(&self.transcript);
        transcript.lines.extend(Batch::take_all(&self.buffer));
        Some(transcript.clone())
    }
}
