package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"libsynapsys.invalid/synapsys"
)

func ticker(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(500 * time.Millisecond):
			fmt.Fprintln(synapsys.RunWriter(ctx, synapsys.Stdout), "tick")
		}
	}
}

func main() {
	worker, err := synapsys.New()
	if err != nil {
		log.Fatal(err)
	}
	report := func() error {
		worker.Logger("report").Info("page 3 of 3")
		return nil
	}
	err = worker.Register(synapsys.EndlessContext("ticker", ticker), synapsys.Progressive("report", report))
	if err != nil {
		log.Fatal(err)
	}
	ctx, restore := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer restore()
	if err := worker.Run(ctx); err != nil {
		log.Fatal(err)
	}
}
