//! Listens on the control socket, or waits for the command that does to end.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use synapsys::{Level, Worker};

use super::messages::{Request, to_line};
use super::socket_file::{self, Claim, OwnSocket};
use crate::runner::Watched;

/// The pause before another claim doubles from this, so that a listener which hangs up on us, or a
/// path that cannot be used, costs next to nothing.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// An `accept` fails when no descriptor is left, and would fail again at once.
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

enum State {
    Listening {
        socket: OwnSocket,
        paused_until: Option<Instant>,
    },
    /// The connection ends when the other command does, however that ends.
    AwaitingEnd {
        connection: UnixStream,
        since: Instant,
    },
    ClaimingAt(Instant),
}

pub struct Endpoint {
    path: PathBuf,
    state: State,
    pause: Duration,
    /// What the log last said of the socket, so that it is not said again.
    last_news: Option<String>,
}

impl Endpoint {
    pub fn open(path: &Path) -> Result<Self, String> {
        let state = State::ClaimingAt(Instant::now());
        let mut endpoint = Self { path: path.into(), state, pause: FIRST_PAUSE, last_news: None };
        endpoint.claim()?;
        Ok(endpoint)
    }

    pub fn is_listening_at(&self, path: &Path) -> bool {
        matches!(&self.state, State::Listening { socket, .. } if socket.is_at(path))
    }

    /// Takes the socket over if its time has come, and logs any change.
    pub fn advance(&mut self, worker: &Worker) {
        if let State::AwaitingEnd { connection, since } = &self.state
            && has_ended(connection)
        {
            if since.elapsed() > LONGEST_PAUSE {
                self.pause = FIRST_PAUSE;
            }
            self.state = self.claim_later();
        }
        let result = match self.state {
            State::ClaimingAt(at) if at <= Instant::now() => self.claim(),
            _ => Ok(()),
        };
        let path = self.path.display();
        let (level, news) = match (result, &self.state) {
            (Err(why), _) => (Level::Error, why),
            (_, State::AwaitingEnd { .. }) => (
                Level::Info,
                format!("the control socket {path} is in use; it is taken over later"),
            ),
            (_, State::Listening { .. }) if self.last_news.is_some() => {
                (Level::Info, format!("took over the control socket {path}"))
            }
            _ => return,
        };
        if self.last_news.as_ref() != Some(&news) {
            let _ = worker.log(level, &news);
            self.last_news = Some(news);
        }
    }

    /// Returns a client that has connected, if there is one.
    pub fn accept(&mut self) -> Option<UnixStream> {
        let State::Listening { socket, paused_until } = &mut self.state else { return None };
        let accepted = socket.listener.accept();
        let has_failed = accepted.as_ref().is_err_and(|it| it.kind() != ErrorKind::WouldBlock);
        *paused_until = has_failed.then(|| Instant::now() + PAUSE_AFTER_FAILED_ACCEPT);
        accepted.ok().map(|(stream, _)| stream)
    }

    pub fn due_at(&self) -> Option<Instant> {
        match self.state {
            State::Listening { paused_until, .. } => paused_until,
            State::AwaitingEnd { .. } => None,
            State::ClaimingAt(at) => Some(at),
        }
    }

    pub fn watched(&self) -> Option<Watched<'_>> {
        let descriptor = match &self.state {
            State::Listening { socket, paused_until: None } => socket.listener.as_fd(),
            State::AwaitingEnd { connection, .. } => connection.as_fd(),
            State::Listening { .. } | State::ClaimingAt(_) => return None,
        };
        Some((descriptor, PollFlags::IN))
    }

    fn claim(&mut self) -> Result<(), String> {
        let claim = socket_file::claim(&self.path).map_err(|error| {
            self.state = self.claim_later();
            format!("cannot use the control socket {}: {error}", self.path.display())
        })?;
        self.state = match claim {
            Claim::Ours(socket) => State::Listening { socket, paused_until: None },
            Claim::Theirs(mut connection) => {
                // If this fails the connection has ended, which the next turn finds.
                let _ = connection.write_all(&to_line(&Request::AwaitEnd));
                State::AwaitingEnd { connection, since: Instant::now() }
            }
            Claim::Busy => self.claim_later(),
        };
        Ok(())
    }

    fn claim_later(&mut self) -> State {
        let at = Instant::now() + self.pause;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        State::ClaimingAt(at)
    }
}

/// A command sends nothing on this connection, so whatever can be read is as good as its end.
fn has_ended(mut connection: &UnixStream) -> bool {
    let is_silence = |error: io::Error| error.kind() == ErrorKind::WouldBlock;
    !connection.read(&mut [0]).is_err_and(is_silence)
}
