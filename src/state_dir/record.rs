//! The record's format. `docs/restarts.md` describes it.

use std::collections::BTreeMap;
use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::process::{Command, ProcessType};

pub const FORMAT: u64 = 1;

/// What is on record, by the name of each process.
pub type Record = BTreeMap<String, RecordEntry>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct RecordEntry {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<RecordedRun>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offer: Option<RecordedOffer>,
    /// Core has answered a beat that acknowledged the run's command.
    #[serde(rename = "heard", default, skip_serializing_if = "Not::not")]
    pub is_heard: bool,
    /// The run has ended with lines that Core has not confirmed.
    #[serde(rename = "unsent", default, skip_serializing_if = "Not::not")]
    pub has_unsent_lines: bool,
    /// Why the run failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// A process's latest run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct RecordedRun {
    #[serde(rename = "type")]
    pub kind: ProcessType,
    /// The id that its lines carry.
    pub id: Option<i64>,
    /// The last command that was acknowledged during it.
    #[serde(rename = "mark")]
    pub command: CommandId,
    /// How often it has been resumed.
    pub attempt: u32,
    /// How many crashes in a row a crash would make, while the latest resume is recent.
    pub crashes: u32,
    pub stop: Option<RecordedStop>,
    pub end: Option<RecordedEnd>,
}

/// A command's token and run id. Together they tell one start from any other, at any Core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandId {
    pub token: i64,
    pub run_id: Option<i64>,
}

impl From<Command> for CommandId {
    fn from(command: Command) -> Self {
        Self { token: command.token, run_id: command.run_id }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RecordedStop {
    /// An operator or the program asked for it, so the run is not to be resumed.
    Asked,
    Shutdown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RecordedEnd {
    Idle,
    Failed,
}

/// A start that has not begun.
///
/// Offers are synced together, ahead of their runs, so that each run's beginning need only be
/// written. That survives a crash. After a reboot, an offer alone may stand for a run.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct RecordedOffer {
    #[serde(rename = "mark")]
    pub command: CommandId,
    /// The machine's boot id. `None`, where the system gives none, counts as another boot.
    pub boot: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Header {
    format: u64,
}

#[derive(Deserialize, Serialize)]
struct Line<Name, Content> {
    name: Name,
    #[serde(flatten)]
    entry: Content,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Decoded {
    Whole(Record),
    /// It holds what came before the damage.
    Damaged(Record),
    /// It holds the number of the format.
    Newer(u64),
}

pub fn encode(record: &Record) -> Vec<u8> {
    let mut bytes = format!("{{\"format\":{FORMAT}}}\n").into_bytes();
    for (name, entry) in record {
        append(&mut bytes, name, entry);
    }
    bytes
}

pub fn append(bytes: &mut Vec<u8>, name: &str, entry: &RecordEntry) {
    serde_json::to_writer(&mut *bytes, &Line { name, entry })
        .expect("strings and integers always encode into memory");
    bytes.push(b'\n');
}

pub fn decode(bytes: &[u8]) -> Decoded {
    let mut record = Record::new();
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<Header>();
    match values.next() {
        Some(Ok(Header { format: FORMAT })) => {}
        Some(Ok(Header { format })) if format > FORMAT => return Decoded::Newer(format),
        _ => return Decoded::Damaged(record),
    }
    let lines = serde_json::Deserializer::from_slice(&bytes[values.byte_offset()..]);
    for line in lines.into_iter::<Line<String, RecordEntry>>() {
        let Ok(Line { name, entry }) = line else { return Decoded::Damaged(record) };
        record.insert(name, entry);
    }
    if bytes.ends_with(b"\n") { Decoded::Whole(record) } else { Decoded::Damaged(record) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &[u8] = include_bytes!("../../tests/data/record-format-1.jsonl");

    #[test]
    fn format_1_opens_whole() {
        let Decoded::Whole(record) = decode(SAMPLE) else { panic!("{:?}", decode(SAMPLE)) };
        let command = |token, run_id| CommandId { token, run_id: Some(run_id) };
        let failed = RecordedRun {
            kind: ProcessType::Progressive,
            id: Some(i64::MAX),
            command: command(1, i64::MAX),
            attempt: 0,
            crashes: 0,
            stop: None,
            end: Some(RecordedEnd::Failed),
        };
        let deployed = RecordedRun {
            kind: ProcessType::Endless,
            id: Some(30),
            command: command(3, 30),
            attempt: 1,
            crashes: 1,
            stop: Some(RecordedStop::Shutdown),
            end: None,
        };
        let offer = RecordedOffer { command: command(5, 50), boot: Some("another".into()) };
        let expected = [
            ("job", Some(failed), None),
            ("loop \"é\"", Some(deployed), None),
            ("offered", None, Some(offer)),
        ];
        let expected = expected.map(|(name, run, offer)| {
            (name.into(), RecordEntry { run, offer, ..RecordEntry::default() })
        });
        assert_eq!(record, expected.into());
        assert_eq!(decode(&encode(&record)), Decoded::Whole(record));
    }

    #[test]
    fn a_record_cut_short_at_any_length_gives_its_whole_lines_and_nothing_else() {
        for length in 0..SAMPLE.len() {
            let cut = &SAMPLE[..length];
            let whole = SAMPLE[..=length].iter().rposition(|&byte| byte == b'\n');
            let before = match whole.map(|end| decode(&SAMPLE[..=end])) {
                Some(Decoded::Whole(record)) => record,
                _ => Record::new(),
            };
            let expected = if cut.ends_with(b"\n") { Decoded::Whole } else { Decoded::Damaged };
            assert_eq!(decode(cut), expected(before), "at {length}");
        }
    }

    #[test]
    fn a_newer_format_is_told_from_damage() {
        assert_eq!(decode(b"{\"format\": 2, \"more\": []}\n\xff"), Decoded::Newer(2));
        assert_eq!(decode(b"\0\0\0\0"), Decoded::Damaged(Record::new()));
    }
}
