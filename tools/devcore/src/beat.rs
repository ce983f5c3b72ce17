//! A heartbeat and its reply, read as strictly as Core reads them: a missing or null field is
//! empty, and one of the wrong type fails the whole beat.

use serde::{Deserialize, Deserializer, Serialize};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

fn or_empty<'a, D: Deserializer<'a>, T: Deserialize<'a> + Default>(json: D) -> Result<T, D::Error> {
    Option::deserialize(json).map(Option::unwrap_or_default)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Beat {
    #[serde(deserialize_with = "or_empty")]
    pub worker_name: String,
    #[serde(deserialize_with = "or_empty")]
    pub framework: String,
    #[serde(deserialize_with = "or_empty")]
    pub host: String,
    #[serde(deserialize_with = "or_empty")]
    pub heartbeat_interval: i64,
    #[serde(deserialize_with = "or_empty")]
    pub processes: Vec<Report>,
    #[serde(deserialize_with = "or_empty")]
    pub logs: Vec<Line>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    #[serde(deserialize_with = "or_empty")]
    pub name: String,
    #[serde(deserialize_with = "or_empty")]
    pub r#type: String,
    #[serde(deserialize_with = "or_empty")]
    pub current_state: String,
    pub ack_token: Option<i64>,
    pub run_id: Option<i64>,
}

impl Report {
    pub fn is_readable(&self) -> bool {
        !self.name.trim().is_empty()
            && matches!(&*self.r#type.to_lowercase(), "endless" | "progressive")
            && matches!(
                &*self.current_state.to_lowercase(),
                "idle" | "running" | "stopping" | "failed"
            )
    }
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Line {
    #[serde(deserialize_with = "or_empty")]
    pub process_name: String,
    #[serde(deserialize_with = "or_empty")]
    pub run_id: i64,
    #[serde(deserialize_with = "or_empty")]
    pub sequence: i64,
    #[serde(deserialize_with = "or_empty")]
    pub timestamp: String,
    #[serde(deserialize_with = "or_empty")]
    pub source: String,
    #[serde(deserialize_with = "or_empty")]
    pub level: String,
    #[serde(deserialize_with = "or_empty")]
    pub message: String,
}

impl Line {
    pub fn is_readable(&self) -> bool {
        self.run_id > 0
            && self.sequence > 0
            && !self.message.trim().is_empty()
            && matches!(&*self.source, "stdout" | "stderr")
            && matches!(&*self.level, "info" | "error")
            && OffsetDateTime::parse(&self.timestamp, &Rfc3339).is_ok()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Desired {
    #[default]
    Idle,
    Running,
    Stopping,
}

#[derive(Serialize)]
pub struct Reply {
    pub processes: Vec<Answer>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    pub name: String,
    pub current_state: String,
    pub desired_state: Desired,
    pub r#type: String,
    pub desired_token: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ack_token: Option<i64>,
}
