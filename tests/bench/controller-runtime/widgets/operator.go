// Package widgets has the benchmark's controllers. They run both in a process and as a plugin.
package widgets

import (
	"context"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/config"
)

func Options() ctrl.Options {
	scheme := runtime.NewScheme()
	utilruntime.Must(corev1.AddToScheme(scheme))
	return ctrl.Options{
		Scheme:     scheme,
		Cache:      cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
		Controller: config.Controller{MaxConcurrentReconciles: 4},
	}
}

// Setup adds the controllers that the arguments name, after the first.
func Setup(mgr ctrl.Manager) error {
	for position, name := range os.Args[2:] {
		if err := setups[position](context.Background(), mgr, name); err != nil {
			return err
		}
	}
	return nil
}
