//! What was found for each row, and how it is printed.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Verdict {
    #[serde(rename = "ok")]
    Passed,
    #[serde(rename = "FAIL")]
    Failed,
    #[serde(rename = "skip")]
    Skipped,
}

#[derive(Serialize)]
pub struct Finding {
    pub row: &'static str,
    pub title: &'static str,
    pub result: Verdict,
    /// Why the row failed or was skipped.
    pub reason: Option<String>,
}

impl Finding {
    pub fn is_failure(&self) -> bool {
        self.result == Verdict::Failed
    }
}

pub fn print(findings: &[Finding], as_json: bool) -> io::Result<()> {
    let mut stdout = io::stdout();
    if as_json {
        return writeln!(stdout, "{}", serde_json::to_string(findings)?);
    }
    for Finding { row, title, result, reason } in findings {
        let label = match result {
            Verdict::Passed => "ok",
            Verdict::Failed => "FAIL",
            Verdict::Skipped => "skip",
        };
        match reason {
            Some(reason) => writeln!(stdout, "{label:4}  {row}  {title}: {reason}")?,
            None => writeln!(stdout, "{label:4}  {row}  {title}")?,
        }
    }
    Ok(())
}

/// One line on stderr that is written over, and is wiped at the drop. Only a terminal gets it.
#[derive(Default)]
pub struct ProgressLine {
    shown: String,
}

impl ProgressLine {
    pub fn show(&mut self, done: usize, total: usize, elapsed: Duration) {
        let line = format!("{done} of {total} scenarios done, {} s", elapsed.as_secs());
        if line != self.shown && io::stderr().is_terminal() {
            let _ = write!(io::stderr(), "\r{line}");
            self.shown = line;
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        if !self.shown.is_empty() {
            // The terminal may have echoed `^C` after the line.
            let _ = write!(io::stderr(), "\r{:1$}\r", "", self.shown.len() + 2);
        }
    }
}
