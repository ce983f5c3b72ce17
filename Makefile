CARGO ?= cargo
GO ?= go
PYTHON ?= python3
CFLAGS ?= -O2
CXXFLAGS ?= -O2
# Tests mostly wait for beats, so more of them run at once than there are cores.
TEST_JOBS ?= 6
FUZZ_SECONDS ?= 300
SOAK_SECONDS ?= 300

RUST_VERSION := $(shell sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
SYSTEM := $(shell uname -s)
SHARED := libsynapsys.$(if $(filter Darwin,$(SYSTEM)),dylib,so)
RELEASE := target/release
ARCHIVE := target/static/libsynapsys.a
STAGE := $(CURDIR)/target/stage
VENV := target/venv
PIP := $(VENV)/bin/pip install --quiet --disable-pip-version-check
PYTEST := $(VENV)/bin/pytest -n $(TEST_JOBS) --dist worksteal
BUILD := CARGO='$(CARGO)' packaging/cargo-build.sh target
WARNINGS := -Wall -Wextra -Wpedantic -Werror
LINK := -L$(RELEASE) -Wl,-rpath,'$(CURDIR)/$(RELEASE)' -lsynapsys -pthread
IN_GO := cd bindings/go && PKG_CONFIG_PATH='$(STAGE)/lib/pkgconfig' $(if $(filter Darwin,$(SYSTEM)),DY)LD_LIBRARY_PATH='$(STAGE)/lib'
EXAMPLES := target/examples/worker target/examples/shell_daemon
# The suites that run under ThreadSanitizer as well.
SANITIZED_TESTS := $(patsubst %,tests/test_%.py,c_api cpp examples stdio_capture)
C_SOURCES := $(filter-out include/synapsys.h %/synapsys_ffi.h ffi/src/inline.h ffi/src/preamble.h,$(shell git ls-files '*.c' '*.h' '*.cpp' '*.hpp' 2>/dev/null))

export PYTHONDONTWRITEBYTECODE := 1

.PHONY: all library command devcore stage python-package examples demo probes header abi bench fuzz soak lint format clean
.PHONY: test test-rust test-programs test-python test-pythons test-frameworks test-ffi lint-ffi test-go test-posix test-oldest-rust
.PHONY: probes-for-tests other-probes test-ffi-frameworks test-sanitizers test-asan test-tsan

all: library $(ARCHIVE) command devcore

include packaging/install.mk packaging/cross.mk packaging/dist.mk

# Built apart, so that the programs' features do not end up in the library.
library:
	$(BUILD) --package libsynapsys

command:
	$(BUILD) --package synapsys-command

devcore:
	$(BUILD) --package devcore

$(RELEASE)/libsynapsys.a: library ;

$(ARCHIVE): $(RELEASE)/libsynapsys.a packaging/seal-archive.sh
	packaging/seal-archive.sh $< $@

# An installation inside target/, for pkg-config to find.
stage: all
	@$(MAKE) --silent install DESTDIR= PREFIX='$(STAGE)' LIBDIR=lib

examples: $(EXAMPLES)

target/examples/%: examples-c/%.c include/synapsys.h | library
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(WARNINGS) -Iinclude $< $(LINK) -o $@

demo: devcore examples
	@tools/demo.sh $(RELEASE)/synapsys-devcore target/examples/worker

probes: other-probes
	$(BUILD) --package synapsys --example probe
	cp $(RELEASE)/probe target/probe-rust

# The Rust probe is not optimised here, which saves minutes.
probes-for-tests: other-probes
	$(CARGO) build --locked --target-dir target --workspace --example probe
	cp target/debug/examples/probe target/probe-rust

# Go cannot tell that the archive has changed, so the old probe is removed first.
other-probes: stage target/probe-ruby target/probe-php
	$(CC) $(CFLAGS) $(WARNINGS) -Iinclude tools/probes/probe.c $(LINK) -o target/probe-c
	$(CXX) -std=c++17 $(CXXFLAGS) $(WARNINGS) -Iinclude tools/probes/probe.cpp $(LINK) -o target/probe-cpp
	rm -f target/probe-go
	$(IN_GO) $(GO) build -buildvcs=false -tags synapsys_static -o ../../target/probe-go ./internal/probe

target/probe-ruby: RUN := ruby -I"$$root/bindings/ruby/lib" "$$root/tools/probes/probe.rb"
target/probe-php: RUN := php "$$root/tools/probes/probe.php"
target/probe-ruby target/probe-php: Makefile | library
	printf '%s\n' '#!/bin/sh' 'root=$$(dirname "$$(realpath "$$0")")/..' \
		'LD_LIBRARY_PATH="$$root/$(RELEASE)" exec $(RUN)' > $@
	chmod +x $@

header:
	UPDATE_HEADER=1 $(CARGO) test --package libsynapsys committed_header

abi: library $(VENV)/.test
	$(VENV)/bin/python tests/test_abi.py

test: test-rust test-programs test-posix test-python test-go

# Some workers live in a test's own process, where the shell's settings would reach them.
unexport $(filter SYNAPSYS_%,$(.VARIABLES)) STATE_DIRECTORY
# A worker keeps a record by default, and none that make starts may keep it in the home folder.
export XDG_STATE_HOME := $(CURDIR)/target/state-home

test-rust:
	$(CARGO) test --locked --target-dir target --workspace --features synapsys/log

test-programs: test-asan probes-for-tests python-package
	$(PYTEST) tests $(addprefix --ignore=,$(SANITIZED_TESTS))

# To run nothing twice, name it in one command with `test`, which includes its first half.
test-sanitizers: test-asan test-tsan

# Every suite builds its programs with AddressSanitizer and UBSan, unless it is told otherwise.
test-asan: all $(VENV)/.test
	$(PYTEST) $(SANITIZED_TESTS)

# What only compiles, or runs no C, would be the same again.
test-tsan: all $(VENV)/.test
	TEST_PLATFORM=tsan $(PYTEST) -k 'not compile and not _rust_' tests/tsan/test_tsan.py $(SANITIZED_TESTS)

# The C API's tests again, on the paths that platforms without a futex take.
test-posix: all $(VENV)/.test
	$(CARGO) build --locked --package libsynapsys --features posix-only --target-dir target
	LD_LIBRARY_PATH='$(CURDIR)/target/debug' POSIX_ONLY=1 $(VENV)/bin/pytest -n $(TEST_JOBS) tests/test_c_api.py

# OLDEST_RUST is the folder of a toolchain of the version that Cargo.toml names.
test-oldest-rust:
	'$(OLDEST_RUST)/bin/rustc' --version | grep -F 'rustc $(RUST_VERSION).'
	RUSTC='$(OLDEST_RUST)/bin/rustc' '$(OLDEST_RUST)/bin/cargo' check --locked --workspace --target-dir target/oldest

python-package: all $(VENV)/.test
	$(PIP) --force-reinstall ./bindings/python

test-python: python-package
	$(PYTEST) bindings/python/tests

# PYTHONS are interpreters. Each gets the tests that need no other package.
test-pythons: all
	for python in $(PYTHONS); do \
		$$python --version && rm -rf target/venv-other && $$python -m venv target/venv-other && \
		target/venv-other/bin/pip install --quiet --disable-pip-version-check \
			pytest pytest-timeout pytest-xdist ./bindings/python && \
		target/venv-other/bin/pytest -n $(TEST_JOBS) --dist worksteal bindings/python/tests || exit; \
	done

# Inside real servers and packagers, and beside the official SDK.
test-frameworks: python-package
	$(PIP) -r bindings/python/frameworks/requirements.txt
	$(PYTEST) bindings/python/frameworks

# Ruby, PHP, LuaJIT, cffi and libuv. .ci/run names the packages that these two need.
test-ffi: all target/probe-ruby target/probe-php $(VENV)/.test
	$(PIP) cffi
	$(PYTEST) bindings/tests

# Ruby and PHP inside Rails, Symfony and Laravel, with a PostgreSQL that the tests start.
test-ffi-frameworks: all $(VENV)/.test
	$(PYTEST) bindings/frameworks

lint-ffi:
	rubocop --cache false bindings/ruby bindings/tests bindings/frameworks tools/probes/probe.rb
	ruby -e 'load Gem.bin_path("rbs", "rbs")' -- -r logger -r monitor -I bindings/ruby/sig validate --silent
	phpcs --standard=PSR12 --extensions=php bindings/php bindings/frameworks tools/probes/probe.php
	luacheck --quiet --std luajit bindings/lua

test-go: stage
	$(IN_GO) $(GO) test -timeout 3m -count=1 -race ./...
	$(IN_GO) GOEXPERIMENT=cgocheck2 $(GO) test -timeout 3m -count=1 -tags synapsys_static ./...

# About a quarter of an hour, on a machine that is otherwise idle. ONLY=idle picks measures by name.
bench: probes python-package
	$(PIP) -r bench/requirements.txt
	PYTHONPATH=tests $(VENV)/bin/python bench/run.py $(ONLY)
	$(if $(ONLY),,.ci/fleets ../shared)

# Needs a nightly toolchain and cargo-fuzz.
fuzz: fuzz-reply fuzz-lines

fuzz-%:
	@mkdir -p fuzz/corpus/$*
	$(CARGO) +nightly fuzz run --target-dir target/fuzz $* fuzz/corpus/$* fuzz/seeds/$* -- \
		-max_total_time=$(FUZZ_SECONDS) -verbosity=0 -print_funcs=0 -print_final_stats=1

soak: all
	$(PYTHON) tests/soak.py $(SOAK_SECONDS)

$(VENV)/.test: tests/requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) -r $<
	@touch $@

$(VENV)/.lint: .ci/requirements.txt $(VENV)/.test
	$(PIP) -r $<
	@touch $@

lint: stage $(VENV)/.lint
	$(CARGO) fmt --all --check
	$(CARGO) fmt --manifest-path fuzz/Cargo.toml --check
	$(CARGO) clippy --locked --manifest-path fuzz/Cargo.toml --target-dir target -- -D warnings
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(CARGO) clippy --locked --features posix-only,synapsys/log,synapsys/tracing -- -D warnings
	$(CARGO) clippy --locked --package synapsys --no-default-features --features ring -- -D warnings
	RUSTDOCFLAGS=-Dwarnings $(CARGO) doc --locked --no-deps --package synapsys
	$(VENV)/bin/clang-format --dry-run --Werror $(C_SOURCES)
	! gofmt -l bindings/go | grep .
	$(IN_GO) $(GO) vet ./...
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy --strict $(addprefix bindings/python/,src examples/worker.py examples/pool.py hatch_build.py)
	$(VENV)/bin/mypy --strict examples-ctypes tools/probes/probe.py
	$(VENV)/bin/mypy --strict --platform win32 bindings/python/src
	MYPYPATH=tests $(VENV)/bin/mypy --strict --allow-untyped-calls --follow-imports=silent bench

format: $(VENV)/.lint
	$(CARGO) fmt --all
	$(CARGO) fmt --manifest-path fuzz/Cargo.toml
	$(VENV)/bin/clang-format -i $(C_SOURCES)
	gofmt -w bindings/go
	$(VENV)/bin/ruff format
	$(VENV)/bin/ruff check --fix

clean:
	rm -rf target
