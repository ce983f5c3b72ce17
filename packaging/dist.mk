# The artefacts of a release, and what must be current in them.

MACHINE := $(shell uname -m)
DIST := libsynapsys-$(VERSION)-$(shell echo $(SYSTEM) | tr A-Z a-z)-$(MACHINE)
# A release is made in a copy of the last commit, by the scripts of that commit.
COMMITTED := target/committed
MAKE_DIST = CHECKOUT_TARGET='$(CURDIR)/target' FULLY_STATIC='$(FULLY_STATIC)' MAKE='$(MAKE)' $(COMMITTED)/packaging/dist.sh
VERSIONED_FILES := bindings/python/pyproject.toml bindings/ruby/libsynapsys.gemspec bindings/php/composer.json

.PHONY: committed dist dist-all test-dist test-dist-all notices version

committed:
	packaging/committed.sh $(COMMITTED)

$(TOOLS)/oldest-glibc:
	$(CONDA_CREATE) sysroot_linux-64=2.28

ifeq ($(SYSTEM),Linux)
dist: committed $(ZIG)
	$(MAKE_DIST) linux-$(MACHINE)
	@echo target/dist/$(DIST).tar.gz
else
dist: committed
	rm -rf target/dist/$(DIST)
	$(MAKE) -C $(COMMITTED) install DESTDIR= PREFIX='$(CURDIR)/target/dist/$(DIST)' LIBDIR=lib PC_PREFIX='$$$${pcfiledir}/../..'
	tar -C target/dist -czf target/dist/$(DIST).tar.gz $(DIST)
	@echo target/dist/$(DIST).tar.gz
endif

dist-all: committed $(ZIG) | $(CROSS_RUST)
	$(MAKE_DIST) linux-x86_64 linux-aarch64 static-x86_64 windows-x86_64

test-dist: dist devcore $(VENV)/.test | $(TOOLS)/oldest-glibc
	$(PYTEST) tests/shipped/test_dist.py

test-dist-all: dist-all devcore $(VENV)/.test | $(TOOLS)/oldest-glibc $(TOOLS)/windows-python
	$(WITH_WINE) $(PYTEST) tests/shipped/test_dist.py tests/shipped/test_dist_all.py

# Needs cargo-about. A test says when Cargo.lock has outdated the file.
notices:
	mkdir -p target && packaging/notices.sh > target/notices.txt
	tr -d '\r' < target/notices.txt > THIRD-PARTY-NOTICES.txt
	cp THIRD-PARTY-NOTICES.txt bindings/python

# Carries the version in Cargo.toml to the files that cannot read it from there.
version:
	$(CARGO) update --workspace
	$(CARGO) update --workspace --manifest-path fuzz/Cargo.toml
	for file in $(VERSIONED_FILES); do \
		sed -E '/^ *(spec\.|")?version/s/[0-9]+\.[0-9]+\.[0-9]+/$(VERSION)/' $$file > target/stamped && \
		cp target/stamped $$file || exit; done
	$(MAKE) header
