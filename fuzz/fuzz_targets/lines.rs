//! Any bytes as output: lines are clean and bounded, however the writes divide them.

#![no_main]

// These modules are private to the crate, so they are compiled in.
#[allow(dead_code)]
#[path = "../../src/output/lines.rs"]
mod lines;

use lines::{MAX_CHARS, SplitLine, Splitter};

fn split(bytes: &[u8], piece: usize) -> Vec<String> {
    let (mut splitter, mut lines) = (Splitter::default(), Vec::new());
    let mut keep = |SplitLine { text, was_cut }: SplitLine| {
        let length = text.chars().count();
        assert!(length <= MAX_CHARS && (!was_cut || length == MAX_CHARS));
        assert!(!text.trim().is_empty() && !text.contains(['\n', '\r', '\x1b', '\x08']));
        lines.push(text.to_owned());
    };
    bytes.chunks(piece).for_each(|piece| splitter.feed(piece, &mut keep));
    splitter.finish(&mut keep);
    lines
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&knob, bytes)) = bytes.split_first() else { return };
    // Repeating lets a short input reach the length at which lines are cut.
    let times = if knob == 255 && bytes.len() <= 4 { 70_000 / bytes.len().max(1) } else { 1 };
    let bytes = bytes.repeat(times);
    let whole = split(&bytes, usize::MAX);
    assert_eq!(split(&bytes, usize::from(knob) + 1), whole);
    if times == 1 && !bytes.iter().any(|byte| b"\r\x1b\x08".contains(byte)) {
        let text = String::from_utf8_lossy(&bytes);
        assert!(text.split('\n').filter(|line| !line.trim().is_empty()).eq(&whole));
    }
});
