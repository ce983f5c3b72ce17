//! Cuts a backlog that a shutdown has no time for. A run's last lines matter most, since they say
//! how it ended, and Core's console cannot take them ahead of the others.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use super::buffer::{Buffer, RunOutput};
use super::pace::Size;
use super::queue::Line;
use crate::sync::lock;

/// However many runs there are, each keeps the lines about the shutdown and its failure.
const FEWEST_LINES: usize = 3;

/// Leaves each run its last lines, so that about one batch of this size remains. A notice before
/// them says how many are missing.
pub fn keep_last_lines(buffer: &Buffer, batch: Size) {
    let runs: Vec<_> = lock(&buffer.runs_with_lines).iter().cloned().collect();
    for run in &runs {
        // The notice takes a line, and JSON about as many bytes again as the text.
        let lines = (batch.lines / runs.len()).saturating_sub(1);
        trim_run(buffer, run, Size { lines, bytes: batch.bytes / runs.len() / 2 });
    }
}

fn trim_run(buffer: &Buffer, run: &RunOutput, allowed: Size) {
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
        let lines = if dropped + evicted == 1 { "line" } else { "lines" };
        let text =
            format!("{} {lines} dropped: the shutdown left too little time", dropped + evicted);
        let notice = Line::notice(text, dropped_ms.max(inbox.last_dropped_ms));
        buffer.total_cost.fetch_add(notice.cost(), Relaxed);
        notices.push_back(notice);
        // Core may have some lines under their old numbers, and would ignore others under those.
        outbox.last_sequence += numbered as u64;
    }
    notices.append(&mut kept);
    outbox.lines = notices;
}
