//! The request to report a crash, which a signal handler makes, and its answer.
//!
//! The handler may have interrupted malloc or any lock, and may have little stack. So it only copies
//! the reason, wakes the heartbeat thread and sleeps on a futex. If that thread then blocks on a lock
//! that the crash has left held, the handler still returns at its timeout.

use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::error::Kind;
use crate::log::HiddenTokens;
use crate::output::plain_text;
use crate::sync::{self, Deadline, Wakeup};
use crate::sys::HeartbeatWaker;

const MAX_REASON_BYTES: usize = 4096;
const NO_DEADLINE: u64 = u64::MAX;

// These are the stages. Nobody listens before the start has succeeded, or after the last beat.
const NOBODY_LISTENS: u8 = 0;
const LISTENING: u8 = 1;
const BEING_WRITTEN: u8 = 2;
const REQUESTED: u8 = 3;
const HEARD: u8 = 4;
const UNHEARD: u8 = 5;

pub struct CrashRequest {
    stage: AtomicU8,
    reason: Box<[AtomicU8]>,
    reason_length: AtomicUsize,
    /// The deadline is kept as microseconds since `created`.
    created: Instant,
    deadline: AtomicU64,
    answered: Wakeup,
}

impl Default for CrashRequest {
    fn default() -> Self {
        Self {
            stage: NOBODY_LISTENS.into(),
            reason: (0..MAX_REASON_BYTES).map(|_| AtomicU8::new(0)).collect(),
            reason_length: AtomicUsize::new(0),
            created: Instant::now(),
            deadline: NO_DEADLINE.into(),
            answered: Wakeup::default(),
        }
    }
}

impl CrashRequest {
    /// This is async-signal-safe. Of several callers the first gives the reason, and all wait.
    pub fn request_and_wait(
        &self,
        reason: &[u8],
        timeout: Option<Duration>,
        waker: &HeartbeatWaker,
    ) -> Result<(), Kind> {
        let deadline = sync::after(timeout);
        match self.stage.compare_exchange(LISTENING, BEING_WRITTEN, SeqCst, SeqCst) {
            Ok(_) => {
                self.write(reason, deadline);
                let _ = self.stage.compare_exchange(BEING_WRITTEN, REQUESTED, SeqCst, SeqCst);
                waker.wake();
            }
            Err(NOBODY_LISTENS) => return Err(Kind::Closed),
            Err(_) => {}
        }
        let answer = || match self.stage.load(SeqCst) {
            HEARD => Some(Ok(())),
            UNHEARD if sync::has_passed(deadline) => Some(Err(Kind::Timeout)),
            UNHEARD => Some(Err(Kind::Unreachable)),
            NOBODY_LISTENS => Some(Err(Kind::Closed)),
            _ => None,
        };
        self.answered.wait_for(deadline, answer).unwrap_or(Err(Kind::Timeout))
    }

    fn write(&self, reason: &[u8], deadline: Deadline) {
        for (to, &byte) in self.reason.iter().zip(reason) {
            to.store(byte, SeqCst);
        }
        self.reason_length.store(reason.len(), SeqCst);
        let micros = deadline.and_then(|at| u64::try_from((at - self.created).as_micros()).ok());
        self.deadline.store(micros.unwrap_or(NO_DEADLINE), SeqCst);
    }

    pub(super) fn listen(&self) {
        self.stage.store(LISTENING, SeqCst);
    }

    /// The last beat is over, so a request that has not been answered never will be.
    pub(super) fn stop_listening(&self) {
        if !self.is_answered() {
            self.stage.store(NOBODY_LISTENS, SeqCst);
            self.answered.wake();
        }
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.stage.load(SeqCst) == REQUESTED
    }

    pub fn is_answered(&self) -> bool {
        matches!(self.stage.load(SeqCst), HEARD | UNHEARD)
    }

    /// Returns the reason as plain text, in which no part of a token shows.
    pub(super) fn reason(&self, tokens: &HiddenTokens) -> String {
        let length = self.reason_length.load(SeqCst);
        let bytes: Vec<u8> = self.reason.iter().take(length).map(|it| it.load(SeqCst)).collect();
        let text = String::from_utf8_lossy(&bytes);
        if length <= MAX_REASON_BYTES {
            return tokens.redact_across_lines(&plain_text(&text));
        }
        // The rest of an escape sequence that was cut would keep a token's start from being seen.
        let kept = match text.rsplit_once('\x1b') {
            Some((before, after)) if !after.contains(char::is_alphabetic) => before,
            _ => &text,
        };
        tokens.redact_cut(&plain_text(kept)) + "... [cut]"
    }

    /// When the first caller gives up.
    pub(super) fn deadline(&self) -> Deadline {
        let micros = Some(self.deadline.load(SeqCst)).filter(|&micros| micros != NO_DEADLINE)?;
        self.created.checked_add(Duration::from_micros(micros))
    }

    pub(super) fn answer(&self, has_core_heard: bool) {
        self.stage.store(if has_core_heard { HEARD } else { UNHEARD }, SeqCst);
        self.answered.wake();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Token;

    #[test]
    fn no_part_of_a_token_shows_wherever_the_reason_is_cut() {
        let tokens = HiddenTokens::default();
        tokens.add(Token::parse("SECRET-TOKEN").unwrap());
        for inside in ["", "\r", "\r\n", "\x1b[1;2m", "\x08"] {
            let token = format!("SECRET{inside}-TOKEN");
            for kept in 0..=token.len() {
                let (request, start) =
                    (CrashRequest::default(), "x".repeat(MAX_REASON_BYTES - kept));
                request.write(format!("{start}{token} and more").as_bytes(), None);
                let mask = if kept == token.len() { "[redacted]" } else { "" };
                let reason = request.reason(&tokens);
                assert_eq!(reason.strip_prefix(&start), Some(&*format!("{mask}... [cut]")));
            }
        }
    }
}
