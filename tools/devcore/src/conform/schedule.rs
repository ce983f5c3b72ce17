//! Runs the scenarios side by side, within a minute, and cleans up after them.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use super::checks::tour;
use super::client::{self, Client};
use super::report::{Finding, ProgressLine, Verdict};
use super::rig::{Outcome, Rig};
use super::rows::{Check, Row};
use super::scripted_core::ScriptedCore;
use super::sys;

const TIME_LIMIT: Duration = Duration::from_secs(57);
/// One client is launched at each tick, so that their launches and beats do not all fall together.
const TICK: Duration = Duration::from_millis(130);

/// Why there are no findings.
pub enum Abandoned {
    CannotRun(String),
    Interrupted,
}

impl From<io::Error> for Abandoned {
    fn from(error: io::Error) -> Self {
        Self::CannotRun(format!("cannot set up the test: {error}"))
    }
}

/// The rows of one scenario, before its client is launched.
struct Scenario<'a> {
    rows: Vec<&'a Row>,
    folder: PathBuf,
    core: ScriptedCore,
}

struct Played {
    findings: Vec<Finding>,
    /// How the client ended, if it did so before its first beat.
    early_ending: Option<String>,
}

/// Returns a finding for each row, in their order.
pub fn test(rows: &[Row], command: &[OsString]) -> Result<Vec<Finding>, Abandoned> {
    let is_interrupted = Arc::new(AtomicBool::new(false));
    for signal in sys::ENDING_SIGNALS {
        signal_hook::flag::register(*signal, Arc::clone(&is_interrupted))?;
    }
    let orphans = sys::Orphans::adopt();
    let folder = tempfile::Builder::new().prefix("synapsys-conform-").tempdir()?;
    let played = play_all(prepare(rows, folder.path())?, command, &is_interrupted);
    orphans.kill();
    if let Err(error) = folder.close() {
        let _ = writeln!(io::stderr(), "synapsys-devcore: a client's files are left: {error}");
    }
    let played = played?;
    if is_interrupted.load(Relaxed) {
        return Err(Abandoned::Interrupted);
    }
    if let Some(Played { early_ending: Some(ending), .. }) = played.first()
        && played.iter().all(|it| it.early_ending.is_some())
    {
        return Err(Abandoned::CannotRun(format!("before its first beat, {ending}")));
    }

    let mut findings: Vec<Finding> = played.into_iter().flat_map(|it| it.findings).collect();
    for row in rows {
        if let Check::Skip(reason) = row.check {
            findings.push(finding(row, Verdict::Skipped, Some(reason.into())));
        }
    }
    findings.sort_by_key(|finding| rows.iter().position(|row| row.id == finding.row));
    Ok(findings)
}

/// Every Core gets its port now, so that none takes over the port of one that has finished.
fn prepare<'a>(rows: &'a [Row], root: &Path) -> io::Result<Vec<Scenario<'a>>> {
    let on_tour = rows.iter().filter(|row| matches!(row.check, Check::OnTour(_))).collect();
    let alone = rows.iter().filter(|row| matches!(row.check, Check::Own(_))).map(|row| vec![row]);
    let mut scenarios = Vec::new();
    // The tour is the longest, so it goes first.
    for rows in [on_tour].into_iter().chain(alone) {
        let Some(first) = rows.first() else { continue };
        let folder = root.join(first.id);
        std::fs::create_dir(&folder)?;
        let core = ScriptedCore::start(client::events_file(&folder))?;
        scenarios.push(Scenario { rows, folder, core });
    }
    Ok(scenarios)
}

fn play_all(
    scenarios: Vec<Scenario>,
    command: &[OsString],
    is_interrupted: &AtomicBool,
) -> Result<Vec<Played>, Abandoned> {
    let (began_at, total) = (Instant::now(), scenarios.len());
    let must_end = &AtomicBool::new(false);
    let mut progress = ProgressLine::default();
    let mut waiting = scenarios.into_iter();
    thread::scope(|scope| {
        let mut threads: Vec<ScopedJoinHandle<Played>> = Vec::new();
        loop {
            if let Some(Scenario { rows, folder, core }) = waiting.next() {
                let client = Client::launch(command, &folder, &core.url()).map_err(|error| {
                    must_end.store(true, Relaxed);
                    Abandoned::CannotRun(format!("cannot run {:?}: {error}", command[0]))
                })?;
                let rig = Rig::new(core, client, must_end);
                threads.push(scope.spawn(move || play(&rows, rig)));
            }
            let done = threads.iter().filter(|thread| thread.is_finished()).count();
            if done == total || is_interrupted.load(Relaxed) || began_at.elapsed() > TIME_LIMIT {
                break;
            }
            progress.show(done, total, began_at.elapsed());
            thread::sleep(TICK);
        }
        must_end.store(true, Relaxed);
        Ok(threads.into_iter().map(|it| it.join().expect("no scenario panics")).collect())
    })
}

fn play(rows: &[&Row], mut rig: Rig) -> Played {
    let launch = rig.await_first_beat();
    let early_ending = if launch.is_err() { rig.client.ending() } else { None };
    let mut tour = None;
    let mut judge = |row: &Row| -> Outcome {
        launch.clone()?;
        match row.check {
            Check::Own(scenario) => scenario(&mut rig),
            Check::OnTour(check) => check(tour.get_or_insert_with(|| tour::take(&mut rig))),
            Check::Skip(_) => unreachable!("a row that is skipped has no scenario"),
        }
    };
    let findings = rows.iter().map(|row| match judge(row) {
        Ok(()) => finding(row, Verdict::Passed, None),
        Err(reason) => finding(row, Verdict::Failed, Some(reason)),
    });
    Played { findings: findings.collect(), early_ending }
}

fn finding(row: &Row, result: Verdict, reason: Option<String>) -> Finding {
    Finding { row: row.id, title: row.title, result, reason }
}
