//! Any bytes as a reply: parsing agrees with a plain JSON reading, and the entries can never make
//! the state machine act on an old token.

#![no_main]

// These modules are private to the crate, so they are compiled in.
#[allow(dead_code)]
#[path = "../../src/process/mod.rs"]
mod process;
#[allow(dead_code)]
#[path = "../../src/wire/reply.rs"]
mod reply;

use process::{Action, Process};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let json = String::from_utf8_lossy(bytes);
    let Ok(reply) = reply::Reply::parse(&json) else { return };
    let mut entries = Vec::new();
    let malformed =
        reply.read_entries(|entry| entries.push((entry.name.to_string(), entry.command())));
    if let Ok(plain) = serde_json::from_str::<Value>(&json) {
        let all = plain["processes"].as_array().unwrap();
        assert_eq!(entries.len() + malformed, all.len());
        for (name, command) in &entries {
            assert!(
                all.iter().any(|it| it["name"] == *name && it["desiredToken"] == command.token)
            );
        }
    }
    let mut process = Process::default();
    for (name, command) in entries {
        let before = process.report();
        match process.receive(command, false) {
            Action::Start => process.accept(),
            Action::Stop if name.len() % 2 == 0 => process.end(false),
            _ => {}
        }
        let after = process.report();
        assert!(after.ack_token >= before.ack_token);
        assert!(after.state == before.state || command.token > before.ack_token);
    }
});
