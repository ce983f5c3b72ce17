//go:build !synapsys_static && !windows

package synapsys

// #cgo pkg-config: synapsys
import "C"
