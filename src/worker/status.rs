//! The JSON of `synapsys_worker_status`. It only ever gains fields.

use serde::Serialize;

use super::table::Table;
use crate::config::Config;
use crate::heartbeat::Context;
use crate::output::Counters;
use crate::process::{ProcessType, State};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Status<'a> {
    version: &'a str,
    phase: &'a str,
    settings: serde_json::Value,
    connected: bool,
    last_error: Option<String>,
    counters: AllCounters<'a>,
    processes: Vec<ProcessStatus<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AllCounters<'a> {
    beats: u64,
    failed_beats: u64,
    #[serde(flatten)]
    lines: &'a Counters,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ProcessStatus<'a> {
    name: &'a str,
    r#type: ProcessType,
    current_state: State,
    ack_token: i64,
    run_id: Option<i64>,
    state_known: bool,
    start_offered: bool,
}

pub fn render(phase: &str, config: &Config, context: Option<&Context>, table: &Table) -> String {
    let vitals = context.map(|context| context.health.vitals()).unwrap_or_default();
    let no_lines = Counters::default();
    let lines = context.map_or(&no_lines, |context| &context.output.counters);
    let processes = table.slots.iter().map(|slot| {
        let report = slot.process().report();
        ProcessStatus {
            name: &slot.name,
            r#type: slot.kind,
            current_state: report.state,
            ack_token: report.ack_token,
            run_id: report.run_id,
            state_known: slot.is_known,
            start_offered: slot.process().offer().is_some(),
        }
    });
    let status = Status {
        version: env!("CARGO_PKG_VERSION"),
        phase,
        settings: config.public(),
        connected: vitals.connected && phase != "stopped",
        last_error: vitals.last_error,
        counters: AllCounters { beats: vitals.beats, failed_beats: vitals.failed_beats, lines },
        processes: processes.collect(),
    };
    serde_json::to_string(&status).expect("strings and integers always encode into memory")
}
