use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::Value;

use super::allowance::MOST;
use super::buffer::CAPACITY;
use super::lines::MAX_CHARS;
use super::*;
use crate::wire::request::Stream::{Stderr, Stdout};

fn split(pieces: &[&[u8]]) -> Vec<String> {
    let (mut splitter, mut lines) = (Splitter::default(), Vec::new());
    for piece in pieces {
        splitter.feed(piece, &mut |line| lines.push(line.text.to_owned()));
    }
    splitter.finish(&mut |line| lines.push(line.text.to_owned()));
    lines
}

#[test]
fn lines_are_what_a_terminal_would_show_however_the_bytes_arrive() {
    let cases: [(&[u8], &[&str]); 10] = [
        (b"one\ntwo\r\n\n \t\nunfinished", &["one", "two", "unfinished"]),
        (b"10%\r55%\r100%\r\ndone\r", &["100%", "done"]),
        (b"\x1b[1;31mred\x1b[0m\tplain\x1b(B\x1b7\n", &["red\tplain"]),
        (b"old\r\x1b[2Knew\r\x1b[K\n", &["new"]),
        (b"\x1b]0;title\x07a\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\\n", &["alink"]),
        (b"a\x1b]never ended\nb\x1b[\nc\x1b", &["a", "b", "c"]),
        ("\u{1b}é🦀\n".as_bytes(), &["é🦀"]),
        (b"bad \xff\xf0\x9f end\n", &["bad \u{fffd}\u{fffd} end"]),
        (b"  indented  \n", &["  indented  "]),
        (b"nul\0kept\n", &["nul\0kept"]),
    ];
    for (bytes, expected) in cases {
        for at in 0..=bytes.len() {
            assert_eq!(
                split(&[&bytes[..at], &bytes[at..]]),
                expected,
                "{} split at {at}",
                bytes.escape_ascii()
            );
        }
    }
}

#[test]
fn a_line_is_cut_by_characters_and_counted() {
    for character in ["x", "🦀"] {
        let (buffer, run) = one_run();
        for count in [MAX_CHARS, MAX_CHARS + 1, 10 * MAX_CHARS] {
            buffer.write(&run, Stdout, format!("{}\n", character.repeat(count)).as_bytes());
        }
        assert_eq!(messages(&deliver_all(&buffer), "a"), vec![character.repeat(MAX_CHARS); 3]);
        assert_eq!(buffer.counters.lines_cut.load(Relaxed), 2);
    }
}

fn one_run() -> (Buffer, Arc<RunOutput>) {
    (Buffer::new(|| {}), RunOutput::new("a".into(), 1))
}

fn write_numbered(
    buffer: &Buffer,
    run: &Arc<RunOutput>,
    numbers: std::ops::Range<usize>,
    width: usize,
) {
    for number in numbers {
        buffer.write(run, Stdout, format!("{number:0width$}\n").as_bytes());
    }
}

fn decode(batch: &Batch) -> Vec<Value> {
    serde_json::from_slice(&[b"[", batch.encoded.get(1..).unwrap_or_default(), b"]"].concat())
        .unwrap()
}

/// Returns the lines that Core got, and the size of each batch.
fn beat_until_empty(
    buffer: &Buffer,
    mut fate_of: impl FnMut(usize) -> Fate,
) -> (Vec<Value>, Vec<usize>) {
    let (mut allowance, mut lines, mut sizes) = (Allowance::default(), Vec::new(), Vec::new());
    while buffer.used.load(Relaxed) > 0 {
        assert!(sizes.len() < 1000, "the output never drains");
        let batch = allowance.gather(buffer);
        let fate = fate_of(batch.encoded.len());
        sizes.push(batch.encoded.len());
        if fate == Fate::Delivered {
            lines.extend(decode(&batch));
        }
        allowance.settle(buffer, batch, fate);
    }
    assert_eq!(buffer.counters.lines_queued.load(Relaxed), 0);
    (lines, sizes)
}

fn deliver_all(buffer: &Buffer) -> Vec<Value> {
    beat_until_empty(buffer, |_| Fate::Delivered).0
}

fn messages(lines: &[Value], process: &str) -> Vec<String> {
    let own: Vec<_> = lines.iter().filter(|line| line["processName"] == process).collect();
    assert!(
        own.iter().zip(1..).all(|(line, sequence)| line["sequence"] == sequence),
        "not numbered from 1"
    );
    own.iter().map(|line| line["message"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn streams_keep_their_unfinished_lines_apart() {
    let (buffer, run) = one_run();
    buffer.write(&run, Stdout, b"out");
    buffer.write(&run, Stderr, b"err\nleft");
    buffer.write(&run, Stdout, b"put\n");
    buffer.finish_lines(&run);
    assert_eq!(messages(&deliver_all(&buffer), "a"), ["err", "output", "left"]);
}

#[test]
fn a_failed_beat_sends_the_same_lines_under_the_same_numbers_even_through_a_flood() {
    let (buffer, run) = one_run();
    write_numbered(&buffer, &run, 0..3, 1);
    let lost = decode(&Batch::gather(&buffer, MOST));
    write_numbered(&buffer, &run, 0..2000, 10_000);
    assert_eq!(deliver_all(&buffer)[..3], lost);
}

#[test]
fn a_flood_loses_its_own_oldest_lines_and_says_how_many() {
    let (buffer, loud) = one_run();
    let quiet = RunOutput::new("quiet".into(), 2);
    buffer.write(&quiet, Stderr, b"the reason\n");
    for start in (0..20_000).step_by(100) {
        write_numbered(&buffer, &loud, start..start + 100, 1000);
        assert!(buffer.used.load(Relaxed) <= CAPACITY);
    }
    let dropped = buffer.counters.lines_dropped.load(Relaxed) as usize;
    let lines = deliver_all(&buffer);
    assert_eq!(messages(&lines, "quiet"), ["the reason"]);
    let kept = messages(&lines, "a");
    assert_eq!(kept[0], format!("[Synapsys] {dropped} lines dropped: the output buffer was full"));
    assert!(kept[1..].iter().map(|text| text.parse::<usize>().unwrap()).eq(dropped..20_000));
    assert!(kept.len() > 7500, "only {} lines of 1000 bytes were kept", kept.len());
}

#[test]
fn runs_share_a_beat() {
    let buffer = Buffer::new(|| {});
    for (name, lines) in [("a", 5000), ("b", 5000), ("c", 1)] {
        write_numbered(&buffer, &RunOutput::new(name.into(), 1), 0..lines, 200);
    }
    let batch = Batch::gather(&buffer, MOST);
    assert!(batch.is_full && (MOST - 400..=MOST).contains(&batch.encoded.len()));
    let [a, b, c] = ["a", "b", "c"].map(|name| messages(&decode(&batch), name).len());
    assert!(a.abs_diff(b) <= 2 && c == 1, "{a}, {b}, {c}");
}

#[test]
fn runs_take_turns_when_a_beat_cannot_hold_them_all() {
    let buffer = Buffer::new(|| {});
    for number in 0..6 {
        write_numbered(&buffer, &RunOutput::new(format!("{number}").into(), 1), 0..9, 1000);
    }
    let mut turns = String::new();
    for _ in 0..3 {
        let batch = Batch::gather(&buffer, 2500);
        turns.extend(decode(&batch).iter().map(|line| line["processName"].as_str().unwrap()));
        batch.delivered(&buffer);
    }
    assert_eq!(turns, "012345");
}

#[test]
fn only_a_line_that_is_refused_on_its_own_is_dropped() {
    let (buffer, run) = one_run();
    write_numbered(&buffer, &run, 0..300, 100);
    write_numbered(&buffer, &run, 300..301, 15_000);
    write_numbered(&buffer, &run, 301..600, 100);
    let (lines, _) =
        beat_until_empty(
            &buffer,
            |size| if size > 10_000 { Fate::TooLarge } else { Fate::Delivered },
        );
    let mut expected: Vec<_> = (0..600).map(|number| format!("{number:0100}")).collect();
    expected[300] = "[Synapsys] 1 line dropped: Core or a proxy refused it as too large".into();
    assert_eq!(messages(&lines, "a"), expected);
    assert_eq!(
        (buffer.counters.lines_sent.load(Relaxed), buffer.counters.lines_dropped.load(Relaxed)),
        (599, 1)
    );
}

#[test]
fn a_line_is_not_blamed_when_beats_without_it_are_refused_too() {
    let (buffer, run) = one_run();
    buffer.write(&run, Stdout, b"innocent\n");
    let mut refusals = 0..10;
    let (lines, _) =
        beat_until_empty(&buffer, |_| refusals.next().map_or(Fate::Delivered, |_| Fate::TooLarge));
    assert_eq!(messages(&lines, "a"), ["innocent"]);
}

#[test]
fn after_timeouts_the_batch_halves_down_to_none_and_grows_back_slowly() {
    let (buffer, run) = one_run();
    write_numbered(&buffer, &run, 0..5000, 1000);
    let mut has_recovered = false;
    let (lines, sizes) = beat_until_empty(&buffer, |size| {
        has_recovered |= size == 0;
        if has_recovered { Fate::Delivered } else { Fate::TimedOut }
    });
    let (falling, rising) = sizes.split_at(sizes.iter().position(|&size| size == 0).unwrap());
    assert!(falling[..8].windows(2).all(|pair| pair[1] <= pair[0] / 2), "{falling:?}");
    assert!(rising.windows(2).all(|pair| pair[1] < pair[0] * 5 / 4 + 8000), "{rising:?}");
    assert!(rising.iter().any(|&size| size > MOST - 2000), "{rising:?}");
    assert_eq!(messages(&lines, "a").len(), 5000);
}

#[test]
fn output_that_is_rejected_under_another_status_still_lets_beats_through() {
    let (buffer, run) = one_run();
    write_numbered(&buffer, &run, 0..1000, 100);
    let (lines, sizes) =
        beat_until_empty(
            &buffer,
            |size| if size > 60_000 { Fate::Rejected } else { Fate::Delivered },
        );
    assert!(sizes.windows(4).all(|four| four.iter().any(|&size| size <= 60_000)), "{sizes:?}");
    assert_eq!(messages(&lines, "a").len(), 1000);
}

#[test]
fn the_packed_queue_behaves_as_a_plain_one() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut packed, mut plain) = (queue::LineQueue::default(), std::collections::VecDeque::new());
    for step in 0..20_000 {
        if random.u8(..100) < if step < 10_000 { 60 } else { 35 } {
            let longest = if random.u8(..50) == 0 { 30_000 } else { 60 };
            let text = format!("{step}{}", "é".repeat(random.usize(..longest)));
            packed.push(&text, step, Stdout);
            plain.push_back((text.into_boxed_str(), step));
        } else {
            assert_eq!(packed.pop().map(|line| (line.text, line.unix_ms)), plain.pop_front());
        }
        assert_eq!(packed.cost() == 0, plain.is_empty());
    }
}
