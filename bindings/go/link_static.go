//go:build synapsys_static

package synapsys

// #cgo pkg-config: synapsys-static
import "C"
