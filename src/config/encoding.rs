//! Recognises a text file in UTF-16, which is what Windows PowerShell's `>` and `>>` write.

/// The error finishes a sentence that begins with the file's name.
pub fn refuse_utf16(bytes: &[u8]) -> Result<(), &'static str> {
    let has_mark = matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    let begins_with_wide_ascii = matches!(bytes, [1..=0x7f, 0, ..] | [0, 1..=0x7f, ..]);
    // `>>` adds such lines to a file that began as UTF-8.
    let has_wide_line_end = bytes.windows(3).any(|it| it == b"\r\0\n");
    if has_mark || begins_with_wide_ascii || has_wide_line_end {
        return Err("is in UTF-16; save it as UTF-8");
    }
    Ok(())
}
