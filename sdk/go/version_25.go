//go:build !controllerruntime24

package bulkhead

import "sigs.k8s.io/controller-runtime/pkg/recorder"

type eventRecorder = recorder.EventRecorder
