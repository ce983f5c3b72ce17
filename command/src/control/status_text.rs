//! The status as people read it.

use serde::Deserialize;
use unicode_width::UnicodeWidthStr;

use crate::terminal_text::escape;

const HEADINGS: [&str; 6] = ["JOB", "STATE", "PID", "FOR", "LAUNCHES", "LAST OUTCOME"];

/// The parts of the status's JSON that are shown.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub healthy: bool,
    pub ready: bool,
    pub processes: Vec<Process>,
    pid: u32,
    phase: String,
    connected: bool,
    last_error: Option<String>,
    last_beat_age_ms: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Process {
    pub name: String,
    current_state: String,
    pid: Option<u32>,
    running_for_ms: Option<u64>,
    launches: u64,
    last_outcome: Option<Outcome>,
    relaunch: Option<Relaunch>,
    #[serde(default)]
    resume_due: bool,
    #[serde(default)]
    removed: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Relaunch {
    reason: String,
    due_in_ms: u64,
}

#[derive(Deserialize)]
struct Outcome {
    result: String,
    reason: Option<String>,
}

impl Report {
    pub fn to_text(&self) -> String {
        let phase = match &*self.phase {
            _ if !self.healthy => "stuck",
            "started" => "running",
            "standby" => "a standby",
            other => other,
        };
        let mut rows = vec![HEADINGS.map(String::from)];
        rows.extend(self.processes.iter().map(Process::cells));
        let (pid, core) = (self.pid, self.core_in_words());
        format!("The command (pid {pid}) is {}.\nCore {core}.\n\n{}", escape(phase), align(&rows))
    }

    /// Returns the rest of a sentence that begins with "Core".
    pub fn core_in_words(&self) -> String {
        let last_answer = match self.last_beat_age_ms {
            Some(age) => format!("its last answer was {} ago", duration_in_words(age)),
            None => "it has never answered".into(),
        };
        match &self.last_error {
            _ if self.phase == "standby" => "gets no beats from a standby".into(),
            _ if self.connected => format!("answers; {last_answer}"),
            _ if self.ready => "gets no beats, since enabled is false".into(),
            Some(error) => format!("does not answer: {}; {last_answer}", escape(error)),
            None => "has not answered yet".into(),
        }
    }
}

impl Process {
    fn state_in_words(&self) -> String {
        let state = if self.relaunch.is_some() {
            "waiting to relaunch"
        } else if self.resume_due {
            "waiting to resume"
        } else {
            &self.current_state
        };
        if self.removed { format!("{state} (removed)") } else { state.into() }
    }

    fn outcome_in_words(&self) -> Option<String> {
        if let Some(Relaunch { reason, due_in_ms }) = &self.relaunch {
            return Some(format!("{reason}; next launch in {}", duration_in_words(*due_in_ms)));
        }
        self.last_outcome.as_ref().map(|outcome| match &outcome.reason {
            Some(reason) => format!("{}: {reason}", outcome.result),
            None => outcome.result.clone(),
        })
    }

    fn cells(&self) -> [String; 6] {
        [
            Some(self.name.clone()),
            Some(self.state_in_words()),
            self.pid.map(|pid| pid.to_string()),
            self.running_for_ms.map(duration_in_words),
            self.running_for_ms.map(|_| self.launches.to_string()),
            self.outcome_in_words(),
        ]
        .map(|cell| cell.map_or("-".into(), |text| escape(&text).to_string()))
    }
}

fn align(rows: &[[String; 6]]) -> String {
    let widths: [usize; 6] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let line_of = |row: &[String; 6]| {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            line += cell;
            line += &" ".repeat(width - cell.width() + 2);
        }
        line.trim_end().to_owned()
    };
    rows.iter().map(line_of).collect::<Vec<_>>().join("\n")
}

/// Gives the largest unit that fits, and the one below it.
fn duration_in_words(milliseconds: u64) -> String {
    let seconds = milliseconds / 1000;
    let amounts = [
        (seconds / 86_400, "day"),
        (seconds / 3600 % 24, "hour"),
        (seconds / 60 % 60, "minute"),
        (seconds % 60, "second"),
    ];
    let shown = amounts.into_iter().skip_while(|&(count, _)| count == 0).take(2);
    let words: Vec<String> = shown
        .filter(|&(count, _)| count > 0)
        .map(|(count, unit)| format!("{count} {unit}{}", if count == 1 { "" } else { "s" }))
        .collect();
    if words.is_empty() { "under a second".into() } else { words.join(" ") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn durations() {
        for (seconds, words) in [
            (0, "under a second"),
            (1, "1 second"),
            (61, "1 minute 1 second"),
            (7205, "2 hours"),
            (3 * 86_400 + 7300, "3 days 2 hours"),
        ] {
            assert_eq!(duration_in_words(seconds * 1000 + 999), words);
        }
    }

    #[test]
    fn columns_are_aligned_by_their_width_on_a_terminal() {
        let status = json!({
            "healthy": true, "ready": false, "pid": 7, "phase": "started", "connected": false,
            "lastError": "refused", "lastBeatAgeMs": 120_000,
            "processes": [
                {"name": "備份", "currentState": "running", "pid": 81, "runningForMs": 5000, "launches": 2},
                {"name": "sync", "currentState": "failed", "launches": 0,
                 "lastOutcome": {"result": "failed", "reason": "exit status 7"}},
            ],
        });
        let text = Report::deserialize(status).unwrap().to_text();
        let expected = [
            "The command (pid 7) is running.",
            "Core does not answer: refused; its last answer was 2 minutes ago.",
            "",
            "JOB   STATE    PID  FOR        LAUNCHES  LAST OUTCOME",
            "備份  running  81   5 seconds  2         -",
            "sync  failed   -    -          -         failed: exit status 7",
        ];
        assert_eq!(text.lines().collect::<Vec<_>>(), expected);
    }
}
