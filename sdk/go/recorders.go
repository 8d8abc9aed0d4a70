package bulkhead

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	eventsv1client "k8s.io/client-go/kubernetes/typed/events/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/tools/record"

	"bulkhead.dev/go/internal/api"
)

// recorders are client-go's own, so events have the source, the API group and the aggregation that they always had.
type recorders struct {
	scheme  *runtime.Scheme
	core    record.EventBroadcaster
	grouped events.EventBroadcaster
}

func (r *recorders) GetEventRecorderFor(name string) record.EventRecorder {
	if r.core == nil {
		r.core = record.NewBroadcaster()
		r.core.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: corev1client.NewForConfigOrDie(api.Config()).Events("")})
	}
	return r.core.NewRecorder(r.scheme, corev1.EventSource{Component: name})
}

func (r *recorders) GetEventRecorder(name string) eventRecorder {
	if r.grouped == nil {
		r.grouped = events.NewBroadcaster(&events.EventSinkImpl{Interface: eventsv1client.NewForConfigOrDie(api.Config())})
		// It fails only once the broadcaster has been shut down.
		_ = r.grouped.StartRecordingToSinkWithContext(context.Background())
	}
	return r.grouped.NewRecorder(r.scheme, name).(eventRecorder)
}
