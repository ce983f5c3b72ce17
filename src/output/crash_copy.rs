//! Copies the output of a program that has crashed.
//!
//! The crashed thread may hold a lock of the buffer, so none is waited for without limit. It may
//! also hold the lock of its malloc arena, so nothing that a writer has allocated is freed.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use super::buffer::{BUFFER_WAS_FULL, Buffer, RunOutput};
use super::lines::Splitter;
use super::queue::Line;
use crate::sync::lock;
use crate::wire::request::{Stream, unix_ms_now};

const LONGEST_LOCK_WAIT: Duration = Duration::from_millis(100);

/// Returns a buffer with all the lines that wait, in which each of the `live` runs ends with `reason`.
pub fn copy_at_crash(buffer: &Buffer, live: &[Arc<RunOutput>], reason: &str) -> Buffer {
    let copy = Buffer::new(Arc::clone(&buffer.hidden_tokens), || {});
    let reason = format!("{reason}\n");
    for run in live {
        let run = copy_run(run, &copy);
        copy.finish_lines(&run);
        copy.write_with_splitter(&run, Stream::Stderr, &mut Splitter::default(), reason.as_bytes());
    }
    let live: HashSet<_> = live.iter().map(Arc::as_ptr).collect();
    let listed = lock_soon(&buffer.runs_with_lines).map(|runs| runs.clone()).unwrap_or_default();
    for ended in listed.iter().filter(|run| !live.contains(&Arc::as_ptr(run))) {
        copy_run(ended, &copy);
    }
    copy
}

/// Adds a copy of the run's lines to `to`, under the sequence numbers that they would have had.
fn copy_run(run: &RunOutput, to: &Buffer) -> Arc<RunOutput> {
    let copy = RunOutput::new(Arc::clone(&run.process_name), run.run_id, 0);
    let mut outbox = lock(&run.outbox).clone();
    let inbox = lock_soon(&run.inbox).map(|inbox| inbox.clone());
    if let Some(mut inbox) = inbox {
        if inbox.dropped > 0 {
            let (count, unix_ms) = (inbox.dropped, inbox.last_dropped_ms);
            outbox.lines.push_back(Line::notice_of_dropped(count, BUFFER_WAS_FULL, unix_ms));
        }
        outbox.lines.extend(std::iter::from_fn(|| inbox.lines.pop()));
        lock(&copy.inbox).splitters = inbox.splitters;
    } else {
        let text = "lines may be missing: the program crashed while it was writing output";
        outbox.lines.push_back(Line::notice(text, unix_ms_now()));
    }
    if !outbox.lines.is_empty() {
        let count = outbox.lines.iter().filter(|line| !line.is_notice).count();
        to.counters.lines_queued.fetch_add(count as u64, Relaxed);
        to.total_cost.fetch_add(outbox.lines.iter().map(Line::cost).sum(), Relaxed);
        lock(&copy.inbox).is_listed = true;
        lock(&to.runs_with_lines).push_back(Arc::clone(&copy));
    }
    *lock(&copy.outbox) = outbox;
    copy
}

fn lock_soon<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    let began = Instant::now();
    while began.elapsed() < LONGEST_LOCK_WAIT {
        if let Ok(guard) = mutex.try_lock() {
            return Some(guard);
        }
        thread::sleep(Duration::from_micros(100));
    }
    None
}
