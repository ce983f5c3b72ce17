#!/bin/sh
# Lists the functions that the library exports.
sed -n '/^typedef/d; s/^[a-z].*[ *]\(synapsys_[a-z_]*\)(.*/\1/p' "$(dirname "$0")/../include/synapsys_ffi.h"
