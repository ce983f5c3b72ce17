//! The socket's file: who gets it, and when it is deleted.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use rustix::fs::{FlockOperation, Mode, fchmod, flock};
use socket2::{Domain, SockAddr, Socket, Type};

const OWNER_ONLY: u32 = 0o600;
const LISTEN_BACKLOG: i32 = 1024;

pub enum Claim {
    Ours(OwnSocket),
    /// Another program listens there, and this is a connection to it.
    Theirs(UnixStream),
    /// Another program is claiming it just now, or listens there and takes no more connections.
    Busy,
}

/// Its file is deleted when it is dropped, unless that has been replaced.
pub struct OwnSocket {
    pub listener: UnixListener,
    file: OwnFile,
}

impl OwnSocket {
    pub fn is_at(&self, path: &Path) -> bool {
        is_at(path, self.file.identity)
    }
}

impl Drop for OwnSocket {
    fn drop(&mut self) {
        // The listener is still open, so no other command replaces the file meanwhile.
        self.file.delete();
    }
}

pub fn address_of(path: &Path) -> io::Result<SockAddr> {
    let length = path.as_os_str().len();
    SockAddr::unix(path).map_err(|_| {
        io::Error::other(format!("its path has {length} bytes, which is too long for a socket"))
    })
}

/// Finds what would keep a socket from being at `path`, and changes nothing.
pub fn check_path(path: &Path) -> io::Result<()> {
    address_of(path)?;
    find_socket(path).map(drop)
}

/// Returns the socket that is at `path`, or `None` if the place is free.
fn find_socket(path: &Path) -> io::Result<Option<Metadata>> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.file_type().is_socket() => Ok(Some(found)),
        Ok(_) => Err(io::Error::other("something that is not a socket is there")),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        Err(_) if path.parent().is_some_and(Path::is_dir) => Ok(None),
        Err(_) => Err(io::Error::other("its folder does not exist")),
    }
}

/// Listens at `path`, unless another program does. This never blocks, nor does what it returns.
pub fn claim(path: &Path) -> io::Result<Claim> {
    check_path(path)?;
    let address = address_of(path)?;
    let Some(_lock) = ClaimLock::try_take(path)? else { return Ok(Claim::Busy) };
    if let Some(found) = find_socket(path)? {
        let socket = new_socket()?;
        let Err(error) = socket.connect(&address) else {
            return Ok(Claim::Theirs(OwnedFd::from(socket).into()));
        };
        match error.kind() {
            ErrorKind::WouldBlock => return Ok(Claim::Busy),
            ErrorKind::ConnectionRefused if is_at(path, identity_of(&found)) => {
                fs::remove_file(path)?
            }
            // Its command has ended just now.
            ErrorKind::ConnectionRefused | ErrorKind::NotFound => {}
            _ => return Err(error),
        }
    }
    listen(path, &address).map(Claim::Ours)
}

fn listen(path: &Path, address: &SockAddr) -> io::Result<OwnSocket> {
    let socket = new_socket()?;
    // Linux gives the file the socket's mode. Elsewhere this fails, but nobody can connect before
    // the `listen`, and by then the mode is set.
    let _ = fchmod(&socket, Mode::RUSR | Mode::WUSR);
    socket.bind(address)?;
    let made = fs::symlink_metadata(path)?;
    // A link in the path may have been moved by the time that the file is deleted.
    let real_path = path.canonicalize().unwrap_or_else(|_| path.into());
    let file = OwnFile { path: real_path, identity: identity_of(&made) };
    if made.mode() & 0o777 != OWNER_ONLY {
        fs::set_permissions(path, Permissions::from_mode(OWNER_ONLY))?;
    }
    socket.listen(LISTEN_BACKLOG)?;
    Ok(OwnSocket { listener: OwnedFd::from(socket).into(), file })
}

fn new_socket() -> io::Result<Socket> {
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

/// Without this, two commands could both find a socket stale, and one would delete the other's new
/// one. It is held only during a claim, on a file beside the socket that lasts no longer.
struct ClaimLock {
    file: OwnFile,
    _open: File,
}

impl ClaimLock {
    fn try_take(socket: &Path) -> io::Result<Option<Self>> {
        let mut path = socket.as_os_str().to_owned();
        path.push(".synapsys-claim");
        let path = PathBuf::from(path);
        let open = File::options()
            .append(true)
            .create(true)
            .mode(OWNER_ONLY)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(&path)?;
        match flock(&open, FlockOperation::NonBlockingLockExclusive) {
            Err(rustix::io::Errno::WOULDBLOCK) => return Ok(None),
            result => result?,
        }
        let identity = identity_of(&open.metadata()?);
        // The last holder may have deleted the file since it was opened here.
        Ok(is_at(&path, identity).then(|| Self { file: OwnFile { path, identity }, _open: open }))
    }
}

impl Drop for ClaimLock {
    fn drop(&mut self) {
        self.file.delete();
    }
}

struct OwnFile {
    path: PathBuf,
    identity: Identity,
}

impl OwnFile {
    fn delete(&self) {
        if is_at(&self.path, self.identity) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// A file's device and inode.
type Identity = (u64, u64);

fn identity_of(file: &Metadata) -> Identity {
    (file.dev(), file.ino())
}

fn is_at(path: &Path, file: Identity) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| identity_of(&found) == file)
}
