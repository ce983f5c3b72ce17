-- A worker for LuaJIT on Linux, whose jobs are coroutines. usage: luajit worker.lua [HEADER]
local ffi = require("ffi")
local header = assert(io.open(arg[1] or "/usr/local/include/synapsys_ffi.h"))
ffi.cdef(header:read("*a"))
header:close()
ffi.cdef([[
struct pollfd { int fd; short events, revents; };
struct timespec { long seconds, nanoseconds; };
int poll(struct pollfd *, unsigned long, int);
int clock_gettime(int, struct timespec *);
int sigaddset(void *, int);
int sigprocmask(int, const void *, void *);
int signalfd(int, const void *, int);
]])
local C, lib = ffi.C, ffi.load("libsynapsys.so.1")
local POLLIN, CLOCK_MONOTONIC, SIG_BLOCK, SIGINT, SIGTERM = 1, 1, 0, 2, 15

io.stdout:setvbuf("line")

local function now()
  local time = ffi.new("struct timespec")
  C.clock_gettime(CLOCK_MONOTONIC, time)
  return tonumber(time.seconds) + tonumber(time.nanoseconds) / 1e9
end

local function say(run, text)
  lib.synapsys_run_write(run, lib.SYNAPSYS_STDOUT, text .. "\n", #text + 1)
  print(text)
end

-- A job lets the others run by waiting here.
local function wait_stop(run, seconds)
  if not lib.synapsys_run_should_stop(run) then coroutine.yield(now() + seconds) end
  return lib.synapsys_run_should_stop(run)
end

local stop_reasons = {
  [lib.SYNAPSYS_STOP_OPERATOR] = "operator",
  [lib.SYNAPSYS_STOP_SHUTDOWN] = "shutdown",
  [lib.SYNAPSYS_STOP_HOST] = "host",
}

local jobs = {
  ticker = { type = lib.SYNAPSYS_ENDLESS, body = function(run)
    while not wait_stop(run, 0.5) do say(run, "tick") end
    say(run, "stop reason: " .. stop_reasons[lib.synapsys_run_stop_reason(run)])
  end },
  report = { type = lib.SYNAPSYS_PROGRESSIVE, body = function(run)
    local pages = assert(tonumber(os.getenv("PAGES") or 3), "PAGES is no number")
    for page = 1, pages do
      if wait_stop(run, 0) then return end
      say(run, "page " .. page)
    end
  end, on_stop = function(run)
    say(run, "the report was asked to stop")
  end },
}

local worker, failure = lib.synapsys_worker_new(), ffi.new("synapsys_error")
local waiting, running = {}, {}

local function check(result, message)
  if result == lib.SYNAPSYS_OK then return end
  io.stderr:write(ffi.string(message), "\n")
  os.exit(2)
end

-- The library says yes once, if there has been a stop and the run's end is not yet reported.
local function call_stop_hook(name)
  local run, hook = running[name].run, jobs[name].on_stop
  if not hook or not lib.synapsys_run_begin_stop_hook(run) then return end
  local ok, message = xpcall(hook, debug.traceback, run)
  if not ok then lib.synapsys_run_write_error(run, tostring(message)) end
  lib.synapsys_run_end_stop_hook(run)
end

local function resume(name)
  local task = running[name]
  local ok, value = coroutine.resume(task.thread, task.run)
  if coroutine.status(task.thread) ~= "dead" then
    task.wake_at = value
    return
  end
  -- A job that polls can end before its STOP event is read.
  call_stop_hook(name)
  if ok then
    lib.synapsys_run_complete(task.run)
  else
    lib.synapsys_run_fail(task.run, debug.traceback(task.thread, tostring(value)))
  end
  lib.synapsys_run_free(task.run)
  running[name] = nil
end

-- After a TIMEOUT, a BEGIN event says when to ask again.
local function begin_if_due(name)
  local run = waiting[name]
  if not run or lib.synapsys_run_wait_to_begin(run, 0) ~= lib.SYNAPSYS_OK then return end
  waiting[name] = nil
  running[name] = { run = run, thread = coroutine.create(jobs[name].body), wake_at = 0 }
end

local function launch(name)
  local run = ffi.new("synapsys_run *[1]")
  if lib.synapsys_worker_reserve(worker, name, 0, run) ~= lib.SYNAPSYS_OK then return end
  if lib.synapsys_run_confirm(run[0]) == lib.SYNAPSYS_OK then
    waiting[name] = run[0]
    begin_if_due(name)
  else
    lib.synapsys_run_free(run[0])
  end
end

-- Lua must not run in a signal handler, so signals come through a descriptor.
local signals = ffi.new("uint64_t[16]")
C.sigaddset(signals, SIGINT)
C.sigaddset(signals, SIGTERM)
C.sigprocmask(SIG_BLOCK, signals, nil)

check(lib.synapsys_worker_set(worker, "framework", "lua", failure), failure.message)
for name, job in pairs(jobs) do
  check(lib.synapsys_worker_register(worker, name, job.type, nil, nil, failure), failure.message)
end
check(lib.synapsys_worker_begin_start(worker, failure), failure.message)

local sources = ffi.new("struct pollfd[2]", {
  { lib.synapsys_worker_event_fd(worker), POLLIN }, { C.signalfd(-1, signals, 0), POLLIN },
})

local function run_jobs_and_wait()
  local wake_at = now() + 3600
  for name, task in pairs(running) do
    if task.wake_at <= now() then resume(name) end
    if running[name] then wake_at = math.min(wake_at, task.wake_at) end
  end
  C.poll(sources, 2, math.max(0, math.ceil((wake_at - now()) * 1000)))
  if sources[1].revents ~= 0 then
    sources[1].fd, sources[1].revents = -1, 0
    lib.synapsys_worker_request_shutdown(worker)
  end
end

local event = ffi.new("synapsys_event")
repeat
  local result = lib.synapsys_worker_next_event(worker, 0, event)
  local kind, name = result == lib.SYNAPSYS_OK and event.kind, ffi.string(event.text)
  if result == lib.SYNAPSYS_TIMEOUT then
    run_jobs_and_wait()
  elseif kind == lib.SYNAPSYS_EVENT_STARTED then
    check(event.level, event.text)
  elseif kind == lib.SYNAPSYS_EVENT_START then
    launch(name)
  elseif kind == lib.SYNAPSYS_EVENT_BEGIN then
    begin_if_due(name)
  elseif kind == lib.SYNAPSYS_EVENT_STOP and running[name] then
    call_stop_hook(name)
    running[name].wake_at = 0
  elseif kind == lib.SYNAPSYS_EVENT_SHUTDOWN then
    lib.synapsys_worker_begin_shutdown(worker, lib.SYNAPSYS_CONFIGURED_TIMEOUT)
  end
until kind == lib.SYNAPSYS_EVENT_FINISHED or result == lib.SYNAPSYS_CLOSED
lib.synapsys_worker_free(worker)
