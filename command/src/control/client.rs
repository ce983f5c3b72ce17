//! `synapsys status` and `synapsys stop`, which ask a running command.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use socket2::{Domain, Socket, Type};

use super::messages::{Answer, Request, to_line};
use super::socket_file::address_of;
use super::status_text::Report;
use crate::failure::{Failure, FailureKind, Result};
use crate::file::config_file::ConfigFile;
use crate::terminal_text::escape;

/// A command that takes longer than this over its status is stuck or suspended.
const STATUS_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: u64 = 256 * 1024 * 1024;
/// No job has a longer name, and a request with one might not fit.
const MAX_NAME_BYTES: usize = 255;

pub fn status(file: &Path, as_json: bool, must_be_ready: bool) -> Result {
    let (json, report) = ask_for_status(&socket_of(file)?)?;
    print(&if as_json { json.to_string() } else { report.to_text() });
    if !report.healthy {
        Err(failure("the heartbeat's loop is stuck"))
    } else if must_be_ready && !report.ready {
        let why = format!("not ready: Core {}", report.core_in_words());
        Err(Failure::new(FailureKind::CoreUnreachable, why))
    } else {
        Ok(())
    }
}

pub fn stop(file: &Path, name: &str) -> Result {
    let (socket, name) = (socket_of(file)?, name.trim());
    // A stop takes as long as the job does, so it is sent only to a command that answers.
    let (_, report) = ask_for_status(&socket)?;
    if name.len() > MAX_NAME_BYTES {
        return Err(Failure::unknown_job(name, report.processes.iter().map(|it| &*it.name)));
    }
    let news = match ask(&socket, &Request::Stop { job: name.into() }, None)? {
        Answer::Ended { failure: None } => "has stopped".into(),
        Answer::Ended { failure: Some(why) } => format!("has ended as failed: {}", escape(&why)),
        Answer::NotRunning => "is not running".into(),
        Answer::ResumeCancelled => "is not running, and will not resume".into(),
        Answer::Standby => {
            return Err(failure(
                "nothing was stopped: this command is a standby, and the job may be running in \
                 the worker that owns its state-dir",
            ));
        }
        Answer::UnknownJob { jobs } => {
            return Err(Failure::unknown_job(name, jobs.iter().map(String::as_str)));
        }
        Answer::Status { .. } | Answer::Refused { .. } => return Err(not_understood(&socket)),
    };
    print(&format!("job \"{}\" {news}", escape(name)));
    Ok(())
}

fn socket_of(file: &Path) -> Result<PathBuf> {
    let bad_file =
        |why: &str| Failure::new(FailureKind::BadSetting, format!("{}: {why}", file.display()));
    let socket = ConfigFile::read_control_socket(file)?
        .ok_or_else(|| bad_file("there is no control socket; add a [control] table with socket"))?;
    match address_of(&socket) {
        Ok(_) => Ok(socket),
        Err(why) => Err(bad_file(&format!("cannot use the control socket: {why}"))),
    }
}

fn ask_for_status(socket: &Path) -> Result<(Value, Report)> {
    let Answer::Status { status } = ask(socket, &Request::Status, Some(STATUS_TIMEOUT))? else {
        return Err(not_understood(socket));
    };
    let report = Report::deserialize(&status).map_err(|_| not_understood(socket))?;
    Ok((status, report))
}

fn ask(socket: &Path, request: &Request, timeout: Option<Duration>) -> Result<Answer> {
    let line = exchange(socket, request, timeout).map_err(|error| {
        let at = socket.display();
        failure(match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
                format!("no command is running at {at}")
            }
            ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                format!("the command at {at} does not answer: it is stuck or suspended")
            }
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => {
                format!("the command at {at} ended before it had answered")
            }
            _ => format!("cannot ask the command at {at}: {error}"),
        })
    })?;
    match serde_json::from_slice(&line).map_err(|_| not_understood(socket))? {
        Answer::Refused { why } => {
            Err(failure(format!("the request is refused: {}", escape(&why))))
        }
        answer => Ok(answer),
    }
}

fn exchange(path: &Path, request: &Request, timeout: Option<Duration>) -> io::Result<Vec<u8>> {
    let mut socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    // The first also limits the wait for a command that has stopped accepting.
    socket.set_write_timeout(timeout)?;
    socket.set_read_timeout(timeout)?;
    socket.connect(&address_of(path)?)?;
    // A refusal may close the connection first, and can still be read.
    let _ = socket.write_all(&to_line(request));
    let mut line = Vec::new();
    BufReader::new(socket.take(MAX_ANSWER_BYTES)).read_until(b'\n', &mut line)?;
    if line.ends_with(b"\n") { Ok(line) } else { Err(ErrorKind::UnexpectedEof.into()) }
}

fn not_understood(socket: &Path) -> Failure {
    failure(format!("the answer from {} is not understood", socket.display()))
}

fn failure(message: impl std::fmt::Display) -> Failure {
    Failure::new(FailureKind::Other, message)
}

fn print(text: &str) {
    // `println!` would panic if stdout is closed.
    let _ = writeln!(io::stdout(), "{text}");
}
