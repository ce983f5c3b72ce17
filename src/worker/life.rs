//! A worker's life as one value, with no lock or I/O.
//!
//! ```text
//! New --begin_start--> Starting --serve-----> Serving
//!  ^-----fail_start------' '-----turn_off---> Off
//!
//! Starting, Serving --begin_shutdown--> Ending --finish--> Finished
//! New, Off ----------begin_shutdown----------------------> Finished
//! ```
//!
//! A *request* for a shutdown is no part of this. A signal handler can make one at any moment, so
//! it is a flag, in `request.rs`.

use crate::error::{Kind, Result};
use crate::heartbeat::Deadlines;

/// `S` is what a start makes: the settings in force, the log, and what the heartbeat shares.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Life<S> {
    #[default]
    New,
    /// The settings are fixed. Files are being read, or Core is being checked.
    Starting(S),
    Serving(S),
    /// It was started with `enabled=false`, and has no heartbeat.
    Off(S),
    /// The shutdown's budget is running. The heartbeat, or a start that fails, will finish it.
    Ending(S, Deadlines),
    Finished(Option<S>),
}

/// What must be done once a transition has been made, and the lock is free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum LifeEffect {
    None,
    /// The heartbeat must learn of its deadlines.
    WakeHeartbeat,
    /// The FINISHED event is due, and those who wait for the shutdown must be woken.
    AnnounceFinish,
}

impl<S: Clone> Life<S> {
    pub fn check_new(&self) -> Result {
        match self {
            Self::New => Ok(()),
            Self::Starting(_) | Self::Serving(_) | Self::Off(_) => {
                Err(Kind::State.because("the worker is already started"))
            }
            Self::Ending(..) | Self::Finished(_) => {
                Err(Kind::State.because("the worker has been shut down; make a new one"))
            }
        }
    }

    /// Call `check_new` first, under the same lock.
    pub fn begin_start(&mut self, session: S) {
        *self = Self::Starting(session);
    }

    pub fn serve(&mut self) -> LifeEffect {
        if let Self::Starting(session) = self {
            *self = Self::Serving(session.clone());
        }
        LifeEffect::None
    }

    pub fn turn_off(&mut self) -> LifeEffect {
        let Self::Starting(session) = self else { return self.finish() };
        *self = Self::Off(session.clone());
        LifeEffect::None
    }

    pub fn fail_start(&mut self) -> LifeEffect {
        let Self::Starting(_) = self else { return self.finish() };
        *self = Self::New;
        LifeEffect::None
    }

    /// Only the first deadlines count.
    pub fn begin_shutdown(&mut self, deadlines: Deadlines) -> LifeEffect {
        match self {
            Self::New | Self::Off(_) => self.finish(),
            Self::Starting(session) | Self::Serving(session) => {
                *self = Self::Ending(session.clone(), deadlines);
                LifeEffect::WakeHeartbeat
            }
            Self::Ending(..) | Self::Finished(_) => LifeEffect::None,
        }
    }

    pub fn finish(&mut self) -> LifeEffect {
        if let Self::Finished(_) = self {
            return LifeEffect::None;
        }
        *self = Self::Finished(self.session().cloned());
        LifeEffect::AnnounceFinish
    }

    pub fn session(&self) -> Option<&S> {
        match self {
            Self::New => None,
            Self::Starting(session) | Self::Serving(session) | Self::Off(session) => Some(session),
            Self::Ending(session, _) => Some(session),
            Self::Finished(session) => session.as_ref(),
        }
    }

    pub fn deadlines(&self) -> Option<Deadlines> {
        match self {
            Self::Ending(_, deadlines) => Some(*deadlines),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the threads of a worker are doing, besides what its life says.
    #[derive(Clone, Copy, PartialEq)]
    enum Activity {
        None,
        Starting,
        Beating,
    }

    /// Walks every order in which the worker's callers and threads can make transitions.
    fn explore(life: &Life<()>, activity: Activity, finishes: u32, steps: u32) -> u32 {
        assert_eq!(finishes, u32::from(matches!(life, Life::Finished(_))), "{life:?}");
        assert!(life.deadlines().is_none() || activity != Activity::None, "nobody would finish it");
        type Transition = fn(&mut Life<()>) -> LifeEffect;
        let mut moves: Vec<(Transition, Activity)> =
            vec![(|life| life.begin_shutdown(Deadlines::within(None)), activity)];
        if life.check_new().is_ok() {
            let begin_start: Transition = |life| {
                life.begin_start(());
                LifeEffect::None
            };
            moves.push((begin_start, Activity::Starting));
        }
        if activity == Activity::Starting {
            moves.push((Life::serve, Activity::Beating));
            moves.push((Life::turn_off, Activity::None));
            moves.push((Life::fail_start, Activity::None));
        }
        if life.deadlines().is_some() {
            moves.push((Life::finish, activity));
        }
        let mut visited = 1;
        for (transition, activity) in moves.into_iter().filter(|_| steps > 0) {
            let mut next = life.clone();
            let has_finished = transition(&mut next) == LifeEffect::AnnounceFinish;
            if let (Some(before), Some(after)) = (life.deadlines(), next.deadlines()) {
                assert_eq!(before, after, "the first deadlines count");
            }
            visited += explore(&next, activity, finishes + u32::from(has_finished), steps - 1);
        }
        visited
    }

    #[test]
    fn a_shutdown_is_never_undone_and_is_finished_and_announced_once() {
        assert!(explore(&Life::New, Activity::None, 0, 7) > 100);
    }
}
