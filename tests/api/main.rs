//! The crate as a Rust program uses it, against devcore.

mod support;
mod waking;

use std::io::Write;
use std::sync::mpsc;
use std::time::Duration;

use devcore::beat::Desired;
use synapsys::{
    Budget, Ending, ErrorKind, Job, Level, LogTarget, Phase, ProcessType, SETTINGS, Worker,
};

use support::{Core, until};

#[test]
fn how_a_job_ends_reaches_core_and_the_status() {
    #[derive(Debug)]
    struct Wrapped(std::io::Error);
    impl std::fmt::Display for Wrapped {
        fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("cannot save")
        }
    }
    impl std::error::Error for Wrapped {
        fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
            Some(&self.0)
        }
    }

    let (core, mut runs) = (Core::new(), 0);
    let worker = core
        .worker()
        .progressive("counts", move |run| {
            runs += 1;
            Ok(write!(run.stdout(), "run {runs} of {}", run.name())?)
        })
        .progressive("errs", |_| Err(Wrapped(std::io::Error::other("disk full")).into()))
        .progressive("panics", |_| panic!("on purpose"))
        .start()
        .unwrap();
    for (name, state) in
        [("counts", "idle"), ("counts", "idle"), ("errs", "failed"), ("panics", "failed")]
    {
        core.run(name, state);
    }
    assert_eq!(core.lines("counts"), ["run 2 of counts"]);
    assert_eq!(core.lines("errs"), ["cannot save: disk full"]);
    assert_eq!(core.lines("panics"), ["panicked: on purpose"]);

    let status = worker.status().unwrap();
    let outcomes: Vec<_> = status.processes.into_iter().flat_map(|it| it.last_outcome).collect();
    assert_eq!(outcomes[0].result, Ending::Finished);
    assert_eq!(outcomes[1].reason.as_deref(), Some("cannot save: disk full"));
    assert!(status.last_beat_age.is_some() && status.phase == Phase::Started);
    assert_eq!(status.settings.framework, "rust");
}

#[test]
fn every_setting_has_a_typed_setter() {
    let second = Duration::from_secs(1);
    let builder = Worker::builder()
        .core_url("http://core")
        .worker_name("w")
        .core_token_file("t")
        .host("h")
        .framework("f")
        .enabled(false)
        .heartbeat_interval(second)
        .connect_timeout(second / 4)
        .request_timeout(second)
        .shutdown_timeout(Duration::ZERO)
        .fail_fast(true)
        .capture_console(false)
        .log_level(Level::Warning)
        .log_target(LogTarget::Events)
        .ca_file("a")
        .client_cert_file("c")
        .client_key_file("k")
        .prompt_reports(true)
        .resync_tokens(false)
        .state_dir("s")
        .resume(false)
        .output_share(5);
    let ours = builder.core_token("hunter2").build().unwrap().config().unwrap();
    let defaults = Worker::new("rust").config().unwrap();
    let is_default = |key: &&str| ours.get(key).unwrap() == defaults.get(key).unwrap();
    let unset: Vec<_> = SETTINGS.iter().map(|setting| setting.key).filter(is_default).collect();
    assert_eq!(unset, ["core-token"]);
    assert!(!format!("{ours:?}").contains("hunter2"));
}

#[test]
fn a_hosted_run_that_is_dropped_has_failed() {
    let core = Core::new();
    let worker = core.worker().job(Job::hosted("a", ProcessType::Endless).tag(7)).start().unwrap();
    assert_eq!(worker.accept(None, Duration::ZERO).unwrap_err().kind(), ErrorKind::Timeout);
    core.command("a", Desired::Running);
    assert_eq!(worker.accept(Some("a"), None).unwrap().tag(), 7);
    core.settles("a", "failed");
}

#[test]
fn a_removed_process_can_be_stopped_and_goes_once_core_has_heard() {
    let core = Core::new();
    let waits = |run: &synapsys::Run| {
        run.wait_stop(None);
        Ok(())
    };
    let worker = core.worker().endless("a", waits).endless("b", waits).start().unwrap();
    core.run("a", "running");
    worker.remove("a").unwrap();
    core.run("b", "running");
    core.command("a", Desired::Stopping);
    until(|| (worker.status().unwrap().processes.len() == 1).then_some(()));
    core.settles("a", "idle");
    core.command("b", Desired::Stopping);
    core.settles("b", "idle");
    assert_eq!(worker.remove("a").unwrap_err().kind(), ErrorKind::Argument);
}

#[test]
fn closures_are_dropped_with_the_worker_even_if_they_hold_its_handle() {
    let (core, (sender, receiver)) = (Core::new(), mpsc::channel::<()>());
    let builder = core.worker();
    let handle = builder.shutdown_handle();
    let quit = move |_: &synapsys::Run| {
        handle.request();
        Ok(sender.send(())?)
    };
    let worker = builder.progressive("quit", quit).start().unwrap();
    core.command("quit", Desired::Running);
    worker.wait();
    drop(worker);
    assert_eq!(receiver.iter().count(), 1);
}

#[tokio::test]
async fn async_jobs_share_a_single_thread_with_their_host() {
    let (core, host) = (std::sync::Arc::new(Core::new()), std::thread::current().id());
    let worker = core
        .worker()
        .fail_fast(true)
        .endless_async("waits", move |run| async move {
            assert_eq!(std::thread::current().id(), host);
            run.stopped().await;
            Ok(writeln!(run.stdout(), "bye")?)
        })
        .progressive_async("panics", |_| async { panic!("on purpose") })
        .start()
        .unwrap();
    let (operator, handle) = (core.clone(), worker.shutdown_handle());
    std::thread::spawn(move || {
        operator.run("waits", "running");
        operator.run("panics", "failed");
        handle.request();
    });
    worker.shutdown_handle().await;
    worker.shutdown_async(Budget::Unlimited).await.unwrap();
    assert_eq!(core.lines("waits")[0], "bye");
    assert_eq!(core.lines("panics"), ["panicked: on purpose"]);
}

#[tokio::test]
async fn failing_to_start_and_dropping_are_safe_inside_a_runtime() {
    let core = std::sync::Arc::new(Core::new());
    let wrong = core.worker().core_url(format!("{}/wrong", core.url)).fail_fast(true).start();
    assert_eq!(wrong.unwrap_err().kind(), ErrorKind::Unreachable);

    let patient = core.worker().shutdown_timeout(Duration::from_secs(3600));
    let waits = |run: std::sync::Arc<synapsys::Run>| async move {
        run.stopped().await;
        Ok(())
    };
    let worker = patient.endless_async("a", waits).start().unwrap();
    let operator = core.clone();
    tokio::task::spawn_blocking(move || operator.run("a", "running")).await.unwrap();
    drop(worker);
    tokio::task::spawn_blocking(move || core.settles("a", "idle")).await.unwrap();
}

#[tokio::test]
async fn dropping_returns_while_a_removed_async_job_runs() {
    let core = std::sync::Arc::new(Core::new());
    let patient = core.worker().shutdown_timeout(Duration::from_secs(3600));
    let waits = |run: std::sync::Arc<synapsys::Run>| async move {
        run.stopped().await;
        Ok(())
    };
    let worker = patient.endless_async("a", waits).start().unwrap();
    let operator = core.clone();
    tokio::task::spawn_blocking(move || operator.run("a", "running")).await.unwrap();
    worker.remove("a").unwrap();
    drop(worker);
    tokio::task::spawn_blocking(move || core.settles("a", "idle")).await.unwrap();
}

#[test]
fn dropping_waits_for_a_shutdown_that_has_begun() {
    let core = Core::new();
    let (release, released) = mpsc::channel::<()>();
    let worker = core.worker().endless("a", move |_| Ok(released.recv()?)).start().unwrap();
    core.run("a", "running");
    worker.begin_shutdown(Budget::Unlimited).unwrap();
    let dropper = std::thread::spawn(move || drop(worker));
    core.settles("a", "stopping");
    assert!(!dropper.is_finished());
    release.send(()).unwrap();
    dropper.join().unwrap();
    assert_eq!(core.operator.find("a", None).unwrap().current_state, "idle");
}

#[test]
fn removed_processes_leave_a_standby_at_once_and_the_record_once_core_has_heard() {
    let (core, folder) = (Core::new(), tempfile::tempdir().unwrap());
    let start = || core.worker().state_dir(folder.path()).progressive("kept", |_| Ok(())).start();
    let (owner, standby) = (start().unwrap(), start().unwrap());
    assert_eq!(standby.status().unwrap().phase, Phase::Standby);
    for number in 0..31_000 {
        standby.register(Job::hosted(number.to_string(), ProcessType::Endless)).unwrap();
        standby.remove(&number.to_string()).unwrap();
    }
    assert_eq!(standby.status().unwrap().processes.len(), 1);

    owner.register(Job::new("gone", ProcessType::Progressive, |_| Ok(()))).unwrap();
    core.run("gone", "idle");
    owner.remove("gone").unwrap();
    let record = owner.config().unwrap().state_file("record").unwrap();
    until(|| {
        let lines = std::fs::read_to_string(&record).ok()?;
        lines.ends_with("{\"name\":\"gone\"}\n").then_some(())
    });
}

#[tokio::test]
async fn the_handle_of_a_worker_that_is_off_can_be_awaited() {
    let worker = Worker::builder().enabled(false).start().unwrap();
    let handle = worker.shutdown_handle();
    tokio::join!(worker.shutdown_handle().into_future(), async { handle.request() });
    assert_eq!(worker.status().unwrap().phase, Phase::Stopping);
}

#[test]
fn a_job_whose_runtime_ends_has_failed() {
    let (core, runtime) = (Core::new(), tokio::runtime::Runtime::new().unwrap());
    let job = || Job::task("a", ProcessType::Endless, |_| std::future::pending());
    assert_eq!(core.worker().job(job()).build().unwrap_err().kind(), ErrorKind::State);
    let _worker = core.worker().job(runtime.block_on(async { job() })).start().unwrap();
    core.run("a", "running");
    drop(runtime);
    core.settles("a", "failed");
    assert_eq!(core.lines("a"), ["its async runtime has shut down"]);
}

#[cfg(all(feature = "log", not(feature = "tracing")))]
#[test]
fn messages_go_to_the_log_crate() {
    struct Collector(mpsc::Sender<String>);
    impl log::Log for Collector {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }
        fn log(&self, record: &log::Record) {
            let _ =
                self.0.send(format!("{} {} {}", record.target(), record.level(), record.args()));
        }
        fn flush(&self) {}
    }
    let (sender, messages) = mpsc::channel();
    log::set_logger(Box::leak(Box::new(Collector(sender)))).unwrap();
    log::set_max_level(log::LevelFilter::Info);
    let _worker = Core::new().worker().worker_name("logged").start().unwrap();
    until(|| messages.try_iter().find(|it| it.starts_with("synapsys INFO worker \"logged\"")));
}
