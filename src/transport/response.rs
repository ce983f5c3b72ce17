//! Reads a response's body, bounded in memory.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderName, LOCATION};

use super::failure::Failure;
use crate::log::Log;
use crate::wire::reply::MAX_BYTES;

pub type Response = hyper::Response<Incoming>;

/// Makes `reply` the body, and returns whether it was that already. It compares as it reads, so
/// the usual reply, a repeat of the last, is never copied.
pub async fn read_into(reply: &mut Bytes, mut response: Response) -> Result<bool, Failure> {
    let too_large = || Failure::unreadable("is larger than 16 MiB");
    if response.body().size_hint().lower() > MAX_BYTES as u64 {
        return Err(too_large());
    } else if is_compressed(&response) {
        return Err(Failure::unreadable("is compressed, though the request asked for identity"));
    }
    let (mut length, mut changed) = (0, None::<Vec<u8>>);
    while let Some(chunk) = next_chunk(&mut response).await? {
        if length + chunk.len() > MAX_BYTES {
            return Err(too_large());
        } else if changed.is_none() && !reply[length..].starts_with(&chunk) {
            let room = Vec::with_capacity(reply.len() + reply.len() / 8);
            changed.insert(room).extend_from_slice(&reply[..length]);
        }
        changed.iter_mut().for_each(|body| body.extend_from_slice(&chunk));
        length += chunk.len();
    }
    let is_repeat = changed.is_none() && length == reply.len();
    *reply = changed.map_or_else(|| reply.slice(..length), Bytes::from);
    Ok(is_repeat)
}

/// A response whose body is only worth a glance.
pub struct Summary {
    pub status: hyper::StatusCode,
    pub is_html: bool,
    location: String,
    words: String,
}

impl Summary {
    pub async fn of(mut response: Response) -> Self {
        // Far more than is quoted, so that a token which begins in the quote is seen whole, and hidden.
        const ENOUGH: usize = 32 * 1024;
        let mut body = Vec::new();
        let read = async {
            while body.len() < ENOUGH
                && !is_compressed(&response)
                && let Ok(Some(chunk)) = next_chunk(&mut response).await
            {
                body.extend_from_slice(&chunk);
            }
        };
        let _ = tokio::time::timeout(Duration::from_millis(250), read).await;
        let words = String::from_utf8_lossy(&body).into_owned();
        let is_html = header(&response, CONTENT_TYPE).to_ascii_lowercase().contains("html")
            || words.trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n']).starts_with('<');
        Self { status: response.status(), is_html, location: header(&response, LOCATION), words }
    }

    pub fn into_failure(self, log: &Log) -> Failure {
        Failure::status(self.status, &log.quote(&self.location, 200), &log.quote(&self.words, 200))
    }
}

fn header(response: &Response, name: HeaderName) -> String {
    let value = response.headers().get(name).map(|value| value.as_bytes());
    String::from_utf8_lossy(value.unwrap_or_default()).into_owned()
}

fn is_compressed(response: &Response) -> bool {
    let encoding = header(response, CONTENT_ENCODING).to_ascii_lowercase();
    ["gzip", "deflate", "br", "zstd", "compress"].iter().any(|name| encoding.contains(name))
}

async fn next_chunk(response: &mut Response) -> Result<Option<Bytes>, Failure> {
    let frame = response.body_mut().frame().await.transpose();
    Ok(frame.map_err(|error| Failure::exchange(&error))?.and_then(|frame| frame.into_data().ok()))
}
