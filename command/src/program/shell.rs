//! Turns a `command` string into a shell's command line, in which a pipeline fails if a part does.
//!
//! `pipefail` alone would count a part that dies of SIGPIPE. `yes | head -1` would then end a script
//! under `set -e`, and take the wrong branch of an `if`, which no look at the script's exit status
//! can undo. So each part that writes to a pipe runs in a subshell that turns that death into 0.

use std::ffi::OsStr;
use std::io;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use crate::program::job_environment::Environment;
use crate::program::pipelines;

const SYSTEM_SHELL: &str = "/bin/sh";

/// bash ignores SIGQUIT, and would go on with a script that is being stopped by it.
/// The function keeps `$?`, which the part may read. 141 is how a shell reports SIGPIPE.
const PRELUDE: &str = "set -o pipefail; trap 'exit 131' QUIT; _synapsys_part() { set -- $?; \
    trap 'case $? in 141) exit 0; esac' EXIT; return $1; }; ";
/// The inner subshell leaves the part free to `exec`, or to set a trap of its own.
const BEFORE_PART: &str = " ( _synapsys_part && :; ( ";
const AFTER_PART: &str = " ) ) ";

/// A `/bin/sh` with no `pipefail` is dash, whose `echo` reads escapes and has only `-n`.
const ECHO_OF_DASH: &str = r#"echo() { local IFS=' '; case ${1-} in -n) shift; printf %b "$*";; *) printf '%b\n' "$*"; esac; }; "#;

/// bash gives these a value or a meaning, and to dash they are names like any other.
const VARIABLES_OF_BASH: &str = "UID EUID GROUPS RANDOM SRANDOM SECONDS EPOCHSECONDS EPOCHREALTIME \
    BASHPID DIRSTACK FUNCNAME HISTCMD HOSTNAME HOSTTYPE MACHTYPE OSTYPE";

#[derive(Clone, Copy)]
struct Shell {
    /// The program, and the options that make it most like `/bin/sh`.
    words: &'static [&'static str],
    prelude: &'static str,
}

const CANDIDATES: [Shell; 5] = [
    Shell { words: &[SYSTEM_SHELL], prelude: "" },
    Shell { words: &["/bin/bash", "--posix", "+B"], prelude: ECHO_OF_DASH },
    Shell { words: &["/usr/bin/bash", "--posix", "+B"], prelude: ECHO_OF_DASH },
    Shell { words: &["/usr/local/bin/bash", "--posix", "+B"], prelude: ECHO_OF_DASH },
    Shell { words: &["/bin/busybox", "sh"], prelude: ECHO_OF_DASH },
];

/// A script with no pipeline goes to `/bin/sh` as it is. Another shell may need variables added
/// to `environment`, which the script does not see.
pub fn command_line(script: &str, environment: &mut Environment) -> io::Result<Vec<String>> {
    if has_pipeline(script)
        && let Some(shell) = shell_with_pipefail()?
    {
        let is_bash = shell.words[0].ends_with("/bash");
        let unset = if is_bash { unset_variables_of_bash(environment) } else { String::new() };
        let script = format!("{unset}{PRELUDE}{}{}", shell.prelude, excuse_sigpipe(script));
        // The last word is the script's `$0`.
        let words = shell.words.iter().copied().chain(["-c", &script, SYSTEM_SHELL]);
        return Ok(words.map(String::from).collect());
    }
    Ok([SYSTEM_SHELL, "-c", script].map(String::from).into())
}

/// Returns the command that unsets those which the job is not given.
fn unset_variables_of_bash(environment: &mut Environment) -> String {
    let is_absent = |name: &&str| !environment.contains_key(OsStr::new(name));
    let names: Vec<_> = VARIABLES_OF_BASH.split(' ').filter(is_absent).collect();
    // bash makes these read-only, unless it inherits them.
    for name in ["UID", "EUID"] {
        environment.entry(name.into()).or_default();
    }
    format!("unset {}; ", names.join(" "))
}

/// Says how the script's pipelines fall short of the rule, if they do.
pub fn shortcoming(script: &str) -> Option<&'static str> {
    if !has_pipeline(script) {
        None
    } else if matches!(shell_with_pipefail(), Ok(None)) {
        Some("no shell here has pipefail, so only a pipeline's last part can fail it; install bash")
    } else if pipelines::writing_parts(script).is_none() {
        Some("its pipelines are not understood, so a part that dies of SIGPIPE fails them")
    } else if has_command(script, ".") {
        Some("in a file that it reads with `.`, a part that dies of SIGPIPE fails its pipeline")
    } else {
        None
    }
}

/// Has the shell that would run the script parse it, and returns its complaint if it has one.
pub fn syntax_error(script: &str) -> io::Result<Option<String>> {
    let shell = if has_pipeline(script) { shell_with_pipefail()? } else { None };
    let words = shell.unwrap_or(CANDIDATES[0]).words;
    let output = bare_command(words).args(["-n", "-c", script]).output()?;
    // The later lines quote the script, which may hold a secret.
    let complaint = String::from_utf8_lossy(&output.stderr).lines().next().map(String::from);
    Ok((!output.status.success()).then(|| complaint.unwrap_or_default()))
}

/// Returns whether a command seems to begin with the word. Quotes are not heeded, so this is only
/// good for a note.
pub fn has_command(script: &str, name: &str) -> bool {
    let is_keyword = |word: &&str| ["if", "then", "else", "do", "!", "{"].contains(word);
    script
        .split([';', '&', '|', '(', '\n'])
        .any(|command| command.split_whitespace().find(|word| !is_keyword(word)) == Some(name))
}

fn has_pipeline(script: &str) -> bool {
    script.contains('|') && pipelines::writing_parts(script).is_none_or(|parts| !parts.is_empty())
}

fn excuse_sigpipe(script: &str) -> String {
    let parts = pipelines::writing_parts(script).unwrap_or_default();
    let mut insertions: Vec<_> = parts
        .into_iter()
        // In a further subshell, `jobs` would list nothing.
        .filter(|part| script[part.clone()].split_whitespace().next() != Some("jobs"))
        .flat_map(|part| [(part.start, BEFORE_PART), (part.end, AFTER_PART)])
        .collect();
    insertions.sort_unstable();
    let mut result = String::new();
    let mut copied = 0;
    for (at, text) in insertions {
        result.extend([&script[copied..at], text]);
        copied = at;
    }
    result + &script[copied..]
}

/// The answer is kept. A passing error, such as a lack of memory, is not taken for an answer.
fn shell_with_pipefail() -> io::Result<Option<Shell>> {
    static FOUND: OnceLock<Shell> = OnceLock::new();
    if let Some(shell) = FOUND.get() {
        return Ok(Some(*shell));
    }
    for shell in CANDIDATES {
        match bare_command(shell.words).args(["-c", "set -o pipefail"]).output() {
            Ok(output) if output.status.success() => return Ok(Some(*FOUND.get_or_init(|| shell))),
            Ok(_) => {}
            Err(error) => match error.kind() {
                io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => {}
                _ => return Err(error),
            },
        }
    }
    Ok(None)
}

/// Its stdin is a pipe, because a bare container may have no `/dev/null`.
fn bare_command(words: &[&str]) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).env_clear().stdin(Stdio::piped());
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(script: &str) -> (Option<i32>, String) {
        let mut environment = std::env::vars_os().collect();
        let words = command_line(script, &mut environment).unwrap();
        let output = Command::new(&words[0]).args(&words[1..]).envs(environment).output().unwrap();
        (output.status.code(), String::from_utf8(output.stdout).unwrap())
    }

    #[test]
    fn a_part_that_fails_fails_its_pipeline() {
        for (script, code) in [
            ("false | cat", 1),
            ("false | yes | head -1 >/dev/null", 1),
            ("sh -c 'exit 3' | cat | head -0", 3),
            ("yes | false", 1),
            ("false | cat && echo moved", 1),
            ("set -e; false | cat; echo on", 1),
            ("set -e; { false; echo on; } | cat", 1),
            ("x=$(exit 4 | cat)", 4),
            ("sh -c 'kill -KILL $$' | cat", 137),
            ("true | true; exit 141", 141),
            ("true | sh -c 'exit 141'", 141),
        ] {
            assert_eq!(run(script), (Some(code), String::new()), "{script}");
        }
    }

    #[test]
    fn sigpipe_is_no_failure_wherever_the_pipeline_stands() {
        for script in [
            "yes | head -1",
            "yes|cat|head -1",
            "exec yes | head -1",
            "set -eu; yes | head -0; echo y",
            "yes | head -0 && echo y",
            "if yes | grep -q y; then echo y; fi",
            "! yes | grep -q y || echo y",
            "set -e; x=$(yes | head -1); echo $x",
            "set -e; x=\"`yes | head -1`\"; echo $x",
            "set -e; x=${unset:-$(yes | head -1)}; echo $x",
            "while :; do echo y; done | head -1",
            "f() { yes | cat; }; f | head -1",
            "case a in a|b) yes | head -1;; (c) ;; esac | cat",
            "yes | # it's a comment\n head -1",
            "cat <<'E' - /dev/zero | head -1\ny\n' | \nE\n",
        ] {
            assert_eq!(run(script), (Some(0), "y\n".into()), "{script}");
        }
    }

    #[test]
    fn a_script_prints_what_it_does_under_the_system_shell() {
        for script in [
            "echo $0 $# | cat",
            r"echo 'a\tb' {c,d} | cat; echo -n e | cat",
            "false; echo $? | cat",
            "UID=5; EUID=6; echo $UID $EUID | cat; printenv UID EUID || :",
            "GROUPS=admins; RANDOM=a; SECONDS=b; echo $GROUPS $RANDOM $SECONDS | cat",
            "set -- a b; echo $2 $((1|2)) 'é|' \"|\" \\| ${x:-|} 2>&1 | cat",
            "for i in do done; do echo $i; done | sort",
            "cat <<-E | cat\n\ta | $(echo b | cat)\n\tE\necho c | cat",
            "(trap 'echo bye' EXIT; echo hi) | cat",
            "trap 'echo bye' EXIT; echo hi | cat",
        ] {
            let expected = Command::new(SYSTEM_SHELL).args(["-c", script]).output().unwrap().stdout;
            assert_eq!(shortcoming(script), None, "{script}");
            assert_eq!(run(script), (Some(0), String::from_utf8(expected).unwrap()), "{script}");
        }
    }

    #[test]
    fn a_script_with_no_pipeline_is_left_alone() {
        let script = "a || grep 'b|c'";
        assert_eq!(
            command_line(script, &mut Environment::new()).unwrap(),
            [SYSTEM_SHELL, "-c", script]
        );
    }
}
