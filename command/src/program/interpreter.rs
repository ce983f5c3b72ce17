//! Reads from a program's first bytes which other program the system needs in order to run it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

#[derive(Debug, PartialEq)]
pub enum Interpreter<'a> {
    /// The first line is `#!PATH ARGUMENT`.
    Script { path: &'a Path, argument: &'a [u8] },
    /// The first line ends in a CR, which the system takes for part of its last word.
    ScriptWithCrlf,
    /// The program is an ELF file that is linked dynamically.
    Loader(&'a Path),
}

pub fn interpreter_of(head: &[u8]) -> Option<Interpreter<'_>> {
    let Some(rest) = head.strip_prefix(b"#!") else {
        return elf_loader(head).map(|path| Interpreter::Loader(as_path(path)));
    };
    let line = rest.split(|&byte| byte == b'\n').next()?;
    if line.ends_with(b"\r") {
        return Some(Interpreter::ScriptWithCrlf);
    }
    let line = line.trim_ascii();
    let end = line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len());
    let (path, argument) = (as_path(&line[..end]), line[end..].trim_ascii());
    (end > 0).then_some(Interpreter::Script { path, argument })
}

/// Returns the program that `env` looks for in `PATH`, unless options or variables come first.
pub fn program_of_env(argument: &[u8]) -> Option<&Path> {
    let mut words = argument.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let word = words.find(|&word| word != b"-S")?;
    (!word.starts_with(b"-") && !word.contains(&b'=')).then(|| as_path(word))
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn elf_loader(head: &[u8]) -> Option<&[u8]> {
    const PT_INTERP: usize = 3;
    let [0x7f, b'E', b'L', b'F', class, byte_order, ..] = *head else { return None };
    let word = if class == 1 { 4 } else { 8 };
    let number = |from: &[u8], at: usize, size: usize| {
        let mut bytes = from.get(at..at + size)?.to_vec();
        if byte_order == 1 {
            bytes.reverse();
        }
        usize::try_from(bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))).ok()
    };
    let table = head.get(number(head, 24 + word, word)?..)?;
    let entry_size = number(head, 30 + 3 * word, 2)?.max(1);
    let mut entries = table.chunks(entry_size).take(number(head, 32 + 3 * word, 2)?);
    let entry = entries.find(|entry| number(entry, 0, 4) == Some(PT_INTERP))?;
    let text = head.get(number(entry, word, word)?..)?;
    Some(&text[..memchr::memchr(0, text)?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_line_is_read_as_the_system_reads_it() {
        let script = Interpreter::Script { path: Path::new("/bin/env"), argument: b"-S a -u" };
        assert_eq!(interpreter_of(b"#! /bin/env  -S a -u \nb\r\n"), Some(script));
        assert_eq!(interpreter_of(b"#!/bin/sh -e\r\n"), Some(Interpreter::ScriptWithCrlf));
        assert_eq!(program_of_env(b"-S a -u"), Some(Path::new("a")));
        assert_eq!(program_of_env(b"-S PATH=b a"), None);
        let junk = [&b"\x7fELF\x02\x01"[..], &[0xff; 99]].concat();
        for head in [&b""[..], b"#!\n", b"echo", b"\x7fELF\x02\x01", &junk] {
            assert_eq!(interpreter_of(head), None);
        }
    }
}
