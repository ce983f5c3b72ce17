//! Tests of splitting, buffering and batching. Those of the pacing rule are in `simulation.rs`.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::batch::Batch;
use super::batcher::Batcher;
use super::buffer::{Buffer, CAPACITY, RunOutput};
use super::lines::{CUT_MARK, LineSink, MAX_CHARS, SplitLine, Splitter, plain_text};
use super::pace::{MAX_BATCH_BYTES, PaceSettings, Size};
use super::planner::Delivery;
use super::queue::LineQueue;
use super::unfinished::ContinuedBy::{self, AnyThread, SameThread};
use crate::config::Token;
use crate::sync::lock;
use crate::wire::request::Stream::{Stderr, Stdout};

fn split(pieces: &[&[u8]]) -> Vec<String> {
    let (mut splitter, mut lines) = (Splitter::default(), Vec::new());
    for piece in pieces {
        splitter.feed(piece, &mut |line: SplitLine| lines.push(line.text.to_owned()));
    }
    splitter.finish(&mut |line: SplitLine| lines.push(line.text.to_owned()));
    lines
}

#[test]
fn lines_are_what_a_terminal_would_show_however_the_bytes_arrive() {
    let cases: [(&[u8], &[&str]); 15] = [
        (b"one\ntwo\r\n\n \t\nunfinished", &["one", "two", "unfinished"]),
        (b"10%\r55%\r100%\r\ndone\r", &["100%", "done"]),
        (b"\x1b[1;31mred\x1b[0m\tplain\x1b(B\x1b7\n", &["red\tplain"]),
        (b"old\r\x1b[2Knew\r\x1b[K\n", &["new"]),
        (b"\x1b]0;title\x07a\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\\n", &["alink"]),
        (b"a\x1b]never ended\nb\x1b[\nc\x1b", &["a", "b", "c"]),
        ("\u{1b}é🦀\n".as_bytes(), &["é🦀"]),
        (b"bad \xff\xf0\x9f end\n", &["bad \u{fffd}\u{fffd} end"]),
        (b"  indented  \n", &["  indented  "]),
        (b"working  \x08|\x08/\x08done\n", &["working done"]),
        (b"\x08 50%\x08\x08\x08\x08100%\x08\x08\n", &["100%"]),
        ("é🦀c\x08\x08ü\n".as_bytes(), &["éüc"]),
        (b"step 10\x1b[2D9\x1b[K\n", &["step 9"]),
        (b"- old\x1b[2K\x1b[1Gnew\n", &["new"]),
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
        let cut = character.repeat(MAX_CHARS - CUT_MARK.len()) + CUT_MARK;
        assert_eq!(
            messages(&deliver_all(&buffer), "a"),
            [character.repeat(MAX_CHARS), cut.clone(), cut]
        );
        assert_eq!(buffer.counters.lines_cut.load(Relaxed), 2);
    }
}

#[test]
fn a_line_that_keeps_being_redrawn_shows_a_frame_every_ten_seconds() {
    struct Screen(Instant, Vec<String>);
    impl LineSink for Screen {
        fn line(&mut self, line: SplitLine) {
            self.1.push(line.text.into());
        }
        fn now(&self) -> Instant {
            self.0
        }
    }
    for redraw in ["\r", "\r  \r", "\x08\x08", "\x1b[G"] {
        let (mut splitter, mut screen) = (Splitter::default(), Screen(Instant::now(), Vec::new()));
        splitter.feed(b"10", &mut screen);
        for second in 11..36 {
            splitter.feed(format!("{redraw}{second}").as_bytes(), &mut screen);
            screen.0 += Duration::from_secs(1);
        }
        splitter.feed(b"\r\n", &mut screen);
        assert_eq!(screen.1, ["20", "30", "35"], "{redraw:?}");
    }
}

#[test]
fn plain_text_keeps_every_word() {
    let cases = [
        ("a\rb\r\nc\nd", "a\nb\nc\nd"),
        ("gone\x08\x08\x08\x08 here", "gone here"),
        ("\x1b[1;31mred\x1b(B\x1b[m \x1b[2K\x1b[1Gnew\x1b[9D!", "red new!"),
        ("\x1b]0;title\x07a \x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\", "a link"),
        ("a \x1b]never ended\nb \x1b_nor this\x1b[0m", "a ]never ended\nb _nor this"),
        ("stray \x1b word \x1bé \x1b\x1b[", "stray  word é ["),
    ];
    for (text, expected) in cases {
        assert_eq!(plain_text(text), expected, "{text:?}");
    }
}

const TOKEN: &str = "syn_0123456789";

/// Each write is made by this thread if it says true, and otherwise by a new one.
fn from_threads(writes: &[(bool, ContinuedBy, &str)]) -> Vec<String> {
    let (buffer, run) = one_run();
    for &(is_here, continued_by, text) in writes {
        let write = || buffer.write_continued_by(&run, Stdout, text.as_bytes(), continued_by);
        if is_here {
            write();
        } else {
            std::thread::scope(|scope| _ = scope.spawn(write));
        }
    }
    buffer.finish_lines(&run);
    messages(&deliver_all(&buffer), "a").iter().map(ToString::to_string).collect()
}

#[test]
fn a_line_passes_between_threads_only_if_both_writes_allow_it() {
    for first in [AnyThread, SameThread] {
        for second in [AnyThread, SameThread] {
            let lines =
                from_threads(&[(true, first, "a"), (false, second, "b\n"), (true, AnyThread, "c")]);
            let is_shared = first == AnyThread && second == AnyThread;
            assert_eq!(lines, if is_shared { ["ab", "c"] } else { ["b", "ac"] });
            assert_eq!(from_threads(&[(true, first, "a"), (true, second, "b")]), ["ab"]);
        }
    }
}

#[test]
fn every_line_that_a_thread_leaves_unfinished_arrives() {
    assert_eq!(from_threads(&[(false, SameThread, "left"); 1100]), ["left"; 1100]);
}

/// Returns what Core gets of these writes. The tokens become known only after them.
fn masked(tokens: &[&str], writes: &[&str]) -> Vec<String> {
    let (buffer, run) = one_run();
    for text in writes {
        buffer.write(&run, Stdout, text.as_bytes());
    }
    buffer.finish_lines(&run);
    for token in tokens {
        buffer.hidden_tokens.add(Token::parse(token).unwrap());
    }
    messages(&deliver_all(&buffer), "a").iter().map(ToString::to_string).collect()
}

#[test]
fn the_token_is_masked_however_it_is_written() {
    let cases = [
        ("a=syn_0123456789, xsyn_0123456789x", "a=[redacted], x[redacted]x"),
        ("\x1b[1msyn_0123456789\x1b[0m", "[redacted]"),
        ("syn_\x1b[31m01234\x1b]0;title\x0756789", "[redacted]"),
        ("old\rsyn_01x\x0823456789", "[redacted]"),
        ("syn_012345678 and syn_", "syn_012345678 and syn_"),
    ];
    for (text, expected) in cases {
        for at in 0..=text.len() {
            assert_eq!(masked(&[TOKEN], &[&text[..at], &text[at..]]), [expected], "{text:?} {at}");
        }
    }
}

#[test]
fn a_cut_leaves_no_part_of_the_token() {
    for character in ["x", "🦀"] {
        for before_cut in 0..=TOKEN.len() {
            let start = character.repeat(MAX_CHARS - CUT_MARK.len() - before_cut);
            let mask = if before_cut == TOKEN.len() { "[redacted]" } else { "" };
            let lines = masked(&[TOKEN], &[&start, TOKEN, &"y".repeat(100)]);
            assert!(lines == [format!("{start}{mask}{CUT_MARK}")], "{character} {before_cut}");
        }
    }
}

#[test]
fn a_short_token_is_masked_as_a_word_and_makes_no_line_too_long() {
    assert_eq!(masked(&["dev"], &["device \x1b[1mdev\x1b[0m"]), ["device [redacted]"]);
    let line = masked(&["dev"], &[&"dev ".repeat(MAX_CHARS / 4)]).remove(0);
    assert!(line.len() == MAX_CHARS && line.ends_with(CUT_MARK) && !line.contains("dev"));
}

#[test]
fn a_token_that_holds_another_is_masked_whole() {
    for tokens in [[TOKEN, "syn_0123456789_b"], ["syn_0123456789_b", TOKEN]] {
        assert_eq!(
            masked(&tokens, &["syn_0123456789_b syn_0123456789"]),
            ["[redacted] [redacted]"]
        );
    }
}

#[test]
fn a_token_that_is_read_again_and_again_displaces_no_other() {
    let tokens = [[TOKEN].as_slice(), &["syn_rotated"; 100]].concat();
    assert_eq!(masked(&tokens, &[TOKEN]), ["[redacted]"]);
}

fn one_run() -> (Arc<Buffer>, Arc<RunOutput>) {
    (Buffer::new(Arc::default(), || {}).into(), RunOutput::new("a".into(), 1, 0))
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

fn batcher(buffer: &Arc<Buffer>) -> Batcher {
    let five_seconds = Duration::from_secs(5);
    Batcher::new(
        Arc::clone(buffer),
        PaceSettings { interval: five_seconds, percent: 20, request_timeout: five_seconds },
    )
}

/// Returns the lines that Core got, and the size of each batch.
fn beat_until_empty(
    batcher: &mut Batcher,
    buffer: &Buffer,
    mut delivery_of: impl FnMut(&str) -> Delivery,
) -> (Vec<Value>, Vec<usize>) {
    let (mut lines, mut sizes) = (Vec::new(), Vec::new());
    while buffer.has_lines() {
        assert!(sizes.len() < 1000, "the output never drains");
        let plan = batcher.planner.plan(None);
        let batch = batcher.gather(plan);
        let delivery = delivery_of(str::from_utf8(&batch.encoded).unwrap());
        sizes.push(batch.encoded.len());
        if delivery == Delivery::Delivered {
            lines.extend(decode(&batch));
        }
        batcher.settle(batch, delivery, Duration::from_millis(1));
    }
    assert_eq!(
        (buffer.total_cost.load(Relaxed), buffer.counters.lines_queued.load(Relaxed)),
        (0, 0)
    );
    (lines, sizes)
}

fn deliver(buffer: &Arc<Buffer>, delivery_of: impl FnMut(&str) -> Delivery) -> Vec<Value> {
    beat_until_empty(&mut batcher(buffer), buffer, delivery_of).0
}

fn deliver_all(buffer: &Arc<Buffer>) -> Vec<Value> {
    deliver(buffer, |_| Delivery::Delivered)
}

fn refused_if(is_refused: bool) -> Delivery {
    if is_refused { Delivery::Refused } else { Delivery::Delivered }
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
    let lost = decode(&Batch::gather(&buffer, Size { lines: usize::MAX, bytes: MAX_BATCH_BYTES }));
    write_numbered(&buffer, &run, 0..2000, 10_000);
    assert_eq!(deliver_all(&buffer)[..3], lost);
}

#[test]
fn a_flood_loses_its_own_oldest_lines_and_says_how_many() {
    let (buffer, loud) = one_run();
    let quiet = RunOutput::new("quiet".into(), 2, 0);
    buffer.write(&quiet, Stderr, b"the reason\n");
    for start in (0..20_000).step_by(100) {
        write_numbered(&buffer, &loud, start..start + 100, 1000);
        assert!(buffer.total_cost.load(Relaxed) <= CAPACITY);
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
    let buffer = Buffer::new(Arc::default(), || {});
    for (name, lines) in [("a", 5000), ("b", 5000), ("c", 1)] {
        write_numbered(&buffer, &RunOutput::new(name.into(), 1, 0), 0..lines, 200);
    }
    let batch = Batch::gather(&buffer, Size { lines: usize::MAX, bytes: MAX_BATCH_BYTES });
    assert!(
        batch.is_full && (MAX_BATCH_BYTES - 400..=MAX_BATCH_BYTES).contains(&batch.encoded.len())
    );
    let [a, b, c] = ["a", "b", "c"].map(|name| messages(&decode(&batch), name).len());
    assert!(a.abs_diff(b) <= 2 && c == 1, "{a}, {b}, {c}");
}

#[test]
fn runs_take_turns_when_a_beat_cannot_hold_them_all() {
    let buffer = Buffer::new(Arc::default(), || {});
    for number in 0..6 {
        write_numbered(&buffer, &RunOutput::new(format!("{number}").into(), 1, 0), 0..9, 1000);
    }
    let mut turns = String::new();
    for _ in 0..3 {
        let batch = Batch::gather(&buffer, Size { lines: usize::MAX, bytes: 2500 });
        turns.extend(decode(&batch).iter().map(|line| line["processName"].as_str().unwrap()));
        batch.delivered(&buffer);
    }
    assert_eq!(turns, "012345");
}

const GIVEN_UP: &str =
    "[Synapsys] 1 line dropped: Core, or something in front of it, kept refusing it";

#[test]
fn only_a_line_that_is_refused_on_its_own_is_dropped() {
    let (buffer, run) = one_run();
    write_numbered(&buffer, &run, 0..300, 100);
    write_numbered(&buffer, &run, 300..301, 15_000);
    write_numbered(&buffer, &run, 301..600, 100);
    write_numbered(&buffer, &RunOutput::new("b".into(), 2, 0), 0..400, 100);
    let lines = deliver(&buffer, |batch| refused_if(batch.len() > 10_000));
    let mut expected: Vec<_> = (0..600).map(|number| format!("{number:0100}")).collect();
    assert_eq!(messages(&lines, "b"), expected[..400]);
    expected[300] = GIVEN_UP.into();
    assert_eq!(messages(&lines, "a"), expected);
    assert_eq!(
        (buffer.counters.lines_sent.load(Relaxed), buffer.counters.lines_dropped.load(Relaxed)),
        (999, 1)
    );
}

#[test]
fn a_refused_line_is_found_among_many_runs() {
    let (buffer, _) = one_run();
    for number in 0..500 {
        let text = if number == 123 { "fine\nDROP TABLE\nfine\n" } else { "fine\nfine\n" };
        buffer.write(&RunOutput::new(number.to_string().into(), 1, 0), Stdout, text.as_bytes());
    }
    let lines = deliver(&buffer, |batch| refused_if(batch.contains("DROP")));
    assert_eq!(lines.len(), 1001);
    assert_eq!(messages(&lines, "123"), ["fine", GIVEN_UP, "fine"]);
}

#[test]
fn a_line_survives_every_failure_that_is_not_its_own() {
    type Trouble = fn(usize, &str) -> Delivery;
    let troubles: [Trouble; 4] = [
        |beat, _| refused_if((1..20).contains(&beat)),
        |beat, _| refused_if(beat % 2 == 1 && beat < 100),
        |beat, batch| refused_if(!batch.is_empty() && beat < 4),
        |beat, batch| {
            if !batch.is_empty() && beat < 100 {
                Delivery::Unavailable
            } else {
                Delivery::Delivered
            }
        },
    ];
    for trouble in troubles {
        let (buffer, run) = one_run();
        buffer.write(&run, Stdout, b"innocent\n");
        let mut beats = 0..;
        let lines = deliver(&buffer, |batch| trouble(beats.next().unwrap(), batch));
        assert_eq!(messages(&lines, "a"), ["innocent"]);
    }
}

#[test]
fn one_failure_of_a_small_beat_does_not_slow_the_next_burst() {
    for small in [1, 40] {
        let (buffer, run) = one_run();
        let (mut batcher, mut beats) = (batcher(&buffer), 0..);
        write_numbered(&buffer, &run, 0..small, 100);
        beat_until_empty(&mut batcher, &buffer, |_| refused_if(beats.next() == Some(1)));
        write_numbered(&buffer, &run, 0..10_000, 100);
        let (_, sizes) = beat_until_empty(&mut batcher, &buffer, |_| Delivery::Delivered);
        assert!(sizes.len() <= 5, "{sizes:?}");
    }
}

#[test]
fn a_small_excess_across_many_runs_drops_about_that_much() {
    let (buffer, _) = one_run();
    for _ in 0..1000 {
        write_numbered(&buffer, &RunOutput::new("a".into(), 1, 0), 0..2, 4200);
    }
    let dropped = buffer.counters.lines_dropped.load(Relaxed);
    assert!((18..=36).contains(&dropped), "{dropped} of 2000 lines");
}

#[test]
fn the_memory_of_many_flooded_runs_stays_near_the_capacity() {
    let (buffer, _) = one_run();
    let lines = format!("{}\n", "x".repeat(1000)).repeat(200);
    for _ in 0..300 {
        buffer.write(&RunOutput::new("a".into(), 1, 0), Stdout, lines.as_bytes());
    }
    let runs = lock(&buffer.runs_with_lines);
    let memory: usize = runs.iter().map(|run| lock(&run.inbox).lines.memory()).sum();
    assert!(memory < CAPACITY * 3 / 2, "{memory} bytes");
}

#[test]
fn the_packed_queue_behaves_as_a_plain_one() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut packed, mut plain) = (LineQueue::default(), std::collections::VecDeque::new());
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

#[test]
fn one_slow_beat_costs_a_shutdown_one_rest_and_only_a_second_makes_core_crowded() {
    let ms = Duration::from_millis;
    let mut pacer = batcher(&one_run().0).planner.pacer;
    let floor = pacer.limit();
    pacer.empty_batch_arrived(ms(4));
    (0..8).for_each(|_| pacer.batch_arrived(pacer.limit(), true, ms(5)));
    assert!(pacer.rest() == ms(2) && pacer.limit().lines > floor.lines);

    pacer.last_states_arrived(ms(704));
    assert_eq!((pacer.rest(), pacer.limit(), pacer.is_crowded()), (ms(2800), floor, false));
    pacer.batch_arrived(floor, true, ms(5));
    assert_eq!((pacer.rest(), pacer.is_crowded()), (ms(2), false));
    pacer.batch_arrived(floor, true, ms(50));
    assert!(pacer.is_crowded());
    (0..3).for_each(|_| pacer.batch_arrived(floor, true, ms(5)));
    assert!(!pacer.is_crowded());
}
