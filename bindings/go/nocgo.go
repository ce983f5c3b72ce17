//go:build !cgo

package synapsys

// The compiler's complaint about this name is the only message that a package can give.
var _ = this_package_needs_cgo__set_CGO_ENABLED_to_1_and_install_a_C_compiler
