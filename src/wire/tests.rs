use serde_json::{Value, json};

use super::reply::Reply;
use super::request::{self, Identity, LogLine, ProcessEntry, Stream};
use crate::process::{Command, Desired, ProcessType, Report, State};

const AWKWARD: &str = "a \"b\" \\ %s \u{1} \0 é 🦀";
const IDENTITY: Identity =
    Identity { worker_name: AWKWARD, framework: "c", host: "h", heartbeat_interval: 5 };
const GOOD: &str =
    r#"{"name":"a\u003cb","desiredState":"running","desiredToken":4,"runId":9223372036854775807}"#;

#[test]
fn a_beat_keeps_text_as_text_and_ids_exact() {
    let report = Report { state: State::Running, ack_token: 3, run_id: Some(i64::MAX) };
    let entries = [
        ProcessEntry::new(AWKWARD, ProcessType::Endless, report),
        ProcessEntry::new("b", ProcessType::Progressive, Report::default()),
    ];
    let mut logs = Vec::new();
    LogLine {
        process_name: "b",
        run_id: 9,
        sequence: 1,
        unix_ms: 1_798_192_800_250,
        source: Stream::Stderr,
        message: AWKWARD,
    }
    .append_to(&mut logs);
    let beat = request::with_logs(&request::beat(&IDENTITY, entries.into_iter()), &logs);
    let expected = json!({
        "workerName": AWKWARD, "framework": "c", "host": "h", "heartbeatInterval": 5,
        "processes": [
            {"name": AWKWARD, "type": "endless", "currentState": "running", "ackToken": 3, "runId": i64::MAX},
            {"name": "b", "type": "progressive", "currentState": "idle", "ackToken": 0},
        ],
        "logs": [{
            "processName": "b", "runId": 9, "sequence": 1, "timestamp": "2026-12-25T10:00:00.250Z",
            "source": "stderr", "level": "error", "message": AWKWARD,
        }],
    });
    assert_eq!(serde_json::from_slice::<Value>(&beat).unwrap(), expected);
}

#[test]
fn a_beat_may_have_no_processes() {
    let beat: Value = serde_json::from_slice(&request::beat(&IDENTITY, [].into_iter())).unwrap();
    assert_eq!(beat["processes"], json!([]));
}

#[test]
fn a_malformed_entry_costs_only_itself() {
    for bad in [
        "7",
        "null",
        r#"["an array as long as an entry","running",1,2]"#,
        r#"{"desiredState":"running","desiredToken":1}"#,
        r#"{"name":"a","desiredState":null,"desiredToken":1}"#,
        r#"{"name":"\ud800","desiredState":"idle","desiredToken":1}"#,
        r#"{"name":"a","desiredState":"running"}"#,
        r#"{"name":"a","desiredState":"running","desiredToken":"1"}"#,
        r#"{"name":"a","desiredState":"running","desiredToken":1.0}"#,
        r#"{"name":"a","desiredState":"running","desiredToken":-1}"#,
        r#"{"name":"a","desiredState":"running","desiredToken":1e999}"#,
        r#"{"name":"a","desiredState":"running","desiredToken":1,"runId":9223372036854775808}"#,
    ] {
        let json = format!(r#"{{"new":[{{}}],"processes":[{bad}, {GOOD}]}}"#);
        let command = Command { desired: Desired::Running, token: 4, run_id: Some(i64::MAX) };
        assert_eq!(
            read(&Reply::parse(&json).unwrap()),
            (vec![("a<b".into(), command)], 1),
            "{bad}"
        );
    }
}

#[test]
fn a_reply_needs_a_processes_array() {
    for json in [
        "",
        "{}",
        "[[]]",
        "<html>",
        r#"{"processes":null}"#,
        r#"{"processes":{}}"#,
        r#"{"processes":[]} x"#,
    ] {
        assert!(Reply::parse(json).is_err(), "{json}");
    }
    assert!(Reply::parse(&format!(r#"{{"processes":[{GOOD},"#)).is_err());
}

#[test]
fn absurd_nesting_is_refused_but_brackets_in_text_are_not_nesting() {
    let nested =
        |depth| format!(r#"{{"processes":[],"x":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    assert!(Reply::parse(&nested(127)).is_ok());
    assert!(Reply::parse(&nested(128)).unwrap_err().contains("nested"));
    assert!(Reply::parse(&format!(r#"{{"x":"\"{}\\","processes":[]}}"#, "[".repeat(500))).is_ok());
}

/// The entries, and how many are malformed.
fn read(reply: &Reply) -> (Vec<(String, Command)>, usize) {
    let mut entries = Vec::new();
    let malformed =
        reply.read_entries(|entry| entries.push((entry.name.to_string(), entry.command())));
    (entries, malformed)
}
