//! `synapsys-devcore conform`: tests any client against the checklist in `docs/protocol.md`.
//!
//! A *row* is one line of the checklist. A *scenario* launches the client afresh against a Core of
//! its own, and judges one row, or several. `rows.rs` lists them all, and `checks/` has the scenarios.

mod checks;
mod client;
mod observed;
mod report;
mod rig;
mod rows;
mod schedule;
mod scripted_core;
mod sys;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::Args;

use self::schedule::Abandoned;

const A_ROW_FAILED: u8 = 1;
const CANNOT_RUN: u8 = 2;
/// This is what a shell reports after Ctrl-C.
const INTERRUPTED: u8 = 130;

#[derive(Args)]
pub struct Options {
    /// Test only these rows, such as C1,C4
    #[arg(long, value_name = "ROWS", value_delimiter = ',')]
    only: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The probe: a worker with the processes loop, slow, job, long and crash
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(options: &Options) -> ExitCode {
    let result = rows::select(&options.only)
        .map_err(Abandoned::CannotRun)
        .and_then(|rows| schedule::test(&rows, &options.command));
    match result {
        Ok(findings) => {
            // The exit status still tells the result if nobody reads the report.
            let _ = report::print(&findings, options.json);
            let has_failed = findings.iter().any(report::Finding::is_failure);
            if has_failed { A_ROW_FAILED.into() } else { ExitCode::SUCCESS }
        }
        Err(Abandoned::CannotRun(why)) => {
            let _ = writeln!(io::stderr(), "synapsys-devcore: {why}");
            CANNOT_RUN.into()
        }
        Err(Abandoned::Interrupted) => INTERRUPTED.into(),
    }
}
