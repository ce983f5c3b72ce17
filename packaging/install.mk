# make install, uninstall and dist.

PREFIX ?= /usr/local
# Absolute, or relative to PREFIX.
LIBDIR ?= lib

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
MAJOR := $(firstword $(subst ., ,$(VERSION)))
DIST := libsynapsys-$(VERSION)-$(shell uname -s | tr A-Z a-z)-$(shell uname -m)

prefix = $(shell realpath -ms '$(PREFIX)')
libdir = $(if $(filter /%,$(firstword $(LIBDIR))),$(LIBDIR),$(prefix)/$(LIBDIR))
relative = $(shell realpath -ms --relative-to='$(1)' '$(2)')
bin = $(DESTDIR)$(prefix)/bin
share = $(DESTDIR)$(prefix)/share/synapsys
include_ = $(DESTDIR)$(prefix)/include
lib = $(DESTDIR)$(libdir)

# What the .pc files call the prefix. `dist` makes it relative to them.
PC_PREFIX ?= $(shell printf %s '$(prefix)' | sed 's/[&|]/\\&/g; s/ /\\\\ /g')
FILL_IN = sed -e 's|@VERSION@|$(VERSION)|; s|@MAJOR@|$(MAJOR)|; s|@PREFIX@|$(PC_PREFIX)|' \
	-e 's|@LIBDIR@|$${prefix}/$(call relative,$(prefix),$(libdir))|' \
	-e 's|@LIBDIR_TO_PREFIX@|$(call relative,$(libdir),$(prefix))|'
PC_FILES := synapsys.pc synapsys-static.pc
CMAKE_FILES := synapsys-config.cmake synapsys-config-version.cmake

.PHONY: install uninstall dist

# Root often has no Cargo, so `make && sudo make install` installs what `make` built.
install: $(if $(shell command -v $(CARGO)),all)
	install -d '$(bin)' '$(share)' '$(include_)' '$(lib)/pkgconfig' '$(lib)/cmake/synapsys'
	install -m 755 $(RELEASE)/synapsys $(RELEASE)/synapsys-devcore '$(bin)'
	install -m 644 packaging/synapsys.toml packaging/synapsys.service '$(share)'
	install -m 644 include/synapsys.h include/synapsys_ffi.h include/synapsys.hpp '$(include_)'
	install -m 755 $(RELEASE)/libsynapsys.so '$(lib)/libsynapsys.so.$(VERSION)'
	ln -sf libsynapsys.so.$(VERSION) '$(lib)/libsynapsys.so.$(MAJOR)'
	ln -sf libsynapsys.so.$(MAJOR) '$(lib)/libsynapsys.so'
	install -m 644 $(ARCHIVE) '$(lib)'
	ln -sf libsynapsys.a '$(lib)/libsynapsys-static.a'
	install -m 644 packaging/targets.cmake '$(lib)/cmake/synapsys'
	umask 022; for file in $(PC_FILES); do \
		$(FILL_IN) packaging/$$file.in > '$(lib)'/pkgconfig/$$file || exit; done
	umask 022; for file in $(CMAKE_FILES); do \
		$(FILL_IN) packaging/$$file.in > '$(lib)'/cmake/synapsys/$$file || exit; done

uninstall:
	rm -rf '$(share)'
	rm -f '$(bin)/synapsys' '$(bin)/synapsys-devcore' '$(include_)/synapsys.h' '$(include_)/synapsys.hpp'
	rm -f '$(include_)/synapsys_ffi.h'
	rm -f $(foreach suffix,a so so.$(MAJOR) so.$(VERSION),'$(lib)/libsynapsys.$(suffix)')
	rm -f '$(lib)/libsynapsys-static.a'
	rm -f $(foreach file,$(PC_FILES),'$(lib)/pkgconfig/$(file)')
	rm -f $(foreach file,$(CMAKE_FILES) targets.cmake,'$(lib)/cmake/synapsys/$(file)')
	if [ -d '$(lib)/cmake/synapsys' ]; then rmdir '$(lib)/cmake/synapsys'; fi

dist:
	rm -rf target/dist/$(DIST)
	$(MAKE) install DESTDIR= PREFIX=target/dist/$(DIST) LIBDIR=lib PC_PREFIX='$$$${pcfiledir}/../..'
	tar -C target/dist --owner=0 --group=0 -czf target/dist/$(DIST).tar.gz $(DIST)
	@echo target/dist/$(DIST).tar.gz
