//! Someone else's Rust static library, with its own copy of the standard library.

#[unsafe(no_mangle)]
pub extern "C" fn other_catches_its_panic() -> bool {
    std::panic::catch_unwind(|| panic!("expected")).is_err()
}
