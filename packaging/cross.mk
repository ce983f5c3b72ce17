# Other platforms: their tools, and their tests. docs/platforms.md says what each needs.

TOOLS := target/tools
CROSS_RUST_VERSION := 1.94.0
CROSS := packaging/cross.sh
WINDOWS := x86_64-pc-windows-gnu
MUSL := x86_64-unknown-linux-musl
UNLINKED := x86_64-pc-windows-msvc aarch64-apple-darwin
ZIG := $(TOOLS)/packaging/.installed
CROSS_RUST := $(TOOLS)/cross-rust
CONDA_CREATE = micromamba create -qy -c conda-forge -p '$(CURDIR)/$@'
FULLY_STATIC := -Ctarget-feature=+crt-static -Clink-self-contained=no
WITH_WINE := tests/windows/with-wine

.PHONY: build-windows build-musl test-windows test-musl lint-platforms

$(ZIG): packaging/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@

$(CROSS_RUST):
	$(CONDA_CREATE) rust=$(CROSS_RUST_VERSION) rust-src $(addprefix rust-std-,$(UNLINKED) aarch64-unknown-linux-gnu)

$(TOOLS)/windows-python:
	$(CONDA_CREATE) --platform win-64 python=3.11

# The tests' builds are not optimised, which saves minutes. `make test-dist-all` runs optimised ones.
WINDOWS_CRATES := --package synapsys --package libsynapsys --features test-panic

build-windows: $(ZIG) | $(CROSS_RUST) $(TOOLS)/windows-python
	$(CROSS) $(WINDOWS) build $(WINDOWS_CRATES) --lib --example worker --test api

test-windows: build-windows devcore $(VENV)/.test
	TEST_PLATFORM=windows WINEPATH='Z:$(CURDIR)/target/cross/$(WINDOWS)/debug' \
	CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=wine $(WITH_WINE) sh -ec ' \
		$(CROSS) $(WINDOWS) test $(WINDOWS_CRATES) --test api; \
		$(PYTEST) -m "not unix" tests/windows/test_windows.py $(patsubst %,tests/test_%.py,c_api cpp checklist restarts)'

build-musl: $(ZIG) | $(CROSS_RUST)
	$(CROSS) $(MUSL) build --package libsynapsys --package synapsys-command
	$(CROSS) $(MUSL) rustc --package synapsys-command -- $(FULLY_STATIC)
	ln -sf libsynapsys.so target/cross/$(MUSL)/debug/libsynapsys.so.$(ABI)

test-musl: build-musl devcore $(VENV)/.test
	TEST_PLATFORM=musl $(PYTEST) -m 'not glibc' tests/musl/test_musl.py $(patsubst %,tests/test_%.py,c_api host checklist tls command command_jobs command_processes)

lint-platforms: | $(CROSS_RUST)
	$(CROSS) x86_64-pc-windows-msvc clippy --package libsynapsys -- -D warnings
	$(CROSS) aarch64-apple-darwin clippy --workspace -- -D warnings
