use std::{error::Error, io::Write, time::Duration};

use synapsys::Worker;

fn main() -> Result<(), Box<dyn Error>> {
    // The environment gives whatever the builder does not.
    let worker = Worker::builder()
        .request_timeout(Duration::from_secs(3))
        .endless("ticker", |run| {
            while !run.wait_stop(Duration::from_millis(500)) {
                writeln!(run.stdout(), "tick")?;
            }
            Ok(())
        })
        .progressive("report", |run| Ok(writeln!(run.stdout(), "page 3 of 3")?))
        .start()?;

    let shutdown = worker.shutdown_handle();
    ctrlc::set_handler(move || shutdown.request())?;
    worker.wait();
    Ok(()) // dropping the worker stops the jobs, and tells Core
}
