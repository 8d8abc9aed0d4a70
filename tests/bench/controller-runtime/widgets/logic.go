package widgets

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// fleet has what each controller that reads a ConfigMap and a Secret makes of one of the ConfigMap's values.
var fleet = map[string]func(value, text string) string{
	"mirror": func(value, _ string) string { return value },
	"checksum": func(value, _ string) string {
		sum := sha256.Sum256([]byte(value))
		return hex.EncodeToString(sum[:])
	},
	"inventory": func(value, _ string) string { return strconv.Itoa(len(value)) },
	"search": func(value, text string) string {
		lacks := func(line string) bool { return !strings.Contains(line, text) }
		return strings.Join(slices.DeleteFunc(strings.Split(value, "\n"), lacks), "\n")
	},
	"preview": func(value, _ string) string {
		first, _, _ := strings.Cut(value, "\n")
		return first
	},
}

func greet(text string) map[string]string {
	return map[string]string{"message": "Hello, " + text + "!"}
}

func derive(controller, text string, config map[string]string, secret map[string][]byte) map[string]string {
	child := make(map[string]string, len(config)+1)
	for key, value := range config {
		child[key] = fleet[controller](value, text)
	}
	digest := sha256.New()
	for _, key := range slices.Sorted(maps.Keys(secret)) {
		digest.Write(secret[key])
	}
	child["secret"] = hex.EncodeToString(digest.Sum(nil))
	return child
}

func statusOf(generation int64, child map[string]string) Status {
	status := Status{ObservedGeneration: generation}
	for _, value := range child {
		status.Bytes += len(value)
	}
	return status
}
