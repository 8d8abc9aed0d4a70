package wit

import (
	"errors"
	"time"
)

// Plugin is what the exports call.
var Plugin interface {
	Describe() (Manifest, error)
	Reconcile(controller string, key Key) Outcome
	Admit(webhook string, request []byte) Verdict
	Convert(object []byte, desiredAPIVersion string) ([]byte, error)
}

// Outcome is how a reconcile ends.
type Outcome struct {
	// It counts if it is positive and there is no error.
	RequeueAfter time.Duration
	Err          error
	Terminal     bool
}

// ErrNoCluster is what a call for the cluster fails with outside a reconcile or an admission review.
var ErrNoCluster = errors.New("a plugin cannot reach the cluster here: its Setup also runs where there is none")

var (
	// The handle of the call under way, or 0.
	cluster      uint32
	askedCluster bool
	reconciling  bool
)

// IsReconciling says whether this instance is for reconciles, rather than for describe or for reviews.
func IsReconciling() bool { return reconciling }

// AskedCluster says whether anything has been asked of the cluster so far, answered or not.
func AskedCluster() bool { return askedCluster }

func needCluster() error {
	askedCluster = true
	if cluster == 0 {
		return ErrNoCluster
	}
	return nil
}

func dropCluster() {
	clusterDrop(cluster)
	cluster = 0
}

//go:wasmexport bulkhead:controller/reconciler@0.1.1#describe
func describe(self uint32) uint32 {
	manifest, err := Plugin.Describe()
	defer begin().Unlock()
	defer manifestDrop(self)
	manifestSetSettingsSchema(self, manifest.SettingsSchema)
	if err != nil {
		return record{1}.text(err.Error()).store()
	}
	manifest.fill(self)
	return record{0, 0, 0}.store()
}

//go:wasmexport bulkhead:controller/reconciler@0.1.1#reconcile
func reconcile(context uint32) uint32 {
	outcome := Plugin.Reconcile(openContext(context))
	defer begin().Unlock()
	dropCluster()
	const done, requeueAfter, retry, terminal = 0, 1, 2, 3
	// The payload starts at the third word, and the largest one has six.
	switch {
	case outcome.Err != nil && outcome.Terminal:
		return record{terminal, 0}.text(outcome.Err.Error()).word(0, 0, 0, 0).store()
	case outcome.Err != nil:
		return record{retry, 0}.text(outcome.Err.Error()).word(0, 0, 0, 0).store()
	case outcome.RequeueAfter > 0:
		delay := milliseconds(outcome.RequeueAfter)
		return record{requeueAfter, 0, uint32(delay), uint32(delay >> 32), 0, 0, 0, 0}.store()
	}
	return record{done, 0, 0, 0, 0, 0, 0, 0}.store()
}

func openContext(context uint32) (controller string, key Key) {
	defer begin().Unlock()
	defer contextDrop(context)
	reconciling = true
	cluster = contextCluster(context)
	contextController(context, &out)
	controller = liftString(out[:])
	contextKey(context, &out)
	return controller, Key{Namespace: string(liftOptionalBytes(out[:])), Name: liftString(out[3:])}
}

//go:wasmimport bulkhead:controller/run@0.1.1 [method]context.controller
func contextController(self uint32, out *reply)

//go:wasmimport bulkhead:controller/run@0.1.1 [method]context.key
func contextKey(self uint32, out *reply)

//go:wasmimport bulkhead:controller/run@0.1.1 [method]context.cluster
func contextCluster(self uint32) uint32

//go:wasmimport bulkhead:controller/run@0.1.1 [resource-drop]context
func contextDrop(self uint32)

//go:wasmimport bulkhead:controller/types@0.1.1 [resource-drop]cluster
func clusterDrop(self uint32)
