//! Tests that each way in which a run reports an error delivers all of its words.

use std::io::Write;

use super::Run;

const REASON: &str = "one\rtwo\x08\x08 \x1b[31mthree\x1b[5D four\r\nfive";

fn lines(run: &Run) -> Vec<String> {
    run.transcript().unwrap().lines.into_iter().map(|(_, text)| text).collect()
}

#[test]
fn a_failure_keeps_its_words() {
    let run = Run::rehearse("a");
    run.fail(REASON).unwrap();
    assert_eq!(lines(&run), ["one", "two three four", "five"]);
}

#[test]
fn a_bodys_error_keeps_its_words_in_the_outcome_too() {
    let run = Run::rehearse("a");
    run.body_returned(Some(REASON.into()));
    assert_eq!(lines(&run), ["one", "two three four", "five"]);
    let reason = run.transcript().unwrap().outcome.unwrap().reason;
    assert_eq!(reason.unwrap(), "one\ntwo three four\nfive");
}

#[test]
fn a_reason_without_words_still_leaves_a_line() {
    let run = Run::rehearse("a");
    run.fail("\x1b[0m\x08").unwrap();
    assert_eq!(lines(&run), ["no reason was given"]);
}

#[test]
fn an_error_after_a_stop_is_not_swallowed_by_an_unfinished_line() {
    let run = Run::rehearse("a");
    write!(run.stderr(), "50%\x1b]0;").unwrap();
    run.request_stop().unwrap();
    run.fail_unless_stopped(REASON).unwrap();
    assert_eq!(lines(&run), ["one", "two three four", "five", "50%"]);
}

#[test]
fn a_stop_hooks_panic_keeps_its_words() {
    let run = Run::rehearse("a");
    run.on_stop(|| std::panic::resume_unwind(Box::new(REASON))).unwrap();
    run.request_stop().unwrap();
    run.remove_stop_hook().unwrap();
    assert_eq!(lines(&run), ["the stop hook panicked: one", "two three four", "five"]);
}
