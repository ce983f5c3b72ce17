//! A response, read with a limit on memory.

use std::time::{Duration, Instant, SystemTime};

use reqwest::StatusCode;
use reqwest::header::{CONTENT_ENCODING, HeaderName, LOCATION, RETRY_AFTER};

use super::failure::{Cause, Failure};
use crate::log::Log;
use crate::wire::reply::MAX_BYTES;
use crate::wire::reply_body::ReplyBody;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const REFUSAL_BYTES: usize = 32 * 1024;
const REFUSAL_TIMEOUT: Duration = Duration::from_millis(250);

pub struct Response {
    pub status: StatusCode,
    /// The whole body after a success, and otherwise its beginning.
    pub body: ReplyBody,
    is_whole: bool,
    pub took: Duration,
    location: String,
    retry_after: String,
}

impl Response {
    pub async fn read(
        mut response: reqwest::Response,
        mut body: ReplyBody,
        sent_at: Instant,
    ) -> Result<Self, Failure> {
        let (status, mut is_whole) = (response.status(), true);
        body.restart();
        if status.is_success() {
            if response.content_length().is_some_and(|length| length > MAX_BYTES as u64) {
                return Err(too_large());
            }
            read_body(&mut response, &mut body, MAX_BYTES).await?;
        } else {
            // The status is the news. The body only explains it, so whatever has come will do.
            let read = read_body(&mut response, &mut body, REFUSAL_BYTES);
            is_whole = matches!(tokio::time::timeout(REFUSAL_TIMEOUT, read).await, Ok(Ok(())));
        }
        let (location, retry_after) = (header(&response, LOCATION), header(&response, RETRY_AFTER));
        Ok(Self { status, body, is_whole, took: sent_at.elapsed(), location, retry_after })
    }

    pub fn is_web_page(&self) -> bool {
        let text = self.body.as_bytes();
        text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text).trim_ascii_start().starts_with(b"<")
    }

    /// Describes a status that is not a success, with the server's own words.
    pub fn to_failure(&self, log: &Log, may_be_proxys: bool) -> Failure {
        let mut text = format!("HTTP {}", self.status);
        let (body, tokens) = (String::from_utf8_lossy(self.body.as_bytes()), log.hidden_tokens());
        let words = if self.is_whole { body } else { tokens.redact_cut(&body).into() };
        for (separator, part) in [(" to ", self.location.trim()), (": ", words.trim())] {
            if !part.is_empty() {
                text = text + separator + &log.quote(part, 200);
            }
        }
        text += match self.status.as_u16() {
            300..=399 => " (redirects are not followed; set core-url to the final address)",
            403 if may_be_proxys => " (the proxy may forbid this address; see NO_PROXY)",
            401 | 403 => " (check core-token)",
            404 => " (check core-url)",
            _ => "",
        };
        let retry_after = self.retry_after();
        Failure { retry_after, ..Failure::new(Cause::Status(self.status.as_u16()), text) }
    }

    /// The header is a number of seconds, or a date.
    fn retry_after(&self) -> Option<Duration> {
        let until =
            |date| httpdate::parse_http_date(date).ok()?.duration_since(SystemTime::now()).ok();
        self.retry_after.parse().ok().map(Duration::from_secs).or_else(|| until(&self.retry_after))
    }
}

async fn read_body(
    response: &mut reqwest::Response,
    body: &mut ReplyBody,
    max_bytes: usize,
) -> Result<(), Failure> {
    let encoding = header(response, CONTENT_ENCODING).to_ascii_lowercase();
    if ["gzip", "deflate", "br", "zstd", "compress"].iter().any(|name| encoding.contains(name)) {
        let text = "the reply is compressed, though the request asked for identity";
        return Err(Failure::new(Cause::Unreadable, text));
    }
    while let Some(chunk) = response.chunk().await? {
        let room = max_bytes - body.as_bytes().len();
        body.append(&chunk[..chunk.len().min(room)]);
        if chunk.len() > room {
            return Err(too_large());
        }
    }
    Ok(())
}

fn too_large() -> Failure {
    Failure::new(Cause::Unreadable, "the reply is larger than 16 MiB")
}

fn header(response: &reqwest::Response, name: HeaderName) -> String {
    let value = response.headers().get(name).map(|value| value.as_bytes());
    String::from_utf8_lossy(value.unwrap_or_default()).into_owned()
}
