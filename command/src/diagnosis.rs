//! Has the library test the way to Core, for `synapsys check` and for `fail-fast`.

use synapsys::{Step, Worker};

use crate::failure::{Failure, FailureKind, Result};
use crate::file::config_file::ConfigFile;
use crate::file::settings;

/// The subject of a finding that is neither a pass nor a failure.
pub const WARNING: &str = "warning";

pub struct Finding {
    /// What was tested, such as `name lookup`.
    pub subject: &'static str,
    /// What was found, in words, or why the test failed.
    pub result: Result<String>,
}

/// Tests the settings, and then each step of the way to Core, up to the first that fails.
pub fn diagnose(file: &ConfigFile, worker: &Worker) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (step, result) in worker.diagnose() {
        let subject = match step {
            Step::Settings => "settings",
            Step::Lookup => "name lookup",
            Step::Connection => "connection",
            Step::Tls => "TLS",
            Step::Core => "Core",
            Step::Token => "token",
            _ => WARNING,
        };
        let result = result.map_err(|error| match step {
            Step::Token => Failure::new(FailureKind::TokenRefused, error),
            _ => settings::add_location(file, error),
        });
        findings.push(Finding { subject, result });
    }
    findings
}
