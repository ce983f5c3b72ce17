//! The record's format. `docs/restarts.md` describes it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::process::past::{Mark, Recorded};

pub const FORMAT: u64 = 1;

pub type Entries = BTreeMap<String, Entry>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Entry {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Recorded>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offer: Option<Offer>,
}

/// Offers are synced together, ahead of their runs, so that each run's beginning need only be
/// written. That survives a crash. After a reboot, an offer alone may stand for a run.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Offer {
    pub mark: Mark,
    /// `None` where the system does not say, which counts as another boot.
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
    Whole(Entries),
    /// What came before the damage.
    Damaged(Entries),
    Newer(u64),
}

pub fn encode(entries: &Entries) -> Vec<u8> {
    let mut bytes = format!("{{\"format\":{FORMAT}}}\n").into_bytes();
    entries.iter().for_each(|(name, entry)| append(&mut bytes, name, entry));
    bytes
}

pub fn append(bytes: &mut Vec<u8>, name: &str, entry: &Entry) {
    serde_json::to_writer(&mut *bytes, &Line { name, entry })
        .expect("strings and integers always encode into memory");
    bytes.push(b'\n');
}

pub fn decode(bytes: &[u8]) -> Decoded {
    let mut entries = Entries::new();
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<Header>();
    match values.next() {
        Some(Ok(Header { format: FORMAT })) => {}
        Some(Ok(Header { format })) if format > FORMAT => return Decoded::Newer(format),
        _ => return Decoded::Damaged(entries),
    }
    let lines = serde_json::Deserializer::from_slice(&bytes[values.byte_offset()..]);
    for line in lines.into_iter::<Line<String, Entry>>() {
        let Ok(Line { name, entry }) = line else { return Decoded::Damaged(entries) };
        entries.insert(name, entry);
    }
    if bytes.ends_with(b"\n") { Decoded::Whole(entries) } else { Decoded::Damaged(entries) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::ProcessType;
    use crate::process::past::{End, Stop};

    const SAMPLE: &[u8] = include_bytes!("../../tests/data/record-format-1.jsonl");

    #[test]
    fn format_1_opens_whole() {
        let Decoded::Whole(entries) = decode(SAMPLE) else { panic!("{:?}", decode(SAMPLE)) };
        let mark = |token, run_id| Mark { token, run_id: Some(run_id) };
        let ended = Recorded::begun(ProcessType::Progressive, mark(1, i64::MAX));
        let deployed = Recorded::begun(ProcessType::Endless, mark(3, 30)).resumed();
        let offer = Offer { mark: mark(5, 50), boot: Some("another".into()) };
        let expected = [
            ("job", Some(Recorded { end: Some(End::Failed), ..ended }), None),
            ("loop \"é\"", Some(Recorded { stop: Some(Stop::Shutdown), ..deployed }), None),
            ("offered", None, Some(offer)),
        ];
        assert_eq!(
            entries,
            expected.map(|(name, run, offer)| (name.into(), Entry { run, offer })).into()
        );
        assert_eq!(decode(&encode(&entries)), Decoded::Whole(entries));
    }

    #[test]
    fn a_record_cut_short_at_any_length_gives_its_whole_lines_and_nothing_else() {
        for length in 0..SAMPLE.len() {
            let cut = &SAMPLE[..length];
            let whole = SAMPLE[..=length].iter().rposition(|&byte| byte == b'\n');
            let before = match whole.map(|end| decode(&SAMPLE[..=end])) {
                Some(Decoded::Whole(entries)) => entries,
                _ => Entries::new(),
            };
            let expected = if cut.ends_with(b"\n") { Decoded::Whole } else { Decoded::Damaged };
            assert_eq!(decode(cut), expected(before), "at {length}");
        }
    }

    #[test]
    fn a_newer_format_is_told_from_damage() {
        assert_eq!(decode(b"{\"format\": 2, \"more\": []}\n\xff"), Decoded::Newer(2));
        assert_eq!(decode(b"\0\0\0\0"), Decoded::Damaged(Entries::new()));
    }
}
