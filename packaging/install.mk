# make install and uninstall.

PREFIX ?= /usr/local
# Absolute, or relative to PREFIX.
LIBDIR ?= lib

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
ABI := $(shell cat ffi/abi-version)

# The name that programs load the shared library by, its file, and what the static one needs.
ifeq ($(SYSTEM),Darwin)
SONAME := libsynapsys.$(ABI).dylib
VERSIONED := libsynapsys.$(ABI).$(VERSION).dylib
SYSTEM_LIBS := -framework Security -framework CoreFoundation
# The symbols stay inside.
INSTALL_SHARED := install -m 755
else
SONAME := libsynapsys.so.$(ABI)
VERSIONED := $(SONAME).$(VERSION)
SYSTEM_LIBS := -lpthread -ldl -lm
INSTALL_SHARED := packaging/split-symbols.sh
endif

# Make ignores a failure in `shell`, and an empty path would install into the root folder.
path = $(or $(shell packaging/path.sh $(1)),$(error packaging/path.sh failed for $(1)))
prefix = $(if $(strip $(PREFIX)),$(call path,'$(PREFIX)'),$(error PREFIX is empty; for the root folder, write PREFIX=/))
libdir = $(if $(filter /%,$(firstword $(LIBDIR))),$(LIBDIR),$(prefix)/$(LIBDIR))
relative = $(call path,'$(2)' '$(1)')
bin = $(DESTDIR)$(prefix)/bin
share = $(DESTDIR)$(prefix)/share/synapsys
doc = $(DESTDIR)$(prefix)/share/doc/synapsys
include_ = $(DESTDIR)$(prefix)/include
lib = $(DESTDIR)$(libdir)

# What the .pc files call the prefix. `dist` makes it relative to them.
PC_PREFIX ?= $(shell printf %s '$(prefix)' | sed 's/[&|]/\\&/g; s/ /\\\\ /g')
FILL_IN = sed -e 's|@VERSION@|$(VERSION)|; s|@PREFIX@|$(PC_PREFIX)|' \
	-e 's|@SONAME@|$(SONAME)|; s|@VERSIONED@|$(VERSIONED)|; s|@SYSTEM_LIBS@|$(SYSTEM_LIBS)|' \
	-e 's|@LIBDIR@|$${prefix}/$(call relative,$(prefix),$(libdir))|' \
	-e 's|@LIBDIR_TO_PREFIX@|$(call relative,$(libdir),$(prefix))|'
PC_FILES := synapsys.pc synapsys-static.pc
CMAKE_FILES := synapsys-config.cmake synapsys-config-version.cmake

# The files that match, less any that git does not track, if this is a checkout.
tracked = $(or $(shell git ls-files -- $(foreach pattern,$(1),'$(pattern)') 2>/dev/null),$(wildcard $(1)))
PAGES = $(call tracked,README.md CHANGELOG.md docs/*.md tools/probes/README.md)

.PHONY: install uninstall

# Root often has no Cargo, so `make && sudo make install` installs what `make` built.
INSTALL_BUILDS ?= $(if $(shell command -v $(CARGO)),all)
NOTICES ?= THIRD-PARTY-NOTICES.txt

install: $(INSTALL_BUILDS)
	install -d '$(bin)' '$(doc)' '$(share)' '$(include_)/synapsys' '$(lib)/pkgconfig' '$(lib)/cmake/synapsys'
	install -m 755 $(RELEASE)/synapsys $(RELEASE)/synapsys-devcore '$(bin)'
	install -m 644 packaging/synapsys.toml packaging/synapsys.service '$(share)'
	install -m 644 include/synapsys.h include/synapsys_ffi.h include/synapsys.hpp '$(include_)'
	install -m 644 $(call tracked,include/synapsys/*.hpp) '$(include_)/synapsys'
	packaging/copy-manual.sh '$(doc)' $(PAGES)
	install -m 644 LICENSE $(NOTICES) '$(doc)'
	$(INSTALL_SHARED) $(RELEASE)/$(SHARED) '$(lib)/$(VERSIONED)'
	ln -sf $(VERSIONED) '$(lib)/$(SONAME)'
	ln -sf $(SONAME) '$(lib)/$(SHARED)'
	install -m 644 $(ARCHIVE) '$(lib)'
	ln -sf libsynapsys.a '$(lib)/libsynapsys-static.a'
	install -m 644 packaging/targets.cmake '$(lib)/cmake/synapsys'
	umask 022; for file in $(PC_FILES); do \
		$(FILL_IN) packaging/$$file.in > '$(lib)'/pkgconfig/$$file || exit; done
	umask 022; for file in $(CMAKE_FILES); do \
		$(FILL_IN) packaging/$$file.in > '$(lib)'/cmake/synapsys/$$file || exit; done

uninstall:
	rm -rf '$(share)' '$(doc)' '$(include_)/synapsys'
	rm -f '$(bin)/synapsys' '$(bin)/synapsys-devcore' '$(include_)/synapsys.h' '$(include_)/synapsys.hpp'
	rm -f '$(include_)/synapsys_ffi.h'
	rm -f $(foreach file,libsynapsys.a $(SHARED) $(SONAME) $(VERSIONED),'$(lib)/$(file)')
	rm -f '$(lib)/libsynapsys-static.a' '$(lib)/libsynapsys.debug'
	rm -f $(foreach file,$(PC_FILES),'$(lib)/pkgconfig/$(file)')
	rm -f $(foreach file,$(CMAKE_FILES) targets.cmake,'$(lib)/cmake/synapsys/$(file)')
	if [ -d '$(lib)/cmake/synapsys' ]; then rmdir '$(lib)/cmake/synapsys'; fi
