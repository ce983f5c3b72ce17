//! Typed settings and jobs, in one expression.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::handle::Worker;
use super::job::Job;
use super::request::ShutdownHandle;
use crate::config::{Level, LogTarget, complaint};
use crate::error::Result;
use crate::process::ProcessType;
use crate::run::Run;

/// Makes a [`Worker`]. The environment gives whatever the builder does not, and the first mistake
/// comes back from [`start`](Self::start) or [`build`](Self::build).
///
/// ```
/// use std::time::Duration;
/// use synapsys::{ErrorKind, Worker};
///
/// let error = Worker::builder().heartbeat_interval(Duration::from_millis(1500)).build().unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Config);
/// assert!(error.to_string().contains("whole seconds"));
/// ```
#[derive(Debug)]
#[must_use]
pub struct Builder {
    worker: Worker,
    /// The first mistake, after which every step is skipped.
    outcome: Result,
}

impl Worker {
    /// The usual way to make one.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Default for Builder {
    fn default() -> Self {
        let builder = Self { worker: Worker::new("rust"), outcome: Ok(()) };
        if cfg!(any(feature = "log", feature = "tracing")) {
            builder.logger(forward)
        } else {
            builder
        }
    }
}

macro_rules! setters {
    ($convert:ident: $type:ty { $($(#[$doc:meta])* $name:ident,)* }) => {$(
        $(#[$doc])*
        pub fn $name(self, value: $type) -> Self {
            self.$convert(&stringify!($name).replace('_', "-"), value)
        }
    )*};
}

impl Builder {
    setters!(set: impl AsRef<str> {
        /// `http://` or `https://`, with any path prefix. Required.
        core_url,
        /// The worker's identity across restarts. Required, and each replica needs its own.
        worker_name,
        /// The bearer token, without the word `Bearer`.
        core_token,
        /// The host that Core shows. The default is the machine's name.
        host,
        /// The runtime that Core is told of. The default is `rust`.
        framework,
    });
    setters!(set_path: impl AsRef<Path> {
        /// A file that holds the token. It is read again whenever Core refuses it.
        core_token_file,
        /// PEM certificates to trust, besides the system's.
        ca_file,
        /// A PEM certificate chain, for mutual TLS.
        client_cert_file,
        /// The unencrypted PEM key of that certificate.
        client_key_file,
        /// A folder on a local disk, for one owner among siblings and a record across restarts.
        /// The default is a folder of the user's, and `off` keeps no record.
        state_dir,
    });
    setters!(set_duration: Duration {
        /// Whole seconds; 5 by default. A command waits up to this long.
        heartbeat_interval,
        /// For the name lookup, the connection and the TLS handshake; 2 s by default.
        connect_timeout,
        /// For a whole beat; 5 s by default.
        request_timeout,
        /// The default budget of a shutdown; 10 s by default.
        shutdown_timeout,
    });
    setters!(set_word: bool {
        /// With false, nothing is required and Core is never contacted.
        enabled,
        /// Makes the start fail unless Core passes its health check.
        fail_fast,
        /// With false, no output goes to Core.
        capture_console,
        /// Sends an extra beat when something changes.
        prompt_reports,
        /// Follows Core's tokens down after its database was reset. It is on by default.
        resync_tokens,
        /// Endless processes carry on after a restart, by way of the record. It is on by default.
        resume,
    });
    setters!(set_word: u8 {
        /// The most that output may add to beats, in percent of each interval; 20 by default.
        output_share,
    });
    setters!(set_word: Level {
        /// The least serious of the library's messages that is delivered.
        log_level,
    });

    /// Where messages go, in place of any logger.
    pub fn log_target(self, target: LogTarget) -> Self {
        self.then(Worker::remove_logger).set_word("log-target", target)
    }

    /// As [`Worker::set_logger`].
    pub fn logger(self, logger: impl Fn(Level, &str) + Send + Sync + 'static) -> Self {
        self.then(|worker| worker.set_logger(logger))
    }

    /// Any setting, by its key.
    pub fn set(self, key: &str, value: impl AsRef<str>) -> Self {
        self.then(|worker| worker.set(key, value.as_ref()))
    }

    /// Adds a process that runs until it is told to stop, on a thread.
    pub fn endless<F>(self, name: impl Into<String>, body: F) -> Self
    where
        F: FnMut(&Run) -> std::result::Result<(), Box<dyn Error>> + Send + 'static,
    {
        self.job(Job::new(name, ProcessType::Endless, body))
    }

    /// Adds a process that finishes by itself, on a thread.
    pub fn progressive<F>(self, name: impl Into<String>, body: F) -> Self
    where
        F: FnMut(&Run) -> std::result::Result<(), Box<dyn Error>> + Send + 'static,
    {
        self.job(Job::new(name, ProcessType::Progressive, body))
    }

    /// Adds a process that runs until it is told to stop, as a [task](Job::task).
    pub fn endless_async<F, T>(self, name: impl Into<String>, body: F) -> Self
    where
        F: FnMut(Arc<Run>) -> T + Send + 'static,
        T: Future<Output = std::result::Result<(), Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        self.job(Job::task(name, ProcessType::Endless, body))
    }

    /// Adds a process that finishes by itself, as a [task](Job::task).
    pub fn progressive_async<F, T>(self, name: impl Into<String>, body: F) -> Self
    where
        F: FnMut(Arc<Run>) -> T + Send + 'static,
        T: Future<Output = std::result::Result<(), Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        self.job(Job::task(name, ProcessType::Progressive, body))
    }

    /// Adds any process.
    pub fn job(self, job: Job) -> Self {
        self.then(|worker| worker.register(job))
    }

    /// The handle of the worker to come, for jobs to capture.
    pub fn shutdown_handle(&self) -> ShutdownHandle {
        self.worker.shutdown_handle()
    }

    /// The worker, not yet started.
    pub fn build(self) -> Result<Worker> {
        self.outcome.map(|()| self.worker)
    }

    /// The worker, [started](Worker::start).
    pub fn start(self) -> Result<Worker> {
        self.then(Worker::start).build()
    }

    fn then(self, step: impl FnOnce(&Worker) -> Result) -> Self {
        Self { outcome: self.outcome.and_then(|()| step(&self.worker)), worker: self.worker }
    }

    fn set_word(self, key: &str, value: impl std::fmt::Debug) -> Self {
        self.set(key, format!("{value:?}"))
    }

    fn set_duration(self, key: &str, value: Duration) -> Self {
        self.set(key, humantime::format_duration(value).to_string())
    }

    fn set_path(self, key: &str, path: impl AsRef<Path>) -> Self {
        let text = path.as_ref().to_str().ok_or_else(|| complaint(key, "is not valid UTF-8"));
        self.then(|worker| worker.set(key, text?))
    }
}

/// Passes a message on. It goes to `tracing` if both features are on, since it can pass records on to `log` itself.
fn forward(level: Level, message: &str) {
    #[cfg(all(feature = "log", not(feature = "tracing")))]
    use ::log::{debug, error, info, warn};
    #[cfg(feature = "tracing")]
    use tracing::{debug, error, info, warn};

    let _message = (level, message.trim_start_matches(crate::log::PREFIX));
    #[cfg(any(feature = "log", feature = "tracing"))]
    match _message {
        (Level::Debug, message) => debug!(target: "synapsys", "{message}"),
        (Level::Info, message) => info!(target: "synapsys", "{message}"),
        (Level::Warning, message) => warn!(target: "synapsys", "{message}"),
        (Level::Error | Level::Silent, message) => error!(target: "synapsys", "{message}"),
    }
}
