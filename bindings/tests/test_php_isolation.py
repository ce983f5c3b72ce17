"""What a PHP run inherits from its worker, what it starts, and what it must leave alone."""

import os
import pty
import re
import signal
import socket
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import PATIENCE, ROOT, until
from harness.devcore import Devcore
from harness.programs import Program

Script = Callable[..., Program]
AUTOLOAD = f"""
    spl_autoload_register(function ($class) {{
        if (str_starts_with($class, 'Synapsys')) {{
            require '{ROOT}/bindings/php/src/' . substr($class, 9) . '.php';
        }}
    }});
"""
THROWING_HANDLER = "set_error_handler(fn ($level, $text) => throw new ErrorException($text));"


@pytest.fixture
def script(launch: Script, tmp_path: Path) -> Script:
    """Each program has an error handler that throws, also under `@`."""

    def script(code: str, before: tuple[str, ...] = (), **settings: object) -> Program:
        (tmp_path / "main.php").write_text(
            f"<?php {AUTOLOAD} {THROWING_HANDLER} $worker = new Synapsys\\Worker(); {code};"
            "echo $worker->runForever() ? '' : 'not in time';"
        )
        return launch(*before, "php", "main.php", **settings)

    return script


def said(core: Devcore, name: str, text: str) -> str:
    return until(lambda: [line for line in core.messages(name) if text in line], text)[0]


def is_dead(pid: int) -> bool:
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return True


def test_a_job_runs_and_waits_under_an_error_handler_that_throws(
    core: Devcore, script: Script
) -> None:
    program = script("""
        $worker->endless('job', function ($run) {
            pcntl_signal(SIGALRM, fn () => print("interrupted\\n"));
            pcntl_alarm(1);
            $run->waitStop();
        });
        $worker->progressive('warns', fn () => hex2bin('x'))
    """)
    core.start("job")
    core.start("warns", then="failed")
    program.prints("interrupted")
    core.stop("job")
    program.terminate()
    assert core.messages("job") == ["interrupted"]
    assert said(core, "warns", "ErrorException: hex2bin")


@pytest.mark.parametrize(
    "fault",
    [
        "$worker->afterFork(fn () => $GLOBALS['isBad'] && throw new Exception('outside'))",
        "$job = fn () => ob_start(fn () => throw new Exception('outside'))",
        "$job = fn () => register_shutdown_function(fn () => throw new Exception('outside'))",
        "$job = fn () => register_shutdown_function(fn () => eval('class A { use outside; }'))",
        """$job = fn () => throw new class ('outside') extends Exception {
            function __toString(): string { throw new Error(); }
        }""",
    ],
    ids=["hook", "buffer", "shutdown", "fatal in shutdown", "toString"],
)
def test_a_throw_outside_the_job_fails_that_run_alone(
    fault: str, core: Devcore, script: Script
) -> None:
    program = script(f"""
        $worker->afterFork(fn () => $GLOBALS['isBad'] = is_dir('first') || !mkdir('first'));
        $job = fn () => null;
        {fault};
        $worker->endless('other', function ($run) {{ echo "waiting\\n"; $run->waitStop(); }});
        $worker->progressive('bad', $job)
    """)
    core.start("other")
    program.prints("waiting")
    core.start("bad", then="failed")
    assert said(core, "bad", "outside")
    core.stop("other")
    program.terminate()


@pytest.mark.parametrize(
    ("ending", "state"),
    [
        ("", "idle"),
        ("throw new Exception()", "failed"),
        ("exit", "idle"),
        ("eval('function strlen() {}')", "failed"),
        ("register_shutdown_function(fn () => exit(3))", "failed"),
    ],
)
def test_a_job_runs_its_own_shutdown_functions_and_not_the_workers(
    ending: str, state: str, core: Devcore, script: Script
) -> None:
    program = script(f"""
        require 'Monolog/autoload.php';
        register_shutdown_function(fn () => print("the worker's\\n"));
        $stream = new Monolog\\Handler\\StreamHandler('php://stdout');
        $log = new Monolog\\Logger('app', [new Monolog\\Handler\\BufferHandler($stream)]);
        $worker->progressive('job', function () use ($log) {{
            register_shutdown_function(fn () => print("the job's\\n"));
            $log->info('buffered');
            {ending};
        }})
    """)
    core.start("job", then=state)
    program.terminate()
    assert said(core, "job", "buffered")
    assert [program.stdout.count(text) for text in ("the job's", "the worker's")] == [1, 1]


@pytest.mark.parametrize("redirection", ["", "2>&1", ">/dev/null 2>&1"])
def test_streams_that_the_worker_opened_reach_core(
    redirection: str, core: Devcore, script: Script
) -> None:
    program = script(
        """
        require 'Monolog/autoload.php';
        $log = new Monolog\\Logger('app', [new Monolog\\Handler\\StreamHandler('php://stderr')]);
        $log->info('before');
        [$out, $hidden] = [fopen('php://stdout', 'w'), fopen('/dev/null', 'w')];
        $worker->progressive('job', function () use ($log, $out, $hidden) {
            $log->info('logged');
            fwrite($out, "printed\\n");
            fwrite($hidden, "hidden\\n");
        })
        """,
        before=("sh", "-c", f'exec "$@" {redirection}', "sh"),
    )
    core.start("job", then="idle")
    program.terminate()
    assert core.messages("job", "info") == ["printed"]
    (logged,) = core.messages("job", "error")
    assert "app.INFO: logged" in logged


def test_a_job_says_nothing_on_the_workers_connection(core: Devcore, script: Script) -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        program = script(f"""
            class Client {{
                public $socket;
                function connect() {{
                    $this->socket = stream_socket_client('tcp://127.0.0.1:{server.getsockname()[1]}');
                }}
                function __destruct() {{
                    set_error_handler(fn () => true);
                    fwrite($this->socket, 'bye');
                    stream_socket_shutdown($this->socket, STREAM_SHUT_RDWR);
                }}
            }}
            [$kept, $own] = [new Client(), new Client()];
            $kept->connect();
            $worker->afterFork($own->connect(...));
            $worker->progressive('job', function () use ($kept, $own) {{
                fwrite($own->socket, 'job ');
                $own->__destruct();
                $kept->__destruct();
                exit;
            }});
            $worker->runForever();
            $own->connect();
            fwrite($kept->socket, 'worker ');
            exit
        """)
        core.start("job", then="idle")
        program.terminate()
        for expected in (b"worker bye", b"job bye"):
            with server.accept()[0] as peer:
                assert peer.recv(99, socket.MSG_WAITALL) == expected


def test_files_are_read_apart_and_logs_are_not_overwritten(
    core: Devcore, script: Script, tmp_path: Path
) -> None:
    (tmp_path / "input").write_text("abcdef")
    program = script("""
        [$input, $log] = [fopen('input', 'r'), fopen('log', 'w')];
        stream_set_read_buffer($input, 0);
        fread($input, 2);
        $worker->progressive('one', $job = fn () => fwrite($log, fread($input, 2)));
        $worker->progressive('two', $job)
    """)
    core.start("one", then="idle")
    core.start("two", then="idle")
    program.terminate()
    assert (tmp_path / "log").read_text() == "cdcd"


@pytest.mark.parametrize(
    ("compress", "name"), [("compressFiles", "a.phar"), ("compress", "a.phar.gz")]
)
def test_two_jobs_load_classes_from_one_compressed_phar(
    compress: str, name: str, core: Devcore, script: Script, tmp_path: Path
) -> None:
    build = f"""
        $phar = new Phar('a.phar');
        $phar->startBuffering();
        for ($n = 0; $n <= 200; $n++) {{
            $phar["C$n.php"] = "<?php class C$n {{}} //" . bin2hex(random_bytes(6000));
        }}
        $phar->stopBuffering();
        $phar->{compress}(Phar::GZ);
    """
    subprocess.run(["php", "-d", "phar.readonly=0", "-r", build], cwd=tmp_path, check=True)
    program = script(f"""
        require 'phar://{name}/C0.php';
        $held = fopen('phar://{name}/C0.php', 'r');
        foreach (['up' => range(1, 200), 'down' => range(200, 1)] as $name => $numbers) {{
            $worker->progressive($name, function () use ($name, $numbers) {{
                for (touch($name); !file_exists('up') || !file_exists('down'); usleep(100));
                foreach ($numbers as $n) {{
                    require "phar://{name}/C$n.php";
                    new ("C$n")();
                    usleep(100);
                }}
            }});
        }}
    """)
    core.start("up")
    core.start("down", then="idle")
    core.settles("up", "idle")
    program.terminate()
    assert program.stdout == ""


@pytest.mark.parametrize("ending", ["stop", "shutdown", "kill"])
def test_a_subprocess_ends_with_its_run(ending: str, core: Devcore, script: Script) -> None:
    deaf = "trap '' TERM;" if ending == "kill" else ""
    program = script(f"""
        $worker->progressive('job', fn () => passthru("{deaf} sleep 60 & echo pid $!; wait"));
        $worker->endless('later', fn ($run) => $run->waitStop())
    """)
    core.start("job")
    pid = int(said(core, "job", "pid").split()[1])
    core.start("later")
    if ending == "stop":
        core.stop("job")
    elif ending == "shutdown":
        program.terminate()
        assert core.process("job")["currentState"] == "failed"
    else:
        program.process.kill()
    until(lambda: is_dead(pid))


def test_a_stop_reaches_a_subprocess_with_a_group_of_its_own(core: Devcore, script: Script) -> None:
    command = "timeout 60 sh -c 'echo begun; exec sleep 60'; true"
    program = script(f'$worker->endless("job", fn () => passthru("{command}"))')
    core.start("job")
    program.prints("begun")
    core.stop("job")
    program.terminate()


def test_what_a_job_leaves_in_the_background_lives_on(
    core: Devcore, script: Script, tmp_path: Path
) -> None:
    wait = "for n in $(seq 200); do [ -e go ] && touch done && break; sleep 0.1; done"
    program = script(f"$worker->progressive('job', fn () => exec('({wait}) >/dev/null 2>&1 &'))")
    core.start("job", then="idle")
    program.terminate()
    (tmp_path / "go").touch()
    until((tmp_path / "done").exists)


def test_a_run_that_outlasts_the_shutdown_is_failed(core: Devcore, script: Script) -> None:
    program = script(
        "$worker->endless('deaf', function () { echo \"deaf\\n\"; for (;;) sleep(9); })",
        shutdown_timeout="2s",
    )
    core.start("deaf")
    program.prints("deaf")
    program.terminate()
    assert core.process("deaf")["currentState"] == "failed"
    assert said(core, "deaf", "shutdown-timeout")
    assert program.stdout.endswith("not in time") and not program.said("left running")


def test_a_job_may_set_up_the_terminal(core: Devcore, script: Script) -> None:
    ours, theirs = pty.openpty()
    # A session's leader takes the first terminal that it opens as its own.
    in_terminal = ("sh", "-c", f'exec "$@" <{os.ttyname(theirs)}', "sh")
    program = script(
        """
        fclose(fopen('/dev/tty', 'r'));
        $worker->progressive('job', fn () => passthru('stty -echo && echo set'))
        """,
        before=in_terminal,
    )
    core.start("job", then="idle")
    program.terminate()
    os.close(ours)
    os.close(theirs)
    assert core.messages("job") == ["set"]


def test_with_stdout_blocked_jobs_stop_and_memory_is_bounded(core: Devcore, script: Script) -> None:
    reader, writer = os.pipe()
    program = script(
        """
        $line = str_repeat('x', 9999) . "\\n";
        $worker->endless('prints', function ($run) use ($line) {
            while (!$run->waitStop(0.01)) echo $line;
        });
        $worker->progressive('floods', function () use ($line) {
            for ($n = 0; $n < 1200; $n++) echo $line;
        });
        register_shutdown_function(fn () => error_log('peak ' . memory_get_peak_usage()))
        """,
        stdout=writer,
    )
    core.start("prints")
    until(lambda: len(core.messages("prints")) > 10)
    core.stop("prints")
    core.start("floods", then="idle")
    program.terminate()
    os.close(reader)
    os.close(writer)
    assert program.said("stdout is blocked")
    assert int(re.search(r"peak (\d+)", program.stderr)[1]) < 8_000_000


def test_a_reader_that_keeps_reading_gets_every_byte(core: Devcore, script: Script) -> None:
    program = script(
        "$worker->progressive('job', fn () => print(str_repeat('x', 5_000_000)))",
        stdout=subprocess.PIPE,
    )
    core.command("job", "running")
    assert len(program.process.stdout.read(5_000_000)) == 5_000_000
    program.terminate()


def test_jobs_run_under_phpunit(launch: Script, tmp_path: Path) -> None:
    (tmp_path / "autoload.php").write_text(f"<?php {AUTOLOAD}")
    program = launch(
        "phpunit",
        "--do-not-cache-result",
        "--disallow-test-output",
        "--fail-on-risky",
        "--bootstrap=autoload.php",
        ROOT / "bindings/php/examples",
    )
    assert program.exit_code() == 0 and program.stdout.count("OK (2 tests") == 1, program.stdout


def test_a_rehearsal_tells_what_core_would_know(script: Script) -> None:
    program = script("""
        use Synapsys\\Testing;
        register_shutdown_function(fn () => print('end'));
        $waiting = Testing::start(function ($run) {
            $run->waitStop();
            echo $run->stopReason();
        });
        $exited = Testing::run(function () { echo "out\\n"; exit(3); });
        $deaf = Testing::start(function () { echo getmypid(), "\\n"; for (;;) sleep(9); });
        $deaf->waitForOutput('');
        $pid = (int) $deaf->output()[0];
        $refused = 0;
        foreach ([fn () => $deaf->stop(0.05), fn () => $deaf->waitForOutput('no', 0.05)] as $wait) {
            try { $wait(); } catch (RuntimeException) { $refused++; }
        }
        unset($deaf, $wait);
        echo json_encode([
            $exited->state, $exited->error, $exited->stdout,
            $waiting->stop()->output, $waiting->wait()->error, $refused, posix_kill($pid, 0),
        ]);
        exit
    """)
    program.succeeds()
    assert program.stdout == '["failed","exited with 3",["out"],["operator"],null,2,false]end'


@pytest.mark.parametrize("sockets", [["stdout"], ["stderr"], ["stdout", "stderr"]])
def test_streams_reach_core_when_the_workers_are_sockets(
    sockets: list[str], core: Devcore, script: Script
) -> None:
    ours, theirs = socket.socketpair()
    with ours, theirs:
        program = script(
            """
            [$out, $err] = [fopen('php://stdout', 'w'), fopen('php://stderr', 'w')];
            $worker->progressive('job', function () use ($out, $err) {
                echo "echo\\n";
                $lines = ["a\\n", "b\\n", "c\\n", "d\\n"];
                array_map(fwrite(...), [$out, STDOUT, $err, STDERR], $lines);
            })
            """,
            **dict.fromkeys(sockets, theirs),
        )
        core.start("job", then="idle")
        program.terminate()
    assert core.messages("job", "info") == ["echo", "a", "b"]
    assert core.messages("job", "error") == ["c", "d"]


@pytest.mark.parametrize("mode", ["w+", "r+", "c+", "a+", "w+b"])
@pytest.mark.parametrize("prefix", ["log", "php"])
def test_a_writable_file_shares_its_position_and_lock(
    mode: str, prefix: str, script: Script, tmp_path: Path
) -> None:
    program = script(
        f"""
        $file = fopen($path = tempnam(sys_get_temp_dir(), '{prefix}'), '{mode}');
        flock($file, LOCK_EX);
        foreach (['one ', 'two '] as $text) {{
            $job = fn () => flock($file, LOCK_EX | LOCK_NB) && fwrite($file, $text);
            Synapsys\\Testing::run($job);
        }}
        fwrite($file, 'worker');
        exit(file_get_contents($path))
        """,
        TMPDIR=tmp_path,
    )
    program.succeeds()
    assert program.stdout == "one two worker"


def test_a_run_gets_a_copy_of_a_tmpfile(script: Script) -> None:
    program = script("""
        fwrite($file = tmpfile(), 'worker');
        Synapsys\\Testing::run(fn () => fwrite($file, 'job'));
        exit(file_get_contents(stream_get_meta_data($file)['uri']))
    """)
    program.succeeds()
    assert program.stdout == "worker"


@pytest.mark.parametrize(
    ("job", "error"),
    [
        ("exit", ""),
        ("exit(3)", "exited with 3"),
        ("(new Fiber(fn () => exit(3)))->start()", "exited with 3"),
        ("register_shutdown_function(fn () => exit(4))", "exited with 4"),
        ("[register_shutdown_function(fn () => exit(4)), exit(3)]", "exited with 4"),
        ("[$run->onStop(fn () => exit(5)), posix_kill(getmypid(), SIGTERM)]", "exited with 5"),
    ],
)
def test_exit_leaves_the_workers_streams_and_objects_alone(
    job: str, error: str, script: Script
) -> None:
    program = script(f"""
        class Held {{ function __destruct() {{ touch('destructed'); }} }}
        function work() {{
            [$file, $held] = [tmpfile(), new Held()];
            gzwrite($zipped = gzopen('log.gz', 'w'), 'once');
            echo Synapsys\\Testing::run(fn ($run) => {job})->error;
            gzclose($zipped);
            echo json_encode([
                file_exists(stream_get_meta_data($file)['uri']),
                file_exists('destructed'),
                gzfile('log.gz'),
            ]);
        }}
        work();
        exit
    """)
    program.succeeds()
    assert program.stdout == error + '[true,false,["once"]]'


def test_a_job_dies_with_its_worker_though_a_fork_of_that_lives(
    core: Devcore, script: Script, tmp_path: Path
) -> None:
    program = script("""
        pcntl_signal(SIGUSR1, function () {
            if (pcntl_fork() === 0) {
                touch('forked');
                for ($n = 0; $n < 6000 && !file_exists('go'); $n++) usleep(10_000);
                Synapsys\\Native::libc()->_exit(0);
            }
        });
        $worker->endless('job', function () {
            passthru('sleep 60 & echo pids ' . getmypid() . ' $!; wait');
        })
    """)
    core.start("job")
    job, command = map(int, said(core, "job", "pids").split()[1:])
    program.process.send_signal(signal.SIGUSR1)
    until((tmp_path / "forked").exists)
    program.process.kill()
    until(lambda: is_dead(job))
    (tmp_path / "go").touch()
    until(lambda: is_dead(command))


def test_a_fork_of_a_job_that_throws_does_not_fail_the_run(core: Devcore, script: Script) -> None:
    program = script("""
        $worker->progressive('job', function () {
            pcntl_waitpid(pcntl_fork() ?: throw new Exception('in the fork'), $status);
            echo pcntl_wexitstatus($status);
        })
    """)
    core.start("job", then="idle")
    program.terminate()
    assert core.messages("job", "info") == ["255"]
    assert said(core, "job", "Exception: in the fork")


@pytest.mark.parametrize(
    ("version", "expected"), [("8.2", "forgotten"), ("99.0", "freed forgotten")]
)
def test_only_a_known_php_has_its_globals_written(
    version: str, expected: str, script: Script
) -> None:
    program = script(f"""
        class Held {{ function __destruct() {{ echo 'freed '; }} }}
        register_shutdown_function(fn () => print('called '), new Held());
        Synapsys\\ShutdownFunctions::forget('{version}');
        Synapsys\\ShutdownFunctions::call();
        echo 'forgotten';
        Synapsys\\Native::libc()->_exit(0)
    """)
    program.succeeds()
    assert program.stdout == expected
