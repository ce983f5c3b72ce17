import json
import re
import shutil
from collections.abc import Callable
from pathlib import Path

import cffi
import pytest

from harness import RELEASE, ROOT, SHUT_DOWN, environment, until
from harness.devcore import Devcore
from harness.docs import commands
from harness.programs import Program

GEM = ROOT / "bindings/ruby"


@pytest.fixture
def script(launch):
    prelude = "require 'libsynapsys'; $stdout.sync = true; worker = Synapsys::Worker.new"
    return lambda code, **settings: launch(
        "ruby", "-w", "-I", GEM / "lib", "-e", prelude, "-e", code, LANG="C.UTF-8", **settings
    )


def test_the_gem_installs_and_runs_the_example(core, launch, shell, tmp_path):
    (install,) = commands("docs/ruby.md")
    shell(install, environment(GEM_HOME=tmp_path / "gems", CHECKOUT=ROOT))
    program = launch("ruby", GEM / "examples/worker.rb", GEM_HOME=tmp_path / "gems")
    core.start("report", then="idle")
    core.start("ticker")
    program.terminate()
    assert core.messages("report")[-1] == "page 3 of 3"
    assert (core.messages("ticker")[-1], program.stdout.count("page")) == (SHUT_DOWN, 3)


def test_the_declarations_match_the_header(script):
    ffi = cffi.FFI()
    ffi.cdef((ROOT / "include/synapsys_ffi.h").read_text())
    library = ffi.dlopen(str(RELEASE / "libsynapsys.so"))
    program = script("puts Synapsys.const_get(:Native)::SIGNATURES.to_json")
    program.succeeds()
    names = {"_Bool": "bool", "int32_t": "int32", "int64_t": "int64"}
    for name, declared in json.loads(program.stdout).items():
        function = ffi.typeof(getattr(library, f"synapsys_{name}"))
        assert [re.sub("string|buffer_in", "pointer", kind) for kind in declared] == [
            "pointer" if kind.kind in ("pointer", "function") else names.get(kind.cname, kind.cname)
            for kind in (function.result, *function.args)
        ]
    source = (GEM / "lib/libsynapsys/native.rb").read_text()
    for name, value in re.findall(r"^    (\w+) = (-?\d+)$", source, re.MULTILINE):
        assert getattr(library, "SYNAPSYS_" + name.removeprefix("STREAM_")) == int(value)


@pytest.mark.parametrize(
    ("body", "state", "said"),
    [
        ("raise 'böse'", "failed", r"-e:\d+:in .*böse \(RuntimeError\)"),
        ('raise "a\\0\\xff"', "failed", "RuntimeError"),
        ("raise NotImplementedError", "failed", "NotImplementedError"),
        ("exit 3", "failed", "exited with 3"),
        ("abort 'the ledger is locked'", "failed", "^the ledger is locked\nexited with 1$"),
        ("abort", "failed", "^exited with 1$"),
        ("Thread.exit", "failed", "its thread was killed"),
        ("run.out << 'done'; exit", "idle", "done"),
        ("run.logger.warn('careful')", "idle", "WARN -- job: careful"),
        ("$stdout = run.out; puts 'redirected'", "idle", "redirected"),
        ("run.err.printf('%d%%', 5)", "idle", "5%"),
        ("run.out.write('é'.encode('UTF-16LE'))", "idle", "é"),
        ("system('echo child', out: run.out)", "idle", "child"),
    ],
)
def test_how_a_job_ends(body, state, said, core, script):
    program = script(f"worker.progressive(' job ') {{ |run| {body} }}.run_forever")
    core.start("job", then=state)
    until(lambda: re.search(said, "\n".join(core.messages("job"))), said)
    program.terminate()


def test_a_stop_hook_unblocks_a_job_and_exit_shuts_down(core, script):
    program = script("""
        worker.endless(:blocked) do |run|
          queue = Queue.new
          run.on_stop { queue << 'woken' }
          puts 'waiting'
          run.out.puts queue.pop
        end
        worker.endless(:waits) { |run| run.wait_stop(Float::INFINITY) }.start
        $stdin.gets
    """)
    core.start("blocked")
    core.start("waits")
    program.prints("waiting")
    core.stop("blocked")
    program.send_line()
    program.succeeds()
    assert (core.messages("blocked"), core.messages("waits")) == (["woken"], [SHUT_DOWN])


def test_a_fork_exits_or_dies_and_leaves_the_worker_alone(core, script):
    program = script("""
        worker.progressive(:job) do |run|
          run.out.puts Process.wait2(fork { GC.start; exit 7 }).last.exitstatus
          reader, writer = IO.pipe
          child = fork { writer.puts; sleep }
          reader.gets
          Process.kill('TERM', child)
          run.out.puts Process.wait2(child).last.termsig
        end.run_forever
    """)
    for _ in range(2):
        core.start("job", then="idle")
        assert core.messages("job") == ["7", "15"]
    program.terminate()


def test_settings_errors_and_a_shutdown_that_runs_out_of_time(core, script):
    program = script("""
        [{ colour: 1 }, { heartbeat_interval: 5 }].each do |settings|
          Synapsys::Worker.new(**settings)
        rescue Synapsys::ConfigError => e
          warn e.message
        end
        worker = Synapsys::Worker.new(worker_name: 'named', capture_console: false)
        worker.endless(:deaf) { puts 'deaf'; sleep }.start
        warn worker.status['settings'].to_json
        $stdin.gets
        p worker.shutdown(0.1)
    """)
    core.start("deaf")
    program.prints("deaf")
    program.send_line()
    program.succeeds()
    settings = json.loads(program.says("{"))
    assert (settings["framework"], settings["worker-name"]) == ("ruby", "named")
    assert program.said("colour") and program.said("unit")
    assert program.stdout == "deaf\nfalse\n"


def test_a_failed_start_can_be_tried_again_but_not_in_a_fork(core, script):
    core.kill()
    program = script(
        """
        begin
          worker.endless(:job, &:wait_stop).start
        rescue Synapsys::Error
          puts 'refused'
        end
        $stdin.gets
        worker.start
        Process.wait(fork { worker.run_forever })
        worker.run_forever
        """,
        fail_fast="on",
    )
    program.prints("refused")
    core.up()
    program.send_line()
    assert "fork" in program.says("Synapsys::Error")
    core.start("job")
    program.terminate()


def test_a_job_that_is_refused_is_not_kept(script: Callable[[str], Program]) -> None:
    program = script("""
        Captured = Class.new
        def job_holding(captured) = proc { captured }
        worker.endless('taken') { nil }
        200.times do
          worker.endless('taken', &job_holding(Captured.new))
        rescue Synapsys::Error
          nil
        end
        GC.start
        puts ObjectSpace.each_object(Captured).count
    """)
    program.succeeds()
    # Ruby's collector scans the stack conservatively, so a few may stay.
    assert int(program.stdout) < 10


@pytest.mark.parametrize("runs_a_job", [False, True])
def test_a_worker_that_is_shut_down_leaves_nothing(
    runs_a_job: bool, core: Devcore, script: Callable[..., Program]
) -> None:
    program = script(f"""
        def held = [Dir.children('/proc/self/fd').size, Thread.list.size]
        GC.disable
        before = held
        kept = Array.new({1 if runs_a_job else 5}) do
          ended = Queue.new
          worker = Synapsys::Worker.new.progressive(:job) {{ ended << _1.out.to_io }}.start
          ended.pop if {str(runs_a_job).lower()}
          worker.tap(&:shutdown)
        end
        sleep 0.01 until held == before
        kept.each(&:request_shutdown)
        p kept.map {{ [_1.shutdown, _1.status['processes'].size] }}.uniq
        kept.first.start rescue puts $!.message
    """)
    if runs_a_job:
        core.start("job", then="idle")
    program.succeeds()
    assert program.stdout == "[[true, 1]]\nthe worker has been shut down\n"


@pytest.mark.parametrize("setting", ["fail_fast: true", "core_url: nil", "ca_file: 'missing'"])
def test_a_failed_start_leaves_nothing(
    setting: str, core: Devcore, script: Callable[..., Program]
) -> None:
    core.kill()
    code = f"""
        def held = [Dir.children('/proc/self/fd').size, Thread.list.size]
        GC.disable
        before = held
        20.times do
          Synapsys::Worker.new({setting}).endless(:job) {{ nil }}.start
          abort 'it started'
        rescue Synapsys::Error
          nil
        end
        sleep 0.01 until held == before
        GC.enable
        GC.start
        puts ObjectSpace.each_object(Synapsys::Worker).count
    """
    program = script(code, **({"core_url": ""} if "core_url" in setting else {}))
    program.succeeds()
    assert int(program.stdout) < 10


@pytest.mark.parametrize(
    "damage",
    [
        "reader, writer = IO.pipe; $stdout.reopen(writer); $stdout.sync = false; reader.close",
        "reader, writer = IO.pipe; $stdout.reopen(writer); reader.close",
        "$stdout.reopen('/dev/full'); $stdout.sync = false",
        "$stdout = File.open(File::NULL, 'w').tap(&:close); spawns = false",
    ],
)
def test_a_job_goes_on_when_stdout_is_broken(
    damage: str, core: Devcore, script: Callable[..., Program]
) -> None:
    program = script(f"""
        spawns = true
        {damage}
        worker.progressive(:job) do |run|
          run.out.puts 'one'
          system('true') if spawns
          run.out.flush.puts 'two'
        end.run_forever
    """)
    core.start("job", then="idle")
    program.terminate()
    assert core.messages("job") == ["one", "two"]


def test_a_bundled_library_that_cannot_load_names_glibc(
    launch: Callable[..., Program], tmp_path: Path
) -> None:
    shutil.copytree(GEM / "lib", tmp_path / "lib")
    # As on Alpine, a library that it needs is not there.
    library = (RELEASE / "libsynapsys.so").read_bytes().replace(b"libc.so.6\0", b"libc.so.0\0")
    (tmp_path / "lib/libsynapsys/libsynapsys.so").write_bytes(library)
    program = launch("ruby", "-I", "lib", "-e", "require 'libsynapsys'")
    assert program.exit_code() == 1
    assert program.said("needs glibc") and program.said("build the gem from source")
    assert program.said("libc.so.0")


@pytest.mark.parametrize("file", ["ruby/examples/ticker_test.rb", "tests/ruby_jobs_test.rb"])
def test_jobs_in_unit_tests(file: str, launch: Callable[..., Program]) -> None:
    program = launch("ruby", "-w", "-I", GEM / "lib", ROOT / "bindings" / file, core_url="")
    assert program.exit_code() == 0, program.stdout + program.stderr
    assert re.search(r"[1-9]\d* assertions, 0 failures, 0 errors, 0 skips", program.stdout)
    assert "libsynapsys/" not in "".join(program.said("warning"))


def test_hooks_that_block_do_not_hold_up_the_exit(script):
    program = script("""
        require 'libsynapsys/testing'
        hook_began = Queue.new
        job = Synapsys::Testing.start_job do |run|
          2.times { run.on_stop { hook_began << true and sleep } }
          run.out.puts 'ready'
          sleep
        end
        job.wait_for_output('ready')
        Thread.new { job.stop }
        hook_began.pop
    """)
    program.succeeds()


def test_a_fork_writes_to_core_through_the_pipe_and_a_logger_with_no_device_does_not(core, script):
    script("""
        worker.progressive('job') do |run|
          io = run.out.to_io
          Process.wait(fork { io.puts 'from the fork' })
          silent = Logger.new(nil)
          Synapsys.capture_log(silent)
          silent << "discarded\\n"
        end
        worker.run_forever
    """)
    core.start("job", then="idle")
    assert until(lambda: core.messages("job")) == ["from the fork"]


@pytest.mark.parametrize(
    "logger",
    [
        "Logger.new(Class.new { include Mask; def close; end }.new)",
        "Logger.new($stdout.dup.extend(Mask))",
        "Logger.new($stdout).tap { _1.instance_variable_get(:@logdev).extend(Mask) }",
        "Logger.new(IO.popen('tr -d 0-9', 'w'))",
        "Class.new(Logger) { def <<(_) = super('x'); def info(_) = super('x') }.new($stdout)",
    ],
    ids=["object", "io", "log device", "command", "subclass"],
)
def test_core_sees_nothing_that_a_loggers_device_masks(logger, core, script):
    script(f"""
        module Mask
          def write(text) = STDOUT.write(text.delete('0-9'))
        end
        logger = Synapsys.capture_log({logger})
        worker.progressive('job') do
          logger.info 'card 4111'
          logger << "card 4111\\n"
        end
        worker.run_forever
    """)
    core.start("job", then="idle")
    (notice,) = until(lambda: core.messages("job", "error"))
    assert "not copied" in notice
    assert not any("card" in line for line in core.messages("job"))
