package bulkhead

import (
	"fmt"
	"os"
	"reflect"
	"slices"

	"github.com/go-logr/logr"

	"bulkhead.dev/go/internal/wit"
)

var (
	logger = logr.New(sink{})
	// While it is set, lines of the level info count as debug.
	quiet bool
)

// exit ends the instance, as such an error would end a process. The host then starts another.
func exit(err error, message string) {
	// The host gives the last error's message, without its fields, as the cause.
	logger.Error(nil, fmt.Sprintf("%s: %v", message, err))
	os.Exit(1)
}

// sink writes to the host's log. V(0) is info, V(1) is debug, and the rest is trace.
type sink struct {
	name   string
	fields []any
}

func levelOf(verbosity int) wit.Level {
	if quiet {
		verbosity = max(verbosity, 1)
	}
	return wit.LevelInfo + wit.Level(min(verbosity, 2))
}

func (sink) Init(logr.RuntimeInfo)      {}
func (sink) Enabled(verbosity int) bool { return wit.LogEnabled(levelOf(verbosity)) }

func (s sink) WithName(name string) logr.LogSink {
	if s.name != "" {
		name = s.name + "." + name
	}
	return sink{name, s.fields}
}

func (s sink) WithValues(fields ...any) logr.LogSink {
	return sink{s.name, slices.Concat(s.fields, fields)}
}

func (s sink) Info(verbosity int, message string, fields ...any) {
	s.write(levelOf(verbosity), message, fields)
}

func (s sink) Error(err error, message string, fields ...any) {
	if err != nil {
		fields = append([]any{"error", err}, fields...)
	}
	s.write(wit.LevelError, message, fields)
}

func (s sink) write(level wit.Level, message string, fields []any) {
	var texts []string
	if s.name != "" {
		texts = append(texts, "logger", s.name)
	}
	for _, it := range slices.Concat(s.fields, fields) {
		texts = append(texts, format(it))
	}
	wit.Log(level, message, texts...)
}

func format(value any) string {
	// A type may use MarshalLog to keep a part of itself out of the log.
	if marshaler, ok := value.(logr.Marshaler); ok && !isNilPointer(value) {
		if _, ok := value.(fmt.Stringer); !ok {
			value = marshaler.MarshalLog()
		}
	}
	return fmt.Sprintf("%+v", value)
}

func isNilPointer(value any) bool {
	it := reflect.ValueOf(value)
	return it.Kind() == reflect.Pointer && it.IsNil()
}
