CARGO ?= cargo
PYTHON ?= python3
CFLAGS ?= -O2
# Tests mostly wait for beats, so more of them run at once than there are cores.
TEST_JOBS ?= 6
FUZZ_SECONDS ?= 300
SOAK_SECONDS ?= 300

RELEASE := target/release
VENV := target/venv
BUILD := $(CARGO) build --release --locked --target-dir target
WARNINGS := -Wall -Wextra -Wpedantic -Werror
LINK := -L$(RELEASE) -Wl,-rpath,'$(CURDIR)/$(RELEASE)' -lsynapsys -pthread
EXAMPLES := target/examples/worker target/examples/shell_daemon
C_SOURCES := $(filter-out include/synapsys.h src/%,$(shell git ls-files '*.c' '*.h' '*.cpp' '*.hpp' 2>/dev/null))

export PYTHONDONTWRITEBYTECODE := 1

.PHONY: all library devcore examples demo header test test-rust test-programs test-python fuzz soak lint format clean

all: library devcore

# Built apart, so that devcore's features do not end up in the library.
library:
	$(BUILD) --package synapsys

devcore:
	$(BUILD) --package devcore

examples: $(EXAMPLES)

target/examples/%: examples-c/%.c include/synapsys.h | library
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(WARNINGS) -Iinclude $< $(LINK) -o $@

demo: devcore examples
	@tools/demo.sh $(RELEASE)/synapsys-devcore target/examples/worker

header:
	UPDATE_HEADER=1 $(CARGO) test --lib committed_header

test: test-rust test-programs test-python

test-rust:
	$(CARGO) test --locked --lib --target-dir target

test-programs: all $(VENV)/.test
	$(VENV)/bin/pytest -n $(TEST_JOBS) --dist worksteal tests

test-python: all $(VENV)/.test
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --force-reinstall ./bindings/python
	$(VENV)/bin/pytest -n $(TEST_JOBS) --dist worksteal bindings/python/tests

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
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@

$(VENV)/.lint: .ci/requirements.txt $(VENV)/.test
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@

lint: $(VENV)/.lint
	$(CARGO) fmt --all --check
	$(CARGO) fmt --manifest-path fuzz/Cargo.toml --check
	$(CARGO) clippy --locked --manifest-path fuzz/Cargo.toml --target-dir target -- -D warnings
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(VENV)/bin/clang-format --dry-run --Werror $(C_SOURCES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy --strict $(addprefix bindings/python/,src examples hatch_build.py)

format: $(VENV)/.lint
	$(CARGO) fmt --all
	$(CARGO) fmt --manifest-path fuzz/Cargo.toml
	$(VENV)/bin/clang-format -i $(C_SOURCES)
	$(VENV)/bin/ruff format
	$(VENV)/bin/ruff check --fix

clean:
	rm -rf target
