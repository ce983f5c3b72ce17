//go:build cgo

package synapsys

import (
	"context"
	"io"
	"log/slog"
	"strconv"
	"time"
)

// An Option is a setting for [New]. It beats the setting's SYNAPSYS_ environment variable.
type Option func(*Worker) error

// WithLogger receives the library's messages, and the records of [Worker.Logger]. The default is
// [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(w *Worker) error {
		w.logger = logger
		return nil
	}
}

// WithRunHandler makes the handlers through which [Worker.Logger] writes to Core. Give it one that
// hides what the handler of your logger hides. It can put a masking writer around the one that it
// is given.
func WithRunHandler(handler func(io.Writer) slog.Handler) Option {
	return func(w *Worker) error {
		w.newRunHandler = handler
		return nil
	}
}

// WithBaseContext gives every run's context the values of this one. Its cancellation and deadline
// stop nothing; to end the worker with a context, give that to [Worker.Run].
func WithBaseContext(ctx context.Context) Option {
	return func(w *Worker) error {
		if ctx == nil {
			return explain(ErrArgument, "the base context is nil")
		}
		w.baseContext = context.WithoutCancel(ctx)
		return nil
	}
}

// WithSetting sets any setting by its key, such as "core-url".
func WithSetting(key, value string) Option {
	return func(w *Worker) error { return w.native.set(key, value) }
}

// WithCoreURL sets the address of Core. It is required.
func WithCoreURL(url string) Option {
	return WithSetting("core-url", url)
}

// WithWorkerName sets the worker's identity. It is required, and each replica needs its own.
func WithWorkerName(name string) Option {
	return WithSetting("worker-name", name)
}

// WithCoreToken sets the bearer token.
func WithCoreToken(token string) Option {
	return WithSetting("core-token", token)
}

// WithCoreTokenFile reads the token from a file, at the start and again whenever Core refuses it.
func WithCoreTokenFile(path string) Option {
	return WithSetting("core-token-file", path)
}

// WithHost sets the host that Core shows. The default is the machine's name.
func WithHost(host string) Option {
	return WithSetting("host", host)
}

// WithFramework sets the runtime that Core shows. The default is "go".
func WithFramework(framework string) Option {
	return WithSetting("framework", framework)
}

// WithEnabled with false makes the worker do nothing, and require nothing.
func WithEnabled(enabled bool) Option {
	return WithSetting("enabled", strconv.FormatBool(enabled))
}

// WithHeartbeatInterval sets the time between beats, in whole seconds. The default is 5s.
func WithHeartbeatInterval(interval time.Duration) Option {
	return WithSetting("heartbeat-interval", interval.String())
}

// WithConnectTimeout limits connecting to Core. The default is 2s.
func WithConnectTimeout(timeout time.Duration) Option {
	return WithSetting("connect-timeout", timeout.String())
}

// WithRequestTimeout limits a whole beat. The default is 5s.
func WithRequestTimeout(timeout time.Duration) Option {
	return WithSetting("request-timeout", timeout.String())
}

// WithShutdownTimeout limits a [Worker.Stop] whose context has no deadline. The default is 10s.
func WithShutdownTimeout(timeout time.Duration) Option {
	return WithSetting("shutdown-timeout", timeout.String())
}

// WithFailFast makes [Worker.Start] check that Core is healthy.
func WithFailFast(failFast bool) Option {
	return WithSetting("fail-fast", strconv.FormatBool(failFast))
}

// WithCaptureConsole with false sends no output to Core.
func WithCaptureConsole(capture bool) Option {
	return WithSetting("capture-console", strconv.FormatBool(capture))
}

// WithLogLevel filters the library's messages: "debug", "info", "warning", "error" or "silent".
func WithLogLevel(level string) Option {
	return WithSetting("log-level", level)
}

// WithLogTarget with "stderr" has the library write its messages itself, past the logger.
func WithLogTarget(target string) Option {
	return WithSetting("log-target", target)
}

// WithCAFile trusts the PEM certificates in a file, besides the system's.
func WithCAFile(path string) Option {
	return WithSetting("ca-file", path)
}

// WithClientCertFile names the PEM certificate to show to Core.
func WithClientCertFile(path string) Option {
	return WithSetting("client-cert-file", path)
}

// WithClientKeyFile names the PEM key of that certificate.
func WithClientKeyFile(path string) Option {
	return WithSetting("client-key-file", path)
}

// WithPromptReports sends an extra beat when something changes.
func WithPromptReports(prompt bool) Option {
	return WithSetting("prompt-reports", strconv.FormatBool(prompt))
}

// WithResyncTokens follows Core's tokens down after its database was reset. It is on by default.
func WithResyncTokens(resync bool) Option {
	return WithSetting("resync-tokens", strconv.FormatBool(resync))
}

// WithOutputShare limits the time that output may add to beats, in percent. The default is 20.
func WithOutputShare(percent int) Option {
	return WithSetting("output-share", strconv.Itoa(percent))
}

// WithStateDir names a folder on a local disk, for one owner among siblings and a record of runs.
// Without it they are kept in a default folder, and with "off" nowhere.
func WithStateDir(path string) Option {
	return WithSetting("state-dir", path)
}

// WithResume with false keeps endless processes from carrying on after a restart.
func WithResume(resume bool) Option {
	return WithSetting("resume", strconv.FormatBool(resume))
}
