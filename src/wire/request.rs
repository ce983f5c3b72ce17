//! Encodes a beat in parts, so that the parts which have not changed can be reused.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Serialize;

use crate::process::{ProcessType, Report};

/// What a beat says about the worker itself.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity<'a> {
    pub worker_name: &'a str,
    pub framework: &'a str,
    pub host: &'a str,
    pub heartbeat_interval: u64,
}

/// What a beat says about one process.
pub struct ProcessEntry<'a> {
    name: &'a str,
    kind: ProcessType,
    report: Report,
}

impl<'a> ProcessEntry<'a> {
    pub fn new(name: &'a str, kind: ProcessType, report: Report) -> Self {
        Self { name, kind, report }
    }

    /// This is not derived, since serde would check the keys for escapes in each of thousands of entries.
    fn append_to(&self, json: &mut Vec<u8>) {
        field(json, r#"{"name":"#, self.name);
        field(json, r#","type":"#, self.kind);
        field(json, r#","currentState":"#, self.report.state);
        field(json, r#","ackToken":"#, self.report.ack_token);
        if let Some(id) = self.report.run_id {
            field(json, r#","runId":"#, id);
        }
        json.push(b'}');
    }
}

fn field(json: &mut Vec<u8>, key: &str, value: impl Serialize) {
    json.extend_from_slice(key.as_bytes());
    encode(json, &value);
}

/// One of a run's two outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stream {
    /// Core shows it as information.
    Stdout,
    /// Core shows it as errors.
    Stderr,
}

pub struct LogLine<'a> {
    pub process_name: &'a str,
    pub run_id: i64,
    pub sequence: u64,
    pub unix_ms: u64,
    pub source: Stream,
    pub message: &'a str,
}

/// The wall clock, held within the years that RFC 3339 can write.
pub fn unix_ms_now() -> u64 {
    const END_OF_9999: u128 = 253_402_300_799_999;
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis().min(END_OF_9999)
        as u64
}

impl LogLine<'_> {
    /// Appends the line, with a comma before it, to what `with_logs` takes.
    pub fn append_to(&self, logs: &mut Vec<u8>) {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Encoded<'a> {
            process_name: &'a str,
            run_id: i64,
            sequence: u64,
            timestamp: std::fmt::Arguments<'a>,
            source: Stream,
            level: &'a str,
            message: &'a str,
        }
        let Self { process_name, run_id, sequence, unix_ms, source, message } = *self;
        let time = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(unix_ms));
        let level = if source == Stream::Stdout { "info" } else { "error" };
        logs.push(b',');
        encode(
            logs,
            &Encoded {
                process_name,
                run_id,
                sequence,
                timestamp: format_args!("{time}"),
                source,
                level,
                message,
            },
        );
    }
}

/// A whole beat without output.
pub fn beat<'a>(identity: &Identity, processes: impl Iterator<Item = ProcessEntry<'a>>) -> Vec<u8> {
    const USUAL_ENTRY_BYTES: usize = 96;
    let mut json =
        Vec::with_capacity(256 + processes.size_hint().1.unwrap_or(0) * USUAL_ENTRY_BYTES);
    encode(&mut json, identity);
    // The closing brace comes off, so that more fields can follow.
    json.pop();
    json.extend_from_slice(br#","processes":["#);
    for process in processes {
        process.append_to(&mut json);
        json.push(b',');
    }
    json.pop_if(|last| *last == b',');
    json.extend_from_slice(b"]}");
    json
}

/// Adds output to a beat. `logs` must hold at least one line.
pub fn with_logs(beat: &[u8], logs: &[u8]) -> Vec<u8> {
    [&beat[..beat.len() - 1], br#","logs":["#, &logs[1..], b"]}"].concat()
}

fn encode(json: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(json, value).expect("strings and integers always encode into memory");
}
