//! The probe in Rust. README.md describes it.

use std::error::Error;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::sync::LazyLock;
use std::thread::{self, sleep};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use synapsys::{Builder, Run, Worker};

type Outcome = Result<(), Box<dyn Error>>;

fn note(kind: &str, name: &str) -> Outcome {
    static EVENTS: LazyLock<io::Result<File>> = LazyLock::new(|| {
        let path = std::env::var("PROBE_EVENTS").unwrap_or("/dev/null".into());
        File::options().append(true).create(true).open(path)
    });
    let now = clock_gettime(ClockId::Monotonic);
    let line = format!("{kind} {name} {}.{:09}\n", now.tv_sec, now.tv_nsec);
    Ok(EVENTS.as_ref()?.write_all(line.as_bytes())?)
}

fn count(variable: &str) -> usize {
    std::env::var(variable).ok().and_then(|text| text.parse().ok()).unwrap_or(0)
}

fn until_stopped(run: &Run, name: &str, linger: Duration) -> Outcome {
    note("start", name)?;
    run.wait_stop(None);
    sleep(linger);
    note("end", name)
}

fn print(run: &Run, console: &mut impl Write, line: &str) -> io::Result<()> {
    run.stdout().write_all(line.as_bytes())?;
    console.write_all(line.as_bytes())
}

fn processes() -> Builder {
    let idle = |run: &Run| until_stopped(run, "loop", Duration::ZERO);
    let builder = Worker::builder()
        .endless("loop", idle)
        .endless("slow", |run| {
            run.on_stop(|| drop(note("stop", "slow")))?;
            until_stopped(run, "slow", Duration::from_millis(3500))
        })
        .endless("deaf", |_| {
            sleep(Duration::from_secs(60));
            Ok(())
        })
        .progressive("job", |run| {
            print(run, &mut io::stdout(), "hello from job\n")?;
            note("start", "job")
        })
        .progressive("long", |run| {
            run.wait_stop(Duration::from_secs(60));
            Ok(())
        })
        .progressive("crash", |_| note("start", "crash").and(Err("boom".into())))
        .progressive("chatty", |run| {
            let (mut console, padding) = (BufWriter::new(io::stdout()), "x".repeat(90));
            note("start", "chatty")?;
            for line in 0..count("PROBE_LINES") {
                print(run, &mut console, &format!("{line:09} {padding}\n"))?;
            }
            note("end", "chatty")
        });
    (0..count("PROBE_IDLE"))
        .fold(builder, |all, number| all.endless(format!("idle-{number}"), idle))
}

fn serve() -> Outcome {
    let mut signals = signal_hook::iterator::Signals::new([signal_hook::consts::SIGTERM])?;
    let worker = processes().start()?;
    let shutdown = worker.shutdown_handle();
    thread::spawn(move || signals.forever().for_each(|_| shutdown.request()));
    note("ready", "worker")?;
    worker.wait();
    Ok(())
}

fn main() -> ExitCode {
    serve().inspect_err(|error| eprintln!("{error}")).map_or(2.into(), |()| ExitCode::SUCCESS)
}
