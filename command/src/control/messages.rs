//! What is said on the control socket: one request and one answer, each a line of JSON.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// This is enough for the longest name of a job, even if JSON escapes every byte of it.
pub const MAX_REQUEST_BYTES: usize = 4096;

#[derive(Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(tag = "request", rename_all = "kebab-case")]
pub enum Request {
    Status,
    Stop {
        job: String,
    },
    /// Another command wants the socket. There is no answer: the connection ends with this command.
    AwaitEnd,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(tag = "answer", rename_all = "kebab-case")]
pub enum Answer {
    Status {
        status: Value,
    },
    /// The run that was to be stopped has ended. It has failed if there is a reason.
    Ended {
        failure: Option<String>,
    },
    NotRunning,
    ResumeCancelled,
    Standby,
    UnknownJob {
        jobs: Vec<String>,
    },
    Refused {
        why: String,
    },
}

pub fn to_line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("plain values always encode into memory");
    line.push(b'\n');
    line
}

/// Returns `None` while the request may still become whole.
pub fn parse_request(received: &[u8]) -> Option<Result<Request, &'static str>> {
    match memchr::memchr(b'\n', received) {
        Some(end) => Some(serde_json::from_slice(&received[..end]).or(Err("it is not understood"))),
        None if received.len() >= MAX_REQUEST_BYTES => Some(Err("it is too long")),
        None => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_name_fits_and_a_request_counts_only_when_it_is_whole() {
        let request = Request::Stop { job: "\u{1}".repeat(255) };
        let line = to_line(&request);
        assert!(line.len() < MAX_REQUEST_BYTES);
        assert_eq!(parse_request(&line[..line.len() - 1]), None);
        assert_eq!(parse_request(&line), Some(Ok(request)));
    }

    #[test]
    fn junk_is_refused() {
        let deep = [&[b'['; 4000][..], b"\n"].concat();
        let endless = [b' '; MAX_REQUEST_BYTES];
        for junk in [&b"\n"[..], b"\xff\0\n", b"{\"request\":\"stop\"}\n", &deep, &endless] {
            assert!(matches!(parse_request(junk), Some(Err(_))));
        }
    }
}
