//! Tries the way to Core step by step, and changes nothing there.

use std::sync::{Arc, mpsc};

use super::handle::Worker;
use crate::config::{Config, CoreUrl, Level};
use crate::error::{Error, Kind, Result};
use crate::log::{Log, PREFIX};
use crate::sys;
use crate::transport::{Cause, Failure, TransportBuilder};

/// One line of [`Worker::diagnose`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Step {
    /// The settings, and the token and certificate files.
    Settings,
    /// Something that is allowed, but probably not meant. It is never an error.
    Warning,
    /// The lookup of Core's name, or its proxy's.
    Lookup,
    /// The connection, through any proxy.
    Connection,
    /// The TLS handshake.
    Tls,
    /// That the server is Core.
    Core,
    /// That Core takes the token.
    Token,
}

impl Worker {
    /// Checks the settings, and then each step of the way to Core, up to the first that fails. It
    /// waits for Core, registers nothing there, and leaves `state-dir` alone.
    pub fn diagnose(&self) -> Vec<(Step, Result<String>)> {
        let diagnosed = self.check_settings().and_then(|()| self.config()).and_then(|config| {
            let Some(core) = config.core_url.clone().filter(|_| config.enabled) else {
                return Ok(vec![(Step::Settings, Ok("the worker is off (enabled=false)".into()))]);
            };
            diagnose(&config, &core)
        });
        diagnosed.unwrap_or_else(|error| vec![(Step::Settings, Err(error))])
    }
}

fn diagnose(config: &Config, core: &CoreUrl) -> Result<Vec<(Step, Result<String>)>> {
    let (sender, messages) = mpsc::channel();
    let log = Arc::new(Log::new(Level::Warning, move |_, message| drop(sender.send(message))));
    for warning in &config.warnings {
        log.warn(warning);
    }
    let mut transport = TransportBuilder::new(config, core, log).build()?;
    let way = transport.first_hop();
    let probe = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(runtime.block_on(async {
            transport.check_health().await.map_err(|failure| (step_of(&failure), failure))?;
            transport.check_token().await.map_err(|failure| match failure.cause {
                Cause::Status(401 | 403) => (Step::Token, failure),
                _ => (step_of(&failure), failure),
            })
        }))
    };
    // It gets a thread of its own, which may block and takes no SIGPIPE.
    let probed = sys::thread::spawn("synapsys-check", probe)
        .and_then(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
    let failure = probed.map_err(|error| Error::system("run the check", error))?.err();

    let name = config.worker_name.as_deref().unwrap_or_default();
    let mut lines = vec![(Step::Settings, Ok(format!("worker \"{name}\" reports to {core}")))];
    for warning in messages.try_iter() {
        lines.push((Step::Warning, Ok(warning[PREFIX.len()..].into())));
    }
    let passes = [
        (Step::Lookup, format!("{way} has an address")),
        (Step::Connection, format!("{way} accepts it")),
        (Step::Tls, if core.is_https() { "the certificate is trusted" } else { "not used" }.into()),
        (Step::Core, "the server answers as Core does".into()),
        (Step::Token, "Core accepts it".into()),
    ];
    for (step, text) in passes {
        if failure.as_ref().is_none_or(|(failed, _)| step < *failed) {
            lines.push((step, Ok(text)));
        }
    }
    if let Some((step, failure)) = failure {
        lines.push((step, Err(Kind::Unreachable.because(format!("{core}: {}", failure.text)))));
    }
    Ok(lines)
}

fn step_of(failure: &Failure) -> Step {
    match failure.cause {
        Cause::Dns => Step::Lookup,
        Cause::Refused | Cause::ConnectTimeout | Cause::Unreachable => Step::Connection,
        Cause::Tls => Step::Tls,
        Cause::Timeout | Cause::Broken | Cause::Status(_) | Cause::Unreadable => Step::Core,
    }
}
