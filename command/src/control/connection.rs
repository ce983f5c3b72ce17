//! One client of the control socket, from its request to the last byte of its answer. Nothing blocks.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;

use super::messages::{Answer, MAX_REQUEST_BYTES, Request, parse_request, to_line};
use crate::runner::Watched;
use crate::sys::peer::peer_user;

/// A client has this long to send its request, and this long again to read its answer.
const PATIENCE: Duration = Duration::from_secs(5);
const ROOT: u32 = 0;

enum Stage {
    Receiving(Vec<u8>),
    /// The client waits for the command, for as long as it likes.
    Waiting(Request),
    /// These bytes are still to be sent.
    Sending(Vec<u8>),
    Closed,
}

pub struct Connection {
    stream: UnixStream,
    stage: Stage,
    stage_began_at: Instant,
}

impl Connection {
    pub fn new(stream: UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        let user = peer_user(&stream)?;
        let stage = Stage::Receiving(Vec::new());
        let mut connection = Self { stream, stage, stage_began_at: Instant::now() };
        if user != ROOT && user != rustix::process::geteuid().as_raw() {
            connection.answer(&Answer::Refused { why: "it is from another user".into() });
        }
        Ok(connection)
    }

    /// Reads what has come. Returns the request at the moment when it becomes whole.
    pub fn receive(&mut self) -> Option<&Request> {
        let mut buffer = [0; MAX_REQUEST_BYTES];
        let room = match &self.stage {
            Stage::Receiving(received) => MAX_REQUEST_BYTES - received.len(),
            // This read only finds out whether the client has gone.
            Stage::Waiting(_) => 1,
            Stage::Sending(_) | Stage::Closed => return None,
        };
        match (self.stream.read(&mut buffer[..room]), &mut self.stage) {
            (Err(error), _) if is_transient(&error) => return None,
            (Ok(count @ 1..), Stage::Receiving(received)) => {
                received.extend_from_slice(&buffer[..count]);
                match parse_request(received)? {
                    Ok(request) => self.stage = Stage::Waiting(request),
                    Err(why) => self.answer(&Answer::Refused { why: why.into() }),
                }
            }
            _ => self.stage = Stage::Closed,
        }
        self.open_request()
    }

    /// Returns the request, until it is answered.
    pub fn open_request(&self) -> Option<&Request> {
        match &self.stage {
            Stage::Waiting(request) => Some(request),
            _ => None,
        }
    }

    pub fn answer(&mut self, answer: &Answer) {
        self.stage = Stage::Sending(to_line(answer));
        self.stage_began_at = Instant::now();
        self.send();
    }

    /// Sends as much of the answer as the socket takes.
    pub fn send(&mut self) {
        let Stage::Sending(rest) = &mut self.stage else { return };
        match self.stream.write(rest) {
            Ok(count) if count < rest.len() => drop(rest.drain(..count)),
            Err(error) if is_transient(&error) => {}
            _ => self.stage = Stage::Closed,
        }
    }

    /// Returns when to give up on the client, if the command is waiting for it.
    pub fn deadline(&self) -> Option<Instant> {
        match self.stage {
            Stage::Receiving(_) | Stage::Sending(_) => Some(self.stage_began_at + PATIENCE),
            Stage::Waiting(_) | Stage::Closed => None,
        }
    }

    pub fn is_over(&self, now: Instant) -> bool {
        matches!(self.stage, Stage::Closed) || self.deadline().is_some_and(|at| at <= now)
    }

    pub fn watched(&self) -> Watched<'_> {
        let is_sending = matches!(self.stage, Stage::Sending(_));
        (self.stream.as_fd(), if is_sending { PollFlags::OUT } else { PollFlags::IN })
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
