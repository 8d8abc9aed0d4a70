// Package boot gives the program the arguments and the environment that its settings name.
//
// That has to happen before other packages are initialised: klog reads os.Args[0], and an operator may read a variable.
// Of the packages whose imports are ready, Go initialises first the one whose path sorts first. So this one imports
// nothing that klog does not, except wit.
package boot

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"

	"bulkhead.dev/go/internal/wit"
)

// Schema is the JSON Schema of the settings.
const Schema = `{
	"type": "object",
	"additionalProperties": false,
	"properties": {
		"env": {
			"description": "The operator's environment variables.",
			"type": "object",
			"additionalProperties": {"type": ["string", "number", "boolean"]}
		},
		"args": {"description": "The operator's arguments.", "type": "array", "items": {"type": "string"}},
		"fieldManager": {
			"description": "The field manager of a write that names none. A process has the name of its program.",
			"type": "string",
			"default": "manager"
		}
	}
}`

// Err says what is wrong with the settings, if anything.
var Err error

func init() {
	// This is what kubebuilder calls the program.
	os.Args = []string{"manager"}
	Err = apply(wit.Config())
}

func apply(config []byte) error {
	var settings struct {
		Env          map[string]any `json:"env"`
		Args         []string       `json:"args"`
		FieldManager string         `json:"fieldManager"`
	}
	decoder := json.NewDecoder(bytes.NewReader(config))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	if err := decoder.Decode(&settings); err != nil {
		return fmt.Errorf("its config takes env, args and fieldManager: %w", err)
	}
	if settings.FieldManager != "" {
		os.Args[0] = settings.FieldManager
	}
	os.Args = append(os.Args, settings.Args...)
	for name, value := range settings.Env {
		switch value.(type) {
		case string, json.Number, bool:
		default:
			return fmt.Errorf("env.%s must be a string, a number or a boolean", name)
		}
		if err := os.Setenv(name, fmt.Sprint(value)); err != nil {
			return fmt.Errorf("env.%s: %w", name, err)
		}
	}
	return nil
}
