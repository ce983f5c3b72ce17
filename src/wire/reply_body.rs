//! Collects the body of a reply as it arrives.
//!
//! An idle worker gets the same reply at every beat, and with many processes it is a megabyte. So
//! a reply is written over the one before it, and only from where they differ.

#[derive(Default)]
pub struct ReplyBody {
    /// What has arrived, and then the rest of the previous reply, until the two differ.
    bytes: Vec<u8>,
    length: usize,
    has_differed: bool,
}

impl ReplyBody {
    /// Makes this the previous reply, of one that is about to arrive.
    pub fn restart(&mut self) {
        self.bytes.truncate(self.length);
        // One huge reply must not hold its memory for ever.
        self.bytes.shrink_to(2 * self.length);
        (self.length, self.has_differed) = (0, false);
    }

    pub fn append(&mut self, chunk: &[u8]) {
        if !self.bytes[self.length..].starts_with(chunk) {
            self.has_differed = true;
            self.bytes.truncate(self.length);
            self.bytes.extend_from_slice(chunk);
        }
        self.length += chunk.len();
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    /// Whether what has arrived is the whole of the previous reply, and no more.
    pub fn is_repeat(&self) -> bool {
        !self.has_differed && self.length == self.bytes.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_is_what_arrived_whatever_came_before() {
        let texts = ["", "abcd", "abc", "abcde", "abxd", "xbcd", "abcxabcd"];
        for size in 1..=5 {
            let mut body = ReplyBody::default();
            let mut previous = "";
            for text in
                texts.iter().flat_map(|first| texts.map(|second| [*first, second])).flatten()
            {
                body.restart();
                text.as_bytes().chunks(size).for_each(|chunk| body.append(chunk));
                assert_eq!(
                    (body.as_bytes(), body.is_repeat()),
                    (text.as_bytes(), text == previous)
                );
                previous = text;
            }
        }
    }
}
