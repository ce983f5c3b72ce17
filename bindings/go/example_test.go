package synapsys_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"libsynapsys.invalid/synapsys"
)

func ExampleWorker_Run() {
	// Without WithEnabled(false), the SYNAPSYS_ environment variables would say where Core is.
	worker, err := synapsys.New(synapsys.WithWorkerName("billing"), synapsys.WithEnabled(false))
	if err != nil {
		panic(err)
	}
	fmt.Println(worker.Register(synapsys.EndlessContext("listener", func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	})))

	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	fmt.Println(worker.Run(ctx))
	// Output:
	// <nil>
	// <nil>
}

func ExampleNew_error() {
	_, err := synapsys.New(synapsys.WithHeartbeatInterval(1500 * time.Millisecond))
	fmt.Println(errors.Is(err, synapsys.ErrConfig))
	fmt.Println(err)
	// Output:
	// true
	// [Synapsys] heartbeat-interval (SYNAPSYS_HEARTBEAT_INTERVAL) must be a positive number of whole seconds, such as 5s
}

func ExampleRunWriter() {
	body := func(ctx context.Context) error {
		_, err := fmt.Fprintln(synapsys.RunWriter(ctx, synapsys.Stdout), "run", synapsys.RunID(ctx))
		return err
	}
	// Called directly, as in a unit test, it writes to the console.
	_ = body(context.Background())
	// Output: run 0
}
