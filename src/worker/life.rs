//! A worker's life as one state, with no lock or I/O.
//!
//! ```text
//! stage:  New --begin_start--> Starting --serve--> Serving
//!          ^---fail_start--------'  '--turn_off--> Off
//!
//! Open --close--> Closing --begin_ending--> Ending --finish--> Finished
//! ```
//!
//! The two rows move apart, because a shutdown can be requested at any stage.

use crate::error::{Kind, Result};
use crate::heartbeat::Deadlines;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    New,
    /// The settings are fixed, and the heartbeat is on its way.
    Starting,
    Serving,
    /// Started with `enabled=false`.
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Open(Stage),
    /// Commands have ended and every run has been asked to stop, while the beats go on.
    Closing(Stage),
    /// The budget is running. Only a heartbeat, or a start, is waited for.
    Ending(Stage, Deadlines),
    Finished,
}

impl Default for Life {
    fn default() -> Self {
        Self::Open(Stage::New)
    }
}

impl Life {
    pub fn begin_start(&mut self) -> Result {
        self.check_unstarted("the worker is already started")?;
        self.move_to(Stage::Starting);
        Ok(())
    }

    pub fn serve(&mut self) {
        self.move_to(Stage::Serving);
    }

    pub fn turn_off(&mut self) {
        self.move_to(Stage::Off);
    }

    pub fn fail_start(&mut self) {
        self.move_to(Stage::New);
    }

    /// Returns whether it was open until now.
    pub fn close(&mut self) -> bool {
        let Self::Open(stage) = *self else { return false };
        *self = Self::Closing(stage);
        true
    }

    /// Returns whether these are the deadlines that count. The first ones do.
    pub fn begin_ending(&mut self, deadlines: Deadlines) -> bool {
        let Self::Closing(stage) = *self else { return false };
        *self = Self::Ending(stage, deadlines);
        self.move_to(stage);
        true
    }

    pub fn finish(&mut self) {
        *self = Self::Finished;
    }

    fn move_to(&mut self, next: Stage) {
        match self {
            Self::Ending(..) if matches!(next, Stage::New | Stage::Off) => self.finish(),
            Self::Open(stage) | Self::Closing(stage) | Self::Ending(stage, _) => *stage = next,
            Self::Finished => {}
        }
    }

    pub fn check_unstarted(self, otherwise: &str) -> Result {
        match self {
            _ if self.is_unstarted() => Ok(()),
            Self::Open(_) | Self::Closing(_) => Err(Kind::State.because(otherwise)),
            _ => Err(Kind::State.because("the worker has been shut down; make a new one")),
        }
    }

    pub fn is_unstarted(self) -> bool {
        matches!(self, Self::Open(Stage::New) | Self::Closing(Stage::New))
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Open(_))
    }

    /// Whether Core may be hearing from this worker.
    pub fn beats(self) -> bool {
        match self {
            Self::Open(stage) | Self::Closing(stage) | Self::Ending(stage, _) => {
                matches!(stage, Stage::Starting | Stage::Serving)
            }
            Self::Finished => false,
        }
    }

    pub fn deadlines(self) -> Option<Deadlines> {
        match self {
            Self::Ending(_, deadlines) => Some(deadlines),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use super::*;

    static DEADLINES: LazyLock<Deadlines> = LazyLock::new(|| Deadlines::within(None));

    /// Every way through, as the worker's callers and threads can interleave.
    fn explore(life: Life, steps: usize, seen: &mut Vec<Life>) {
        if !seen.contains(&life) {
            seen.push(life);
        }
        let mut moves: Vec<fn(&mut Life)> =
            vec![|life| _ = life.begin_start(), |life| _ = life.close(), |life| {
                _ = life.begin_ending(*DEADLINES)
            }];
        match life {
            Life::Ending(Stage::Serving, _) => moves.push(Life::finish),
            Life::Open(Stage::Starting) | Life::Closing(Stage::Starting) | Life::Ending(..) => {
                moves.extend([Life::serve as fn(&mut Life), Life::turn_off, Life::fail_start]);
            }
            _ => {}
        }
        for step in moves.into_iter().filter(|_| steps > 0) {
            let mut next = life;
            step(&mut next);
            assert!(life.is_open() || !next.is_open(), "{life:?} opened again");
            assert!(life != Life::Finished || next == life, "it came back as {next:?}");
            assert!(next.deadlines().is_none() || next.beats(), "nobody would finish {next:?}");
            explore(next, steps - 1, seen);
        }
    }

    #[test]
    fn a_shutdown_is_never_undone_and_always_has_someone_to_finish_it() {
        let mut seen = Vec::new();
        explore(Life::default(), 6, &mut seen);
        assert_eq!(seen.len(), 4 + 4 + 2 + 1);
    }
}
