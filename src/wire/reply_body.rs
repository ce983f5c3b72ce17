//! Collects the body of a reply as it arrives.
//!
//! An idle worker gets the same reply at every beat, and with many processes it is a megabyte. So
//! nothing is copied for as long as a reply repeats the one before it.

use bytes::Bytes;

#[derive(Default)]
pub struct ReplyBody {
    previous: Bytes,
    length: usize,
    /// There is none while what has arrived is the beginning of `previous`.
    copy: Option<Vec<u8>>,
}

impl ReplyBody {
    pub fn after(previous: Bytes) -> Self {
        Self { previous, length: 0, copy: None }
    }

    pub fn length(&self) -> usize {
        self.length
    }

    pub fn append(&mut self, chunk: &[u8]) {
        if let Some(copy) = &mut self.copy {
            copy.extend_from_slice(chunk);
        } else if !self.previous[self.length..].starts_with(chunk) {
            // It will be about as long as the last one, and a little longer if a run has begun.
            let mut copy = Vec::with_capacity(self.previous.len() + self.previous.len() / 16);
            copy.extend_from_slice(&self.previous[..self.length]);
            copy.extend_from_slice(chunk);
            self.copy = Some(copy);
        }
        self.length += chunk.len();
    }

    /// A reply that repeats the previous one shares its memory.
    pub fn finish(self) -> Bytes {
        self.copy.map_or_else(|| self.previous.slice(..self.length), Bytes::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_is_what_arrived_and_only_a_repeat_is_shared() {
        let previous = Bytes::from(b"abcd".to_vec());
        for text in ["abcd", "abc", "abcde", "abxd", "xbcd", "abcxabcd"] {
            for size in 1..=5 {
                let mut body = ReplyBody::after(previous.clone());
                text.as_bytes().chunks(size).for_each(|chunk| body.append(chunk));
                let body = body.finish();
                assert_eq!(body, text);
                assert_eq!(body.as_ptr() == previous.as_ptr(), "abcd".starts_with(text));
            }
        }
    }
}
