//! Reads a job's `env-file`. A failure names the line, and never quotes it.
//!
//! The dotenv crates expand `$`, which would change a password, and quote a bad line.

use std::ffi::OsString;
use std::fs::OpenOptions;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

const MAX_FILE_BYTES: u64 = 1024 * 1024;

type Variable = (OsString, OsString);

pub fn read(path: &Path) -> Result<Vec<Variable>, String> {
    let shown = path.display();
    let bytes =
        read_bytes(path).map_err(|why| format!("its env-file {shown} cannot be read: {why}"))?;
    synapsys::embed::refuse_utf16(&bytes).map_err(|why| format!("its env-file {shown} {why}"))?;
    parse(&bytes).map_err(|(line, why)| format!("line {line} of its env-file {shown} {why}"))
}

/// This runs on the supervisor's loop, which a FIFO or a device could hold up for ever.
fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = OpenOptions::new().read(true).custom_flags(flags).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than 1 MiB"));
    }
    Ok(bytes)
}

/// A failure is the number of a line, and what is wrong with it.
fn parse(bytes: &[u8]) -> Result<Vec<Variable>, (usize, &'static str)> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let lines = bytes.split(|&byte| byte == b'\n');
    let mut lines = lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).zip(1..);
    let mut variables = Vec::new();
    while let Some((line, number)) = lines.next() {
        if !is_blank_or_comment(line) {
            let later_lines = lines.by_ref().map(|(line, _)| line);
            variables.push(parse_variable(line, later_lines).map_err(|why| (number, why))?);
        }
    }
    Ok(variables)
}

fn is_blank_or_comment(text: &[u8]) -> bool {
    matches!(text.trim_ascii_start(), [] | [b'#', ..])
}

fn parse_variable<'a>(
    line: &'a [u8],
    later_lines: impl Iterator<Item = &'a [u8]>,
) -> Result<Variable, &'static str> {
    let not_a_variable = "is not NAME=value";
    let equals = memchr::memchr(b'=', line).ok_or(not_a_variable)?;
    let (mut name, text) = (line[..equals].trim_ascii(), &line[equals + 1..]);
    if let Some(rest @ [b' ' | b'\t', ..]) = name.strip_prefix(b"export") {
        name = rest.trim_ascii();
    }
    if name.is_empty() || !name.iter().all(|it| it.is_ascii_alphanumeric() || b"_.-".contains(it)) {
        return Err(not_a_variable);
    }
    let value = match text.trim_ascii_start() {
        [quote @ (b'"' | b'\''), rest @ ..] => parse_quoted(*quote, rest, later_lines)?,
        _ => {
            let comment = text.windows(2).position(|pair| matches!(pair, [b' ' | b'\t', b'#']));
            text[..comment.unwrap_or(text.len())].trim_ascii().to_vec()
        }
    };
    if value.contains(&0) {
        return Err("has a NUL byte");
    }
    Ok((OsString::from_vec(name.to_vec()), OsString::from_vec(value)))
}

/// `rest` follows the opening quote. The value may go on over later lines.
fn parse_quoted<'a>(
    quote: u8,
    mut rest: &'a [u8],
    mut later_lines: impl Iterator<Item = &'a [u8]>,
) -> Result<Vec<u8>, &'static str> {
    let mut value = Vec::new();
    loop {
        let (byte, after) = match rest {
            [] => (b'\n', later_lines.next().ok_or("has a quote that is never closed")?),
            [b'\\', b'n', after @ ..] if quote == b'"' => (b'\n', after),
            [b'\\', byte @ (b'"' | b'\\' | b'$' | b'`'), after @ ..] if quote == b'"' => {
                (*byte, after)
            }
            // This is how a shell writes a single quote between single quotes.
            [b'\'', b'\\', b'\'', b'\'', after @ ..] if quote == b'\'' => (b'\'', after),
            [byte, after @ ..] if *byte != quote => (*byte, after),
            [_, after @ ..] if is_blank_or_comment(after) => return Ok(value),
            _ => return Err("has text after its closing quote"),
        };
        value.push(byte);
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn values_are_read_as_people_write_them() {
        for (text, value) in [
            ("\u{feff}# note\r\n\r\nexport A=a$b#1\r\n", "a$b#1"),
            ("  A = two words  # note", "two words"),
            ("A=#1", "#1"),
            ("A= # note", ""),
            ("A=b=c\\n'", "b=c\\n'"),
            (r#"A="${B} # \"c\" \\ \d\n" # note"#, "${B} # \"c\" \\ \\d\n"),
            (r"A='it'\''s \n'", r"it's \n"),
            ("A=\"one\r\n# two\r\n\"\r\n", "one\n# two\n"),
        ] {
            assert_eq!(parse(text.as_bytes()), Ok(vec![("A".into(), value.into())]), "{text}");
        }
        assert_eq!(parse(b"# caf\xe9\nexported=1"), Ok(vec![("exported".into(), "1".into())]));
    }

    #[test]
    fn a_bad_line_is_named() {
        for bad in ["secret", "=a", "a b=c", "A=\"open\nB=1", "A='a'b", "A=\0"] {
            let text = format!("OK='1\n2'\n{bad}");
            assert_eq!(parse(text.as_bytes()).unwrap_err().0, 3, "{bad}");
        }
    }
}
