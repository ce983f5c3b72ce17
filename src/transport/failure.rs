//! Why a request failed, in words that point at the fix.

use std::error::Error;
use std::io;
use std::time::Duration;

use hyper::StatusCode;
use rustls::{AlertDescription as Alert, CertificateError};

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
    pub(super) fn connecting(error: &(dyn Error + 'static)) -> Self {
        let root = root_cause(error);
        match root.downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(io::ErrorKind::ConnectionRefused) => {
                Self { cause: Cause::Refused, text: "connection refused".into() }
            }
            Some(io::ErrorKind::TimedOut) => Self::connect_timeout(),
            _ if root.is::<tokio::time::error::Elapsed>() => Self::connect_timeout(),
            _ => Self::unreachable(format!("cannot connect: {root}")),
        }
    }

    pub(super) fn connect_timeout() -> Self {
        Self { cause: Cause::ConnectTimeout, text: "connecting timed out (connect-timeout)".into() }
    }

    pub(super) fn unreachable(text: String) -> Self {
        Self { cause: Cause::Unreachable, text }
    }

    pub(super) fn handshake(error: &io::Error) -> Self {
        let root = root_cause(error);
        let why = root.downcast_ref().map(describe_tls).unwrap_or_else(|| {
            format!("the handshake broke off ({root}); if that port speaks plain HTTP, use http://")
        });
        Self { cause: Cause::Tls, text: format!("TLS failed: {why}") }
    }

    pub(super) fn exchange(error: &hyper::Error) -> Self {
        let root = root_cause(error);
        match root.downcast_ref().map(describe_tls) {
            Some(why) => Self { cause: Cause::Tls, text: format!("TLS failed: {why}") },
            None => Self { cause: Cause::Broken, text: format!("the connection broke: {root}") },
        }
    }

    pub(super) fn timeout(limit: Duration) -> Self {
        let limit = humantime::format_duration(limit);
        Self {
            cause: Cause::Timeout,
            text: format!("the request timed out after {limit} (request-timeout)"),
        }
    }

    pub(super) fn status(status: StatusCode, location: &str, words: &str) -> Self {
        let hint = match status.as_u16() {
            300..=399 => " (redirects are not followed; set core-url to the final address)",
            401 | 403 => " (check core-token)",
            404 => " (check core-url)",
            _ => "",
        };
        let to = if location.is_empty() { "" } else { " to " };
        let colon = if words.is_empty() { "" } else { ": " };
        Self {
            cause: Cause::Status(status.as_u16()),
            text: format!("HTTP {status}{to}{location}{colon}{words}{hint}"),
        }
    }

    pub fn unreadable(why: &str) -> Self {
        Self { cause: Cause::Unreadable, text: format!("the reply {why}") }
    }

    pub(super) fn reworded(self, reword: impl FnOnce(String) -> String) -> Self {
        Self { cause: self.cause, text: reword(self.text) }
    }
}

fn describe_tls(error: &rustls::Error) -> String {
    match error {
        rustls::Error::InvalidCertificate(why) => {
            format!("the server's certificate is not trusted: {}", describe_certificate(why))
        }
        rustls::Error::InvalidMessage(_) => {
            "the server does not speak TLS on that port; use http://, or its HTTPS port".into()
        }
        rustls::Error::AlertReceived(
            Alert::CertificateRequired
            | Alert::BadCertificate
            | Alert::CertificateExpired
            | Alert::CertificateUnknown
            | Alert::UnknownCA,
        ) => "the server wants a client certificate that it trusts (see client-cert-file)".into(),
        rustls::Error::AlertReceived(Alert::ProtocolVersion | Alert::HandshakeFailure)
        | rustls::Error::PeerIncompatible(_) => {
            "the server must offer TLS 1.2 or 1.3 with a modern cipher, or wants a client certificate".into()
        }
        _ => error.to_string(),
    }
}

fn describe_certificate(why: &CertificateError) -> String {
    let detail = match why {
        CertificateError::Other(other) => other.0.downcast_ref::<webpki::Error>(),
        _ => None,
    };
    match (why, detail) {
        (CertificateError::UnknownIssuer, _) => "unknown issuer (see ca-file)".into(),
        (CertificateError::BadSignature, _) => {
            "another authority of the same name signed it (see ca-file)".into()
        }
        (CertificateError::NotValidForNameContext { expected, presented }, _)
            if presented.is_empty() =>
        {
            let name = expected.to_str();
            format!("a common name is not enough; issue it again with {name} as a subjectAltName")
        }
        (_, Some(webpki::Error::UnsupportedCertVersion)) => {
            "it is X.509 version 1; issue it again as version 3, with a subjectAltName".into()
        }
        (_, Some(webpki::Error::CaUsedAsEndEntity)) => {
            "it is marked as a CA; issue it again with basicConstraints=CA:FALSE".into()
        }
        (_, Some(detail)) => format!("it breaks a rule of X.509 ({detail}); issue it again"),
        (_, None) => why.to_string(),
    }
}

/// The outer errors only say that a request failed.
fn root_cause<'a>(mut error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    loop {
        // `io::Error::source` skips the error that it wraps.
        let wrapped = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
        match wrapped.map(|inner| inner as &dyn Error).or_else(|| error.source()) {
            Some(inner) => error = inner,
            None => return error,
        }
    }
}
