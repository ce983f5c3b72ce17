package synapsys

// #include <synapsys.h>
import "C"

import "os"

// openEventFile gives no file, since Go's poller cannot watch an event on Windows.
func openEventFile(*C.synapsys_worker) (*os.File, error) {
	return nil, nil
}
