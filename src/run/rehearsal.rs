//! A run with no worker and no Core, for unit tests of a job.

use std::io;
use std::sync::{Arc, Mutex};

use serde::Serialize;

use super::{Capture, Origin, Outcome, Owner, Run, Stopper};
use crate::output::{Buffer, RunOutput};
use crate::sync::lock;
use crate::sys::{self, ThreadContext};
use crate::wire::request::Stream;

/// What Core would know of a [rehearsal](Run::rehearse).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Transcript {
    /// `None` until the run has ended.
    pub outcome: Option<Outcome>,
    /// Its lines so far.
    pub lines: Vec<(Stream, String)>,
}

impl Transcript {
    /// As the C API gives it.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("strings and integers always encode into memory")
    }
}

struct Theatre {
    buffer: Arc<Buffer>,
    context: ThreadContext,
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
    pub fn rehearse(name: &str) -> super::HostedRun {
        sys::host::stay_loaded();
        sys::fork::watch();
        let (name, buffer) = (Arc::<str>::from(name.trim()), Arc::new(Buffer::new(|| {})));
        let capture = Capture::new(Some((buffer.clone(), RunOutput::new(name.clone(), 1, 0))));
        let stage = Theatre {
            buffer,
            context: ThreadContext::of_this_thread(),
            transcript: Mutex::default(),
        };
        let origin = Origin { name, id: 1, tag: 0, is_hosted: true };
        let run = Self::new(origin, Arc::new(stage), capture, Default::default());
        run.begin();
        run.into()
    }

    /// `None` unless this is a [rehearsal](Self::rehearse).
    pub fn transcript(&self) -> Option<Transcript> {
        self.check_own().ok().and_then(|()| self.owner.transcript())
    }
}

impl Owner for Theatre {
    fn thread_context(&self) -> ThreadContext {
        self.context
    }

    fn confirm(&self, _: &Run) -> bool {
        true
    }

    fn decline(&self, _: &Run, _: &str) {}

    fn stop(&self, run: &Run) {
        run.signal_stop(Stopper::Host);
        run.deliver_stop();
    }

    fn hook_got_no_thread(&self, _: &Run, _: Option<io::Error>) {}

    fn ended(&self, run: &Run, failure: Option<&str>, stopper: Option<Stopper>) {
        lock(&self.transcript).outcome = Some(Outcome::of(run, failure.map(Into::into), stopper));
    }

    fn transcript(&self) -> Option<Transcript> {
        let mut transcript = lock(&self.transcript);
        transcript.lines.extend(crate::output::Batch::take_all(&self.buffer));
        Some(transcript.clone())
    }
}
