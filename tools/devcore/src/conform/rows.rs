//! The checklist: each row, and how it is tested.

use super::checks::tour::Tour;
use super::checks::{commands, outages, states, tour};
use super::rig::{Outcome, Rig};
use super::sys;

pub struct Row {
    pub id: &'static str,
    pub title: &'static str,
    pub check: Check,
}

#[derive(Clone, Copy)]
pub enum Check {
    /// The row has a scenario of its own.
    Own(fn(&mut Rig) -> Outcome),
    /// The row reads the beats of the one tour.
    OnTour(fn(&Tour) -> Outcome),
    /// The row cannot be tested, for this reason.
    Skip(&'static str),
}

fn all() -> Vec<Row> {
    use Check::{OnTour, Own, Skip};

    let port_check = if sys::can_see_ports() {
        OnTour(tour::opens_no_port)
    } else {
        Skip("a client's ports can be seen only in Linux's /proc")
    };
    let unseen = Skip("nothing outside a client can make it unsure of a state");
    let rows = [
        ("R1", "sends workerName", OnTour(tour::sends_its_name)),
        ("R2", "sends framework", OnTour(tour::sends_its_framework)),
        ("R3", "sends host", OnTour(tour::sends_its_host)),
        ("R4", "keeps its heartbeatInterval", OnTour(tour::keeps_the_interval_it_declares)),
        ("L1", "posts on a fixed interval", OnTour(tour::posts_on_a_fixed_interval)),
        ("L2", "sends all processes in each beat", OnTour(tour::sends_every_process)),
        ("L3", "gives each its four fields", OnTour(tour::describes_each_process)),
        ("L4", "beats on while idle", OnTour(tour::beats_while_idle)),
        ("L5", "opens no inbound port", port_check),
        ("C1", "acts only on a higher token", Own(commands::only_a_higher_token_counts)),
        ("C2", "acknowledges only after accepting", Own(commands::acknowledges_after_accepting)),
        ("C3", "acknowledges on the next beat", Own(commands::acknowledges_on_the_next_beat)),
        ("C4", "idle is no command", Own(commands::idle_is_no_command)),
        ("C5", "rejects failed as a desired state", Own(commands::failed_is_rejected)),
        ("C6", "returns runId unchanged", Own(commands::returns_the_run_id)),
        ("S1", "reports one of the four states", OnTour(tour::reports_known_states)),
        ("S2", "stopping lasts the whole stop", Own(states::stopping_lasts_as_long_as_the_stop)),
        ("S3", "failed lasts until a command", Own(states::failed_lasts_until_a_command)),
        ("S4", "leaves out an unknown state", unseen),
        ("P1", "supports endless processes", Own(states::endless_runs_until_stopped)),
        ("P2", "supports progressive processes", Own(states::progressive_finishes_or_is_cancelled)),
        ("B1", "has a request timeout", Own(outages::gives_up_on_a_request)),
        ("B2", "carries on without Core", Own(outages::carries_on_without_core)),
        ("B3", "keeps its tokens when Core restarts", Own(outages::keeps_its_tokens)),
        ("B4", "tolerates unknown fields", Own(commands::tolerates_unknown_fields)),
        ("T1", "the same command acts once", Own(commands::a_repeated_command_acts_once)),
        ("T2", "a slow stop is delivered once", Own(commands::a_slow_stop_is_delivered_once)),
        ("T3", "converges with no replay", Own(outages::converges_with_no_replay)),
        ("T4", "skips a malformed process", Own(commands::a_malformed_process_spoils_no_other)),
    ];
    rows.into_iter().map(|(id, title, check)| Row { id, title, check }).collect()
}

/// Returns the rows that are named, in the checklist's order, or all if `only` is empty.
pub fn select(only: &[String]) -> Result<Vec<Row>, String> {
    let mut rows = all();
    if only.is_empty() {
        return Ok(rows);
    }
    let names = only.iter().map(|name| name.trim().to_uppercase());
    let names: Vec<String> = names.filter(|name| !name.is_empty()).collect();
    let known: Vec<&str> = rows.iter().map(|row| row.id).collect();
    let unknown = names.iter().find(|name| !known.contains(&name.as_str()));
    if unknown.is_some() || names.is_empty() {
        let name = unknown.map_or("", String::as_str);
        return Err(format!("there is no row {name:?}; the rows are {}", known.join(" ")));
    }
    rows.retain(|row| names.iter().any(|name| name == row.id));
    Ok(rows)
}
