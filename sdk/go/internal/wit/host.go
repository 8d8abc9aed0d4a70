package wit

// Level is a case of the contract's log level.
type Level uint32

const (
	LevelError Level = iota
	LevelWarn
	LevelInfo
	LevelDebug
	LevelTrace
)

// LogEnabled says whether a line of this level would be kept.
func LogEnabled(level Level) bool { return logEnabled(uint32(level)) }

// Log takes its fields as names and values in turn.
func Log(level Level, message string, fields ...string) {
	defer begin().Unlock()
	pairs, count := lowerList(fields, record.text)
	logWrite(uint32(level), valid(message), pairs, count/2)
}

// Config is the JSON under `config` in the plugin's settings.
func Config() []byte {
	defer begin().Unlock()
	configGet(&out)
	return liftBytes(out[:])
}

// Report adds to a counter, sets a gauge, or counts a value in a histogram.
func Report(name string, labels []string, value float64) error {
	defer begin().Unlock()
	address, count := lowerList(labels, record.text)
	metricsReport(valid(name), address, count, value, &out)
	return failure()
}

// Forget removes one series.
func Forget(name string, labels []string) error {
	defer begin().Unlock()
	address, count := lowerList(labels, record.text)
	metricsForget(valid(name), address, count, &out)
	return failure()
}

//go:wasmimport bulkhead:controller/log@0.1.1 write
func logWrite(level uint32, message string, fields, count uint32)

//go:wasmimport bulkhead:controller/log@0.1.1 enabled
func logEnabled(level uint32) bool

//go:wasmimport bulkhead:controller/config@0.1.1 get
func configGet(out *reply)

//go:wasmimport bulkhead:controller/metrics@0.1.1 report
func metricsReport(name string, labels, count uint32, value float64, out *reply)

//go:wasmimport bulkhead:controller/metrics@0.1.1 forget
func metricsForget(name string, labels, count uint32, out *reply)
