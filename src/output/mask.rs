//! Hides the worker's token in a line that is about to go to Core.
//!
//! This is done as a beat is encoded. The line is then whole and free of escape sequences, its
//! writer pays nothing, and a token that became known only after the write is hidden too.

use std::borrow::Cow;

use super::lines::{CUT_MARK, cut_if_too_long};
use crate::log::HiddenTokens;

pub fn mask<'a>(line: &'a str, tokens: &HiddenTokens) -> Cow<'a, str> {
    let mut masked = tokens.redact(line);
    if let Some(kept) = masked.strip_suffix(CUT_MARK) {
        masked = format!("{}{CUT_MARK}", tokens.trim_partial_token(kept)).into();
    }
    // The mask is longer than a short token.
    cut_if_too_long(&masked).map_or(masked, Cow::Owned)
}
