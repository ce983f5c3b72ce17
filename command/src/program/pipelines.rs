//! Finds the pipelines in a POSIX shell script. It follows the grammar only as far as is needed to
//! tell where each command begins, and leaves it to the shell to judge the script.

use std::ops::Range;

/// This bounds the stack that a script can use up.
const MAX_DEPTH: usize = 100;

/// Returns where each command stands that a `|` follows, or `None` if the script is not understood.
pub fn writing_parts(script: &str) -> Option<Vec<Range<usize>>> {
    let mut scanner = Scanner { script: script.as_bytes(), ..Scanner::default() };
    scanner.commands_until(&[""])?;
    Some(scanner.parts)
}

#[derive(Default)]
struct Scanner<'a> {
    script: &'a [u8],
    at: usize,
    depth: usize,
    is_in_backquotes: bool,
    /// The here-documents that begin after this line: the word that ends each, and if it is `<<-`.
    here_documents: Vec<(Vec<u8>, bool)>,
    parts: Vec<Range<usize>>,
}

impl<'a> Scanner<'a> {
    /// Reads commands up to one of `ends`, and returns which. An empty one is the script's end.
    fn commands_until(&mut self, ends: &[&'static str]) -> Option<&'static str> {
        // This is where the present command began, and is `None` between commands.
        let mut start = None;
        // A reserved word counts only as a command's first word, or straight after a compound one.
        let mut expects_reserved_word = true;
        loop {
            let (at, token) = self.token()?;
            let is_operator = matches!(token, b"" | b")" | b";;" | b"`");
            if let Some(end) = ends.iter().find(|end| end.as_bytes() == token)
                && (is_operator || expects_reserved_word)
            {
                return Some(end);
            }
            match token {
                _ if is_operator => return None,
                b"|" | b"|&" => {
                    let part = start.take()?..at;
                    // bash's `|&` is left as it is.
                    self.parts.extend((token == b"|").then_some(part));
                    expects_reserved_word = true;
                }
                b"\n" | b";" | b"&" | b"&&" | b"||" => {
                    (start, expects_reserved_word) = (None, true)
                }
                b"(" => {
                    let is_first = start.is_none();
                    start.get_or_insert(at);
                    self.nested(|it| it.commands_until(&[")"]))?;
                    // A function's body follows its `()`, and `<(...)` is a word.
                    let is_empty = self.script[at + 1..self.at - 1].trim_ascii().is_empty();
                    expects_reserved_word = is_first || is_empty;
                }
                b"!" | b"then" | b"elif" | b"else" | b"do" if expects_reserved_word => start = None,
                // These are not POSIX, and have a grammar of their own.
                b"function" | b"select" | b"coproc" if expects_reserved_word => return None,
                _ => {
                    start.get_or_insert(at);
                    if expects_reserved_word {
                        expects_reserved_word = self.nested(|it| it.rest_of_compound(token))?;
                    }
                }
            }
        }
    }

    /// If `word` begins a compound command, reads to its end. Returns whether it does.
    fn rest_of_compound(&mut self, word: &[u8]) -> Option<bool> {
        match word {
            b"{" => _ = self.commands_until(&["}"])?,
            b"if" => _ = self.commands_until(&["fi"])?,
            b"while" | b"until" => _ = self.commands_until(&["done"])?,
            b"for" => {
                if self.token()?.1 == b"(" {
                    self.skip_parentheses()?;
                }
                self.commands_until(&["done"])?;
            }
            b"[[" => self.skip_tokens_to(b"]]")?,
            b"case" => {
                self.token()?;
                self.skip_tokens_to(b"in")?;
                loop {
                    match self.token()?.1 {
                        b"\n" => continue,
                        b"esac" => break,
                        _ => self.skip_tokens_to(b")")?,
                    }
                    if self.commands_until(&[";;", "esac"])? == "esac" {
                        break;
                    }
                }
            }
            b"}" | b"fi" | b"done" | b"esac" => return None,
            _ => return Some(false),
        }
        Some(true)
    }

    fn skip_tokens_to(&mut self, end: &[u8]) -> Option<()> {
        loop {
            match self.token()?.1 {
                b"" => return None,
                token if token == end => return Some(()),
                _ => {}
            }
        }
    }

    /// Returns the next operator or word, and where it begins. It is empty at the script's end.
    fn token(&mut self) -> Option<(usize, &'a [u8])> {
        while self.take(b" ") || self.take(b"\t") || self.take(b"\\\n") {}
        if self.take(b"#") {
            self.at += self.rest().iter().take_while(|&&byte| byte != b'\n').count();
        }
        let start = self.at;
        if self.take(b"\n") {
            self.skip_here_documents();
            return Some((start, b"\n"));
        }
        if !self.take(b"<<<") && self.take(b"<<") {
            let strips_tabs = self.take(b"-");
            let mut end = self.nested(Self::token)?.1.to_vec();
            end.retain(|byte| !b"'\"\\".contains(byte));
            self.here_documents.push((end, strips_tabs));
        } else if self.take(b"((") {
            // bash reads this as arithmetic, and dash as two subshells.
            if !self.script[..start].trim_ascii_end().ends_with(b"for") {
                return None;
            }
            self.at -= 1;
        } else if self.at == start {
            let operators = "&& || ;; |& >| >& <& | & ; ( ) < >";
            let is_operator = operators.split(' ').any(|it| self.take(it.as_bytes()))
                || (self.is_in_backquotes && self.take(b"`"));
            if !is_operator {
                self.skip_text_to(b" \t\n|&;()<>", false)?;
            }
        }
        Some((start, &self.script[start..self.at]))
    }

    /// Passes over text with its quotes and expansions, up to one of `ends` or the script's end.
    fn skip_text_to(&mut self, ends: &[u8], is_quoted: bool) -> Option<()> {
        while let Some(&byte) = self.rest().first() {
            if ends.contains(&byte) || (byte == b'`' && self.is_in_backquotes) {
                break;
            }
            self.at += 1;
            match byte {
                // Between backquotes, an escaped one begins another command.
                b'\\' if self.is_in_backquotes && self.rest().starts_with(b"`") => return None,
                b'\\' => self.at = self.script.len().min(self.at + 1),
                b'\'' if !is_quoted => self.at += memchr::memchr(b'\'', self.rest())? + 1,
                b'"' => self.skip_enclosed(b"\"", true)?,
                b'`' => {
                    self.is_in_backquotes = true;
                    self.nested(|it| it.commands_until(&["`"]))?;
                    self.is_in_backquotes = false;
                }
                b'$' if self.take(b"$") => {}
                b'$' if self.rest().starts_with(b"((") => {
                    self.at += 1;
                    self.skip_parentheses()?;
                }
                b'$' if self.take(b"(") => _ = self.nested(|it| it.commands_until(&[")"]))?,
                b'$' if self.take(b"{") => self.skip_enclosed(b"}", is_quoted)?,
                _ => {}
            }
        }
        Some(())
    }

    fn skip_enclosed(&mut self, end: &[u8], is_quoted: bool) -> Option<()> {
        self.nested(|it| it.skip_text_to(end, is_quoted))?;
        self.take(end).then_some(())
    }

    /// Passes over arithmetic, up to the `)` that matches a `(` that has been read.
    fn skip_parentheses(&mut self) -> Option<()> {
        loop {
            self.nested(|it| it.skip_text_to(b"()", false))?;
            if !self.take(b"(") {
                return self.take(b")").then_some(());
            }
            self.nested(Self::skip_parentheses)?;
        }
    }

    fn skip_here_documents(&mut self) {
        for (end, strips_tabs) in std::mem::take(&mut self.here_documents) {
            for line in self.rest().split_inclusive(|&byte| byte == b'\n') {
                self.at += line.len();
                let tabs = line.iter().take_while(|&&byte| strips_tabs && byte == b'\t').count();
                if line.strip_suffix(b"\n").unwrap_or(line)[tabs..] == end {
                    break;
                }
            }
        }
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let result = if self.depth > MAX_DEPTH { None } else { read(self) };
        self.depth -= 1;
        result
    }

    fn take(&mut self, text: &[u8]) -> bool {
        let is_next = self.rest().starts_with(text);
        if is_next {
            self.at += text.len();
        }
        is_next
    }

    fn rest(&self) -> &'a [u8] {
        &self.script[self.at..]
    }
}

#[cfg(test)]
mod tests {
    use super::writing_parts;

    #[test]
    fn each_part_before_a_pipe_is_found() {
        for (script, expected) in [
            ("a && ! B=1 b 2>&1 | c | d &", &["B=1 b 2>&1", "c"][..]),
            ("if a | b; then c | d; fi >e | f", &["a", "c", "if a | b; then c | d; fi >e"]),
            ("a \"$(b ')' | c)\" fi | d", &["b ')'", "a \"$(b ')' | c)\" fi"]),
            ("for ((i=0; i<1|2; i++)); do a | b; done", &["a"]),
            ("a >| b || c '|' # |\ncase a in a|b) ;; esac; [[ a =~ b|c ]]", &[]),
            ("cat <<E\na | b\nE", &[]),
        ] {
            let parts = writing_parts(script).expect(script);
            let parts: Vec<_> = parts.into_iter().map(|part| script[part].trim()).collect();
            assert_eq!(parts, expected);
        }
    }

    #[test]
    fn a_broken_or_bottomless_script_is_not_understood() {
        for script in ["| a", "a | 'b", "a | b)", "if a | b", "case a in", "`a | b"] {
            assert_eq!(writing_parts(script), None, "{script}");
        }
        for opening in ["$(", "( ", "${", "$((", "{ ", "\"$(", "<< "] {
            assert_eq!(writing_parts(&opening.repeat(100_000)), None, "{opening}");
        }
    }
}
