//! Cuts a backlog that a shutdown has no time for. A run's last lines matter most, since they say
//! how it ended, and Core's console cannot take them ahead of the others.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use super::buffer::{BUFFER_WAS_FULL, Buffer, RunOutput};
use super::pace::Size;
use super::queue::Line;
use crate::sync::lock;

/// However many runs there are, each keeps its last line, which is the reason if it has failed.
const FEWEST_LINES: usize = 1;

/// Leaves each run its last lines, so that about one batch of this size remains. A notice before
/// them says how many are missing.
pub fn keep_last_lines(buffer: &Buffer, batch: Size, why: &str) {
    let mut runs: Vec<_> = lock(&buffer.runs_with_lines).iter().cloned().collect();
    // Runs with little go first, and what they leave of their share goes to the others.
    runs.sort_by_cached_key(|run| lock(&run.inbox).lines.cost());
    // Each run may gain a notice, which must not cost another beat.
    let mut left = Size { lines: batch.lines.saturating_sub(runs.len()), ..batch };
    for (done, run) in runs.iter().enumerate() {
        let others = runs.len() - done;
        let share = Size { lines: left.lines / others, bytes: left.bytes / others };
        let kept = trim_run(buffer, run, share, why);
        left.lines = left.lines.saturating_sub(kept.lines);
        left.bytes = left.bytes.saturating_sub(kept.bytes);
    }
}

/// Returns what it has kept, but for notices.
fn trim_run(buffer: &Buffer, run: &RunOutput, allowed: Size, why: &str) -> Size {
    let mut outbox = lock(&run.outbox);
    let mut inbox = lock(&run.inbox);
    let (mut kept, mut kept_bytes) = (VecDeque::<Line>::new(), 0);
    let (mut notices, mut dropped, mut dropped_ms) = (VecDeque::new(), 0, 0);
    let numbered = outbox.lines.len();
    let unnumbered = std::iter::from_fn(|| inbox.lines.pop());
    for line in outbox.lines.drain(..).chain(unnumbered) {
        kept_bytes += line.text.len();
        kept.push_back(line);
        while kept.len() > FEWEST_LINES
            && (kept.len() > allowed.lines || kept_bytes > allowed.bytes)
            && let Some(oldest) = kept.pop_front()
        {
            kept_bytes -= oldest.text.len();
            dropped_ms = oldest.unix_ms;
            if oldest.is_notice {
                notices.push_back(oldest);
            } else {
                buffer.total_cost.fetch_sub(oldest.cost(), Relaxed);
                dropped += 1;
            }
        }
    }
    buffer.count_dropped(dropped);
    let evicted = std::mem::take(&mut inbox.dropped);
    if dropped + evicted > 0 {
        let why = if dropped > 0 { why } else { BUFFER_WAS_FULL };
        let unix_ms = dropped_ms.max(inbox.last_dropped_ms);
        let notice = Line::notice_of_dropped(dropped + evicted, why, unix_ms);
        buffer.total_cost.fetch_add(notice.cost(), Relaxed);
        notices.push_back(notice);
        // Core may have some lines under their old numbers, and would ignore others under those.
        outbox.last_sequence += numbered as u64;
    }
    let size = Size { lines: kept.len(), bytes: kept_bytes };
    notices.append(&mut kept);
    outbox.lines = notices;
    size
}
