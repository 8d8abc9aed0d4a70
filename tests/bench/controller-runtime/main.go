// The benchmark's controllers on controller-runtime.
//
// Usage: peer ADDRESS CONTROLLER...
package main

import (
	"context"
	"net/http"
	"os"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

func main() {
	ctrl.SetLogger(zap.New())
	if err := run(ctrl.SetupSignalHandler(), os.Args[1], os.Args[2:]); err != nil {
		ctrl.Log.Error(err, "stopped")
		os.Exit(1)
	}
}

func run(ctx context.Context, address string, controllers []string) error {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return err
	}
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
	mgr, err := ctrl.NewManager(rest, ctrl.Options{
		Scheme:     scheme,
		Cache:      cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
		Controller: config.Controller{MaxConcurrentReconciles: 4},
		Metrics:    metrics.Options{BindAddress: address, ExtraHandlers: map[string]http.Handler{"/readyz": readyz}},
	})
	if err != nil {
		return err
	}
	for position, name := range controllers {
		if name == "clusters" {
			err = addClusters(ctx, mgr)
		} else {
			err = setups[position](ctx, mgr, name)
		}
		if err != nil {
			return err
		}
	}
	// The manager starts this once the informers that exist by then have synced, and each setup has made its own.
	if err := mgr.Add(manager.RunnableFunc(func(context.Context) error { synced.Store(true); return nil })); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
