//! Why a request failed, in words that point at the fix.

use std::error::Error;
use std::io;
use std::time::Duration;

use reqwest::StatusCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Dns,
    Refused,
    ConnectTimeout,
    /// Any other failure to connect.
    Unreachable,
    Tls,
    Timeout,
    /// The connection ended before the reply did.
    Broken,
    Status(u16),
    Unreadable,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub cause: Cause,
    pub text: String,
}

impl Failure {
    pub(super) fn of(error: &reqwest::Error) -> Self {
        let root = root_cause(error);
        let io_kind = root.downcast_ref::<io::Error>().map(io::Error::kind);
        let (cause, text) = if let Some(tls) = root.downcast_ref::<rustls::Error>() {
            (Cause::Tls, describe_tls(tls))
        } else if !error.is_connect() {
            (Cause::Broken, format!("the connection broke: {root}"))
        } else if io_kind == Some(io::ErrorKind::ConnectionRefused) {
            (Cause::Refused, "connection refused".into())
        } else if error.is_timeout() {
            (Cause::ConnectTimeout, "connecting timed out (connect-timeout)".into())
        } else {
            (Cause::Unreachable, format!("cannot connect: {root}"))
        };
        Self { cause, text }
    }

    pub(super) fn timeout(limit: Duration) -> Self {
        let limit = humantime::format_duration(limit);
        Self {
            cause: Cause::Timeout,
            text: format!("the request timed out after {limit} (request-timeout)"),
        }
    }

    pub(super) fn status(status: StatusCode, words: &str) -> Self {
        let hint = match status.as_u16() {
            300..=399 => " (redirects are not followed; set core-url to the final address)",
            401 | 403 => " (check core-token)",
            404 => " (check core-url)",
            _ => "",
        };
        let colon = if words.is_empty() { "" } else { ": " };
        Self {
            cause: Cause::Status(status.as_u16()),
            text: format!("HTTP {status}{colon}{words}{hint}"),
        }
    }

    pub fn unreadable(why: &str) -> Self {
        Self { cause: Cause::Unreadable, text: format!("the reply {why}") }
    }
}

fn describe_tls(error: &rustls::Error) -> String {
    match error {
        rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer) => {
            "TLS failed: the server's certificate is not trusted: unknown issuer (see ca-file)"
                .into()
        }
        rustls::Error::InvalidCertificate(why) => {
            format!("TLS failed: the server's certificate is not trusted: {why}")
        }
        _ => format!("TLS failed: {error}"),
    }
}

/// The outer errors only say that a request failed, and may quote a proxy's URL.
pub(super) fn root_cause<'a>(mut error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    loop {
        // `io::Error::source` skips the error that it wraps.
        let wrapped = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
        match wrapped.map(|inner| inner as &dyn Error).or_else(|| error.source()) {
            Some(inner) => error = inner,
            None => return error,
        }
    }
}
