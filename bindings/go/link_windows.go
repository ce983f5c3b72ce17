package synapsys

// #cgo LDFLAGS: -lsynapsys
import "C"
