//! Opens what a job writes its output to: a pipe, or a pseudo-terminal.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use rustix::termios::{OptionalActions, OutputModes, Winsize, tcgetattr, tcsetattr};

/// Some programs cut their lines to the terminal's width, and others print nothing if it has none.
const TERMINAL_SIZE: Winsize = Winsize { ws_row: 24, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };

pub struct JobPipe {
    /// The command reads this end. One thread serves all of them, so a read never blocks.
    pub reader: File,
    pub writer: OwnedFd,
}

impl JobPipe {
    pub fn plain() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        Self::new(reader.into(), writer.into())
    }

    pub fn terminal() -> io::Result<Self> {
        let terminal = rustix_openpty::openpty(None, Some(&TERMINAL_SIZE))
            .map_err(|error| io::Error::other(format!("no pseudo-terminal for tty: {error}")))?;
        // The terminal would otherwise put a CR before each newline.
        let mut modes = tcgetattr(&terminal.user)?;
        modes.output_modes.remove(OutputModes::OPOST);
        tcsetattr(&terminal.user, OptionalActions::Now, &modes)?;
        Self::new(terminal.controller, terminal.user)
    }

    fn new(reader: OwnedFd, writer: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&reader, true)?;
        Ok(Self { reader: reader.into(), writer })
    }
}
