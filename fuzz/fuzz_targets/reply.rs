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

use process::{Effect, Process};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let json = String::from_utf8_lossy(bytes);
    let Ok(reply) = reply::parse(&json) else { return };
    if let Ok(plain) = serde_json::from_str::<Value>(&json) {
        let all = plain["processes"].as_array().unwrap();
        assert_eq!(reply.length, all.len());
        for entry in reply.entries() {
            let token = entry.command().token;
            assert!(all.iter().any(|it| it["name"] == *entry.name && it["desiredToken"] == token));
        }
    }
    let mut process = Process::default();
    for entry in reply.entries() {
        let (command, before) = (entry.command(), process.report());
        match process.receive(command, false) {
            Effect::Offer => process.accept(),
            Effect::Stop if entry.name.len() % 2 == 0 => process.end(false),
            _ => {}
        }
        let after = process.report();
        assert!(after.ack_token >= before.ack_token);
        assert!(after.state == before.state || command.token > before.ack_token);
    }
});
