//! The TCP options that only some platforms have.

use std::time::Duration;

use reqwest::ClientBuilder;

/// Has the kernel give up on bytes that go unacknowledged for `limit`, even after the socket is
/// closed. reqwest's default of 30 s would cut a longer `request-timeout` short.
#[cfg(target_os = "linux")]
pub fn with_user_timeout(builder: ClientBuilder, limit: Duration) -> ClientBuilder {
    builder.tcp_user_timeout(limit)
}

#[cfg(not(target_os = "linux"))]
pub fn with_user_timeout(builder: ClientBuilder, _limit: Duration) -> ClientBuilder {
    builder
}
