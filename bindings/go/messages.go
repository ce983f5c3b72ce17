package synapsys

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

const maxWaitingMessages = 10_000

type message struct {
	level slog.Level
	text  string
}

// courier hands messages to the logger on a goroutine of its own, so that a slow logger delays no
// command. That goroutine exists only while there is something to deliver.
type courier struct {
	logger func() *slog.Logger

	mutex   sync.Mutex
	waiting []message
	dropped int
	idle    chan struct{} // Nil, or closed when the goroutine ends.
}

func (c *courier) post(level slog.Level, text string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if len(c.waiting) == maxWaitingMessages {
		c.waiting = c.waiting[1:]
		c.dropped++
	}
	c.waiting = append(c.waiting, message{level, text})
	if c.idle == nil {
		c.idle = make(chan struct{})
		go func() {
			for next, ok := c.take(); ok; next, ok = c.take() {
				c.logger().Log(context.Background(), next.level, next.text)
			}
		}()
	}
}

func (c *courier) take() (next message, ok bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	switch {
	case c.dropped > 0:
		next = message{slog.LevelWarn, fmt.Sprintf("%s%d messages were dropped: the logger is too slow", prefix, c.dropped)}
		c.dropped = 0
	case len(c.waiting) > 0:
		next, c.waiting = c.waiting[0], c.waiting[1:]
	default:
		close(c.idle)
		c.idle = nil
		return next, false
	}
	return next, true
}

func (c *courier) flush(ctx context.Context, patience time.Duration) {
	c.mutex.Lock()
	idle := c.idle
	c.mutex.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-ctx.Done():
		case <-time.After(patience):
		}
	}
}
