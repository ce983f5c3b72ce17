//go:build cgo

package synapsys

import (
	"encoding/json"
	"time"
)

// Config is the settings in force, without the token.
type Config struct {
	CoreURL           string        `json:"core-url"`
	WorkerName        string        `json:"worker-name"`
	CoreTokenFile     string        `json:"core-token-file"`
	Host              string        `json:"host"`
	Framework         string        `json:"framework"`
	Enabled           bool          `json:"enabled"`
	HeartbeatInterval time.Duration `json:"-"`
	ConnectTimeout    time.Duration `json:"-"`
	RequestTimeout    time.Duration `json:"-"`
	ShutdownTimeout   time.Duration `json:"-"`
	FailFast          bool          `json:"fail-fast"`
	CaptureConsole    bool          `json:"capture-console"`
	OutputShare       int           `json:"output-share"`
	LogLevel          string        `json:"log-level"`
	LogTarget         string        `json:"log-target"`
	CAFile            string        `json:"ca-file"`
	ClientCertFile    string        `json:"client-cert-file"`
	ClientKeyFile     string        `json:"client-key-file"`
	PromptReports     bool          `json:"prompt-reports"`
	ResyncTokens      bool          `json:"resync-tokens"`
	StateDir          string        `json:"state-dir"`
	Resume            bool          `json:"resume"`
}

// ProcessStatus is a snapshot of one process.
type ProcessStatus struct {
	Name         string
	Type         string // "endless" or "progressive".
	CurrentState string // "idle", "running", "stopping" or "failed".
	AckToken     int64
	RunID        int64    // 0 if there is none.
	ResumeDue    bool     // A run that a restart cut short waits to be resumed.
	LastOutcome  *Outcome // Nil until a run has ended. It outlasts a restart.
	Runs         int64    // Begun by this worker.
	Failures     int64
	LastDuration time.Duration `json:"-"` // 0 until one of those runs has ended.
}

// An Outcome is what became of a run.
type Outcome struct {
	RunID  int64
	Result string // "finished", "stopped" or "failed".
	Reason string // The start of the reason for a failure.
}

// Health says whether Core answers.
type Health struct {
	Phase       string    // "new", "started", "standby", "stopping" or "stopped".
	Connected   bool      // A standby counts as connected.
	LastError   string    // The cause of the last beat that failed.
	LastBeat    time.Time // When one last succeeded, or zero.
	Beats       int64
	FailedBeats int64
}

// Status returns the library's JSON account of its settings, connection, counters and processes.
// It works after the worker has stopped too, as do the methods that read parts of it.
func (w *Worker) Status() (json.RawMessage, error) {
	return w.native.status()
}

func (w *Worker) decodeStatus(into ...any) error {
	status, err := w.native.status()
	for _, target := range into {
		if err == nil {
			err = json.Unmarshal(status, target)
		}
	}
	return err
}

// Config returns the settings in force, or that [Worker.Start] would use.
func (w *Worker) Config() (Config, error) {
	var typed struct{ Settings Config }
	var plain struct{ Settings map[string]any }
	err := w.decodeStatus(&typed, &plain)
	config := &typed.Settings
	for key, field := range map[string]*time.Duration{
		"heartbeat-interval": &config.HeartbeatInterval,
		"connect-timeout":    &config.ConnectTimeout,
		"request-timeout":    &config.RequestTimeout,
		"shutdown-timeout":   &config.ShutdownTimeout,
	} {
		text, _ := plain.Settings[key].(string)
		*field, _ = time.ParseDuration(text)
	}
	return *config, err
}

// Processes returns every process, in the order of registration.
func (w *Worker) Processes() ([]ProcessStatus, error) {
	var status struct{ Processes []ProcessStatus }
	var rest struct {
		Processes []struct{ LastDurationMs int64 }
	}
	err := w.decodeStatus(&status, &rest)
	for index, process := range rest.Processes {
		status.Processes[index].LastDuration = time.Duration(process.LastDurationMs) * time.Millisecond
	}
	return status.Processes, err
}

// Health is for a health check.
func (w *Worker) Health() (Health, error) {
	var health Health
	rest := struct {
		Counters      *Health
		LastBeatAgeMs *int64
	}{Counters: &health}
	err := w.decodeStatus(&health, &rest)
	if rest.LastBeatAgeMs != nil {
		health.LastBeat = time.Now().Add(-time.Duration(*rest.LastBeatAgeMs) * time.Millisecond)
	}
	return health, err
}
