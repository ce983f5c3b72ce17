use std::{error::Error, io::Write, time::Duration};

use synapsys::{Budget, Worker};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let builder = Worker::builder();
    let shutdown = builder.shutdown_handle();
    let worker = builder
        .endless_async("ticker", |run| async move {
            loop {
                tokio::select! {
                    () = run.stopped() => return Ok(()),
                    () = tokio::time::sleep(Duration::from_millis(500)) => {
                        writeln!(run.stdout(), "tick")?;
                    }
                }
            }
        })
        .progressive("quit", move |_| {
            shutdown.request();
            Ok(())
        })
        .start()?;

    worker.shutdown_handle().await;
    Ok(worker.shutdown_async(Budget::Configured).await?)
}
