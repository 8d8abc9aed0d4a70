// The benchmark's controllers on controller-runtime.
//
// Usage: peer ADDRESS CONTROLLER...
package main

import (
	"context"
	"net/http"
	"os"
	"sync/atomic"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"bulkhead.dev/bench/peer/widgets"
)

func main() {
	ctrl.SetLogger(zap.New())
	if err := run(ctrl.SetupSignalHandler(), os.Args[1]); err != nil {
		ctrl.Log.Error(err, "stopped")
		os.Exit(1)
	}
}

func run(ctx context.Context, address string) error {
	var synced atomic.Bool
	readyz := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !synced.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	rest := ctrl.GetConfigOrDie()
	rest.QPS = -1
	// On loopback, gzip would only cost it time.
	rest.DisableCompression = true
	options := widgets.Options()
	options.Metrics = metrics.Options{BindAddress: address, ExtraHandlers: map[string]http.Handler{"/readyz": readyz}}
	mgr, err := ctrl.NewManager(rest, options)
	if err != nil {
		return err
	}
	if os.Args[2] == "clusters" {
		err = addClusters(ctx, mgr)
	} else {
		err = widgets.Setup(mgr)
	}
	if err != nil {
		return err
	}
	// The manager starts this once the informers that exist by then have synced, and each setup has made its own.
	if err := mgr.Add(manager.RunnableFunc(func(context.Context) error { synced.Store(true); return nil })); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
