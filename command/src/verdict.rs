//! What the exit of a job's program means for its run.

use synapsys::{ProcessType, Stopper};

use crate::file::job_spec::JobSpec;
use crate::processes::exit::Exit;

/// What Core is told of a run's end.
pub enum Verdict {
    Idle,
    Failed(String),
    /// A shutdown ended a progressive job before it had finished, which the library calls a failure.
    CutShort(Exit),
}

/// Judges an exit that nobody asked for.
pub fn without_stop(spec: &JobSpec, exit: Exit) -> Verdict {
    if is_ok(spec, exit) { Verdict::Idle } else { Verdict::Failed(exit.to_string()) }
}

/// Judges an exit that came after a stop, and within its grace.
pub fn after_stop(spec: &JobSpec, stopper: Option<Stopper>, exit: Exit) -> Verdict {
    let is_shutdown = stopper == Some(Stopper::Shutdown);
    let comes_of_the_stop = match exit {
        Exit::Code(_) => true,
        // A service manager sends SIGTERM to everything, whatever the job's `stop-signal` is.
        Exit::Signal(libc::SIGTERM) if is_shutdown => true,
        Exit::Signal(signal) => signal == spec.stop_signal,
    };
    if !comes_of_the_stop {
        Verdict::Failed(exit.to_string())
    } else if is_shutdown && spec.kind == ProcessType::Progressive && !is_ok(spec, exit) {
        Verdict::CutShort(exit)
    } else {
        Verdict::Idle
    }
}

fn is_ok(spec: &JobSpec, exit: Exit) -> bool {
    spec.ok_exit_codes.iter().any(|&code| exit == Exit::Code(code.into()))
}

#[cfg(test)]
mod tests {
    use libc::{SIGINT, SIGSEGV, SIGTERM};

    use super::*;

    fn job(kind: &str) -> JobSpec {
        let keys = "command = ['a']\nstop-signal = 'INT'\nok-exit-codes = [0, 24]";
        toml::from_str(&format!("type = '{kind}'\n{keys}")).unwrap()
    }

    fn in_words(verdict: Verdict) -> &'static str {
        match verdict {
            Verdict::Idle => "idle",
            Verdict::Failed(_) => "failed",
            Verdict::CutShort(_) => "cut short",
        }
    }

    #[test]
    fn each_exit_has_its_verdict() {
        let (progressive, endless) = (job("progressive"), job("endless"));
        // With no stop; after an operator's; after a shutdown's; and the last for an endless job.
        for (exit, expected) in [
            (Exit::Code(0), ["idle", "idle", "idle", "idle"]),
            (Exit::Code(24), ["idle", "idle", "idle", "idle"]),
            (Exit::Code(1), ["failed", "idle", "cut short", "idle"]),
            (Exit::Signal(SIGINT), ["failed", "idle", "cut short", "idle"]),
            (Exit::Signal(SIGTERM), ["failed", "failed", "cut short", "idle"]),
            (Exit::Signal(SIGSEGV), ["failed", "failed", "failed", "failed"]),
        ] {
            let verdicts = [
                without_stop(&progressive, exit),
                after_stop(&progressive, Some(Stopper::Operator), exit),
                after_stop(&progressive, Some(Stopper::Shutdown), exit),
                after_stop(&endless, Some(Stopper::Shutdown), exit),
            ];
            assert_eq!(verdicts.map(in_words), expected, "{exit}");
        }
    }
}
