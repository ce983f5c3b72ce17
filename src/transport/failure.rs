//! Why a request failed, in words that point at the fix.

use std::error::Error;
use std::time::Duration;
use std::{fmt, io};

use rustls::{AlertDescription as Alert, CertificateError};

use super::proxy::Proxy;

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
    /// How long a gateway has asked us to wait.
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub(super) fn new(cause: Cause, text: impl Into<String>) -> Self {
        Self { cause, text: text.into(), retry_after: None }
    }

    /// Whether a connection was made, so that something is there.
    pub fn has_reached_core(&self) -> bool {
        matches!(self.cause, Cause::Timeout | Cause::Broken | Cause::Status(_) | Cause::Unreadable)
    }

    /// For a 2xx reply that is not Core's. `problem` finishes a sentence that begins "the reply".
    pub fn unreadable(problem: &str) -> Self {
        Self::new(Cause::Unreadable, format!("the reply {problem} (check core-url)"))
    }

    /// For an error of reqwest's connector, which is a bare `io::Error` only in the TLS handshake.
    pub(super) fn from_connect(error: &(dyn Error + 'static)) -> Self {
        let root = root_cause(error);
        if let Some(tls) = root.downcast_ref() {
            return Self::tls(&describe_tls(tls));
        } else if error.is::<io::Error>() {
            let hint = "if that port speaks plain HTTP, use http://";
            return Self::tls(&format!("the handshake broke off ({root}); {hint}"));
        }
        match root.downcast_ref().map(io::Error::kind) {
            Some(io::ErrorKind::ConnectionRefused) => {
                Self::new(Cause::Refused, "connection refused")
            }
            Some(io::ErrorKind::TimedOut) => Self::connect_timeout(),
            _ if root.is::<tokio::time::error::Elapsed>() => Self::connect_timeout(),
            _ => Self::new(Cause::Unreachable, format!("cannot connect: {root}")),
        }
    }

    pub(super) fn request_timeout(limit: Duration) -> Self {
        let limit = humantime::format_duration(limit);
        Self::new(Cause::Timeout, format!("the request timed out after {limit} (request-timeout)"))
    }

    fn connect_timeout() -> Self {
        Self::new(Cause::ConnectTimeout, "connecting timed out (connect-timeout)")
    }

    fn tls(why: &str) -> Self {
        Self::new(Cause::Tls, format!("TLS failed: {why}"))
    }

    /// Names the proxy, since even a failure that seems to be Core's may be its own.
    pub(super) fn naming(self, proxy: Option<&Proxy>) -> Self {
        let Some(proxy) = proxy else { return self };
        let text = match self.cause {
            Cause::Dns | Cause::Refused => format!("cannot reach {proxy}: {self}"),
            _ => format!("{self}; through {proxy}"),
        };
        Self { text, ..self }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let root = root_cause(&error);
        if let Some(failure) = root.downcast_ref::<Self>() {
            failure.clone()
        } else if let Some(tls) = root.downcast_ref() {
            Self::tls(&describe_tls(tls))
        } else if error.is_connect() && error.is_timeout() {
            Self::connect_timeout()
        } else {
            Self::new(Cause::Broken, format!("the connection broke: {root}"))
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Error for Failure {}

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

/// Returns the innermost error, since the outer ones only say that a request failed.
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
