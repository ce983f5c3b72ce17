//! The C API, which turns pointers into calls of the safe Rust API. The doc comments of its exports
//! become `synapsys.h`.
//!
//! It is a crate of its own, so that it can use nothing but the public API of `synapsys`.
//!
//! Every export relies on the rules at the top of that header (`preamble.h`): a pointer is NULL
//! or valid, and a string ends in NUL. A `SAFETY` comment that cites "the header" means those.
//! A "handle" is a pointer to a worker or a run. The type of Windows is always spelt HANDLE.

#![allow(non_camel_case_types)]

mod body;
mod boundary;
mod library;
mod platform;
mod types;

// Blank lines keep rustfmt from sorting these: the header follows their order.
mod settings;

mod worker;

mod event_loop;

mod shutdown;

mod run;

mod current;

mod stdio_capture;

mod rehearsal;

mod windows_handles;

#[test]
fn committed_header_is_what_cbindgen_makes() {
    for committed in
        ["include/synapsys.h", "include/synapsys_ffi.h", "bindings/php/src/synapsys_ffi.h"]
    {
        let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(committed);
        let generated = std::path::Path::new(env!("OUT_DIR")).join(path.file_name().unwrap());
        if std::env::var_os("UPDATE_HEADER").is_some() {
            std::fs::copy(&generated, &path).unwrap();
        }
        let is_current = std::fs::read(generated).unwrap() == std::fs::read(path).unwrap();
        assert!(is_current, "{committed} is out of date: run `make header`");
    }
}
