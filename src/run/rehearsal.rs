//! A run with no worker and no Core, for unit tests of a job.

use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::capture::Capture;
use super::handle::{Body, Origin, Owner, Run, RunContext, Runner};
use super::hosted::HostedRun;
use super::outcome::{Outcome, Stopper, Transcript};
use crate::config::Level;
use crate::error::{Error, Kind, Result};
use crate::log::Log;
use crate::output::{Batch, Buffer, RunOutput};
use crate::process::{ProcessType, State};
use crate::sync::lease::Lease;
use crate::sync::{self, lock};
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
        Self::rehearse_as(name, ProcessType::Endless)
    }

    /// Like [`rehearse`](Self::rehearse), whose run is endless, for either type.
    pub fn rehearse_as(name: &str, kind: ProcessType) -> HostedRun {
        Self::begin_rehearsal(name, kind, 0, Runner::Host).into()
    }

    fn begin_rehearsal(name: &str, kind: ProcessType, tag: usize, runner: Runner) -> Arc<Self> {
        sys::host::stay_loaded();
        sys::fork::watch();
        let (name, buffer) =
            (Arc::<str>::from(name.trim()), Arc::new(Buffer::new(Arc::default(), || {})));
        let capture = Capture::new(Some((buffer.clone(), RunOutput::new(name.clone(), 1, 0))));
        let transcript = Transcript { state: State::Running, ..Transcript::default() }.into();
        let owner = Arc::new(RehearsalOwner { buffer, transcript });
        let context = RunContext::new(Log::new(Level::Silent, |_, _| {}).into());
        let origin = Origin { name, id: Some(1), tag, kind, runner };
        let run = Self::new(origin, owner, context, capture, Lease::default());
        run.begin();
        run
    }

    /// Whether it is from [`rehearse`](Self::rehearse) or [`Job::rehearse`](crate::Job::rehearse).
    pub fn is_rehearsal(&self) -> bool {
        self.owner.is_rehearsal()
    }

    /// `None` unless this is a rehearsal.
    pub fn transcript(&self) -> Option<Transcript> {
        if self.is_inherited() { None } else { self.owner.transcript() }
    }

    /// Stops a rehearsal as `by` would. `Closed` once it has been reported, and `State` for any other run.
    pub fn rehearse_stop(&self, by: Stopper) -> Result {
        self.refuse_if_inherited()?;
        if !self.is_rehearsal() {
            return Err(Kind::State.into());
        }
        self.stop_as(by)
    }

    /// Waits until a line of a rehearsal holds `text`. `Timeout`, or `Closed` if it ends without one.
    pub fn wait_for_output(&self, text: &str, timeout: impl Into<Option<Duration>>) -> Result {
        let has_text = |transcript: &Transcript| transcript.output().contains(text);
        let seen = self.wait_for(timeout.into(), |it| has_text(it) || it.outcome.is_some())?;
        if has_text(&seen) { Ok(()) } else { Err(Kind::Closed.into()) }
    }

    /// Waits until a rehearsal has ended, or gives `Timeout`.
    pub fn wait_for_end(&self, timeout: impl Into<Option<Duration>>) -> Result<Transcript> {
        self.wait_for(timeout.into(), |transcript| transcript.outcome.is_some())
    }

    /// It polls, so that a worker's writes need wake nobody for the sake of tests.
    fn wait_for(
        &self,
        timeout: Option<Duration>,
        is_done: impl Fn(&Transcript) -> bool,
    ) -> Result<Transcript> {
        let deadline = sync::after(timeout);
        loop {
            let transcript = self.transcript().ok_or(Kind::State)?;
            if is_done(&transcript) {
                return Ok(transcript);
            } else if sync::has_passed(deadline) {
                return Err(Kind::Timeout.into());
            }
            thread::sleep(Duration::from_millis(2));
        }
    }
}

/// A run from [`Job::rehearse`](crate::Job::rehearse). Dropping it asks it to stop, and waits for its end.
#[derive(Debug)]
#[must_use = "a rehearsal stops when it is dropped"]
pub struct Rehearsal(Option<Arc<Run>>);

impl Rehearsal {
    pub(crate) fn launch(name: &str, kind: ProcessType, tag: usize, body: Body) -> Result<Self> {
        let run = Run::begin_rehearsal(name, kind, tag, Runner::Thread);
        run.launch_body(body).map_err(|error| Error::system("start a thread", error))?;
        Ok(run.into())
    }

    /// Gives the run up without stopping it. [`Rehearsal::from`] takes it back.
    pub fn into_shared(mut self) -> Arc<Run> {
        self.0.take().expect("it is there until this call")
    }
}

impl From<Arc<Run>> for Rehearsal {
    fn from(run: Arc<Run>) -> Self {
        Self(Some(run))
    }
}

impl Deref for Rehearsal {
    type Target = Run;

    fn deref(&self) -> &Run {
        self.0.as_ref().expect("it is there until `into_shared`")
    }
}

impl Drop for Rehearsal {
    fn drop(&mut self) {
        if let Some(run) = self.0.take() {
            let _ = run.request_stop();
            let _ = run.wait_for_end(None);
            run.release();
        }
    }
}

impl Owner for RehearsalOwner {
    fn confirm(&self, _: &Run) -> bool {
        true
    }

    fn decline(&self, _: &Run, _: &str) {}

    fn stop(&self, run: &Run, by: Stopper) {
        let mut transcript = lock(&self.transcript);
        if transcript.state == State::Running && run.signal_stop(by) {
            transcript.state = State::Stopping;
        }
        drop(transcript);
        run.deliver_stop();
    }

    fn end(&self, run: &Run, failure: Option<&str>, stopper: Option<Stopper>) {
        let outcome = Outcome::new(run.id(), failure.map(Into::into), stopper.is_some());
        let mut transcript = lock(&self.transcript);
        transcript.state = if failure.is_some() { State::Failed } else { State::Idle };
        transcript.outcome = Some(outcome);
    }

    fn is_rehearsal(&self) -> bool {
        true
    }

    fn transcript(&self) -> Option<Transcript> {
        let mut transcript = lock(&self.transcript);
        transcript.lines.extend(Batch::take_all(&self.buffer));
        Some(transcript.clone())
    }
}
