//! The names of signals, for the file and for messages.

/// Returns a name such as `SIGTERM`.
pub fn signal_name(signal: i32) -> String {
    match signal_hook::low_level::signal_name(signal) {
        Some(name) => name.into(),
        None => format!("signal {signal}"),
    }
}

/// Returns the signal of a name such as `TERM` or `SIGTERM`, in any letter case.
pub fn signal_number(name: &str) -> Option<i32> {
    let name = name.to_uppercase();
    let full_name = if name.starts_with("SIG") { name } else { format!("SIG{name}") };
    // The real-time signals, from 32 up, have no names.
    (1..32).find(|&signal| signal_name(signal) == full_name)
}
