// Package plugin has the two functions that `bulkhead build-go` makes a plugin of.
package plugin

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"example.com/greeter/api"
	"example.com/greeter/controller"
)

// Options are those that a process would give ctrl.NewManager.
func Options() ctrl.Options {
	scheme := runtime.NewScheme()
	// Add each group that you use. client-go's scheme of all groups would make the plugin over half as large again.
	utilruntime.Must(corev1.AddToScheme(scheme))
	utilruntime.Must(api.AddToScheme(scheme))
	return ctrl.Options{Scheme: scheme, Cache: cache.Options{DefaultTransform: cache.TransformStripManagedFields()}}
}

// Setup adds the controllers, indexes and webhooks.
func Setup(mgr ctrl.Manager) error {
	return (&controller.GreetingReconciler{Client: mgr.GetClient()}).SetupWithManager(mgr)
}
