//go:build controllerruntime24

package bulkhead

import "k8s.io/client-go/tools/events"

type eventRecorder = events.EventRecorder
