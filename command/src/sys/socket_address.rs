//! The address of a Unix socket, as a service manager writes it.

use std::ffi::OsStr;
use std::io;
use std::os::unix::net::SocketAddr;

/// `text` is a path, or on Linux an `@` and then a name in the abstract namespace.
pub fn socket_address(text: &OsStr) -> io::Result<SocketAddr> {
    #[cfg(target_os = "linux")]
    if let Some(name) = text.as_encoded_bytes().strip_prefix(b"@") {
        use std::os::linux::net::SocketAddrExt;
        return SocketAddr::from_abstract_name(name);
    }
    SocketAddr::from_pathname(text)
}
