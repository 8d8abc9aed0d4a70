// Package differential is an operator that tests/e2e/go runs both as a process and as a plugin. It prints what it
// observes as notes, and the test compares those.
package differential

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// These are read as the package is initialised, as some operators do.
var (
	namespace = os.Getenv("NAMESPACE")
	part      = os.Getenv("PART")
)

func Options() ctrl.Options {
	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(
		appsv1.AddToScheme, authenticationv1.AddToScheme, autoscalingv1.AddToScheme,
		batchv1.AddToScheme, corev1.AddToScheme, eventsv1.AddToScheme,
	)
	utilruntime.Must(groups.AddToScheme(scheme))
	scheme.AddKnownTypes(version, &Probe{}, &ProbeList{})
	metav1.AddToGroupVersion(scheme, version)

	markSeen := func(object any) (any, error) {
		object.(client.Object).SetAnnotations(map[string]string{"transformed": "yes"})
		return object, nil
	}
	options := ctrl.Options{
		Scheme:  scheme,
		Metrics: metrics.Options{BindAddress: "0"},
		Client:  client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&batchv1.Job{}, &corev1.Pod{}}}},
		Cache: cache.Options{
			DefaultNamespaces: map[string]cache.Config{namespace: {}},
			ByObject: map[client.Object]cache.ByObject{
				&corev1.LimitRange{}:    {Label: labels.SelectorFromSet(labels.Set{"cached": "yes"}), Transform: markSeen},
				&corev1.ResourceQuota{}: {Transform: cache.TransformStripManagedFields()},
				&corev1.PodTemplate{}:   {SyncPeriod: new(resyncPeriod)},
			},
		},
	}
	if part == "pprof" {
		options.PprofBindAddress = ":6060"
	}
	if part == "lease" {
		options.LeaderElection = true
		options.LeaderElectionID = "bulkhead-differential"
		options.LeaderElectionNamespace = namespace
		options.RenewDeadline = new(4 * time.Second)
		options.RetryPeriod = new(time.Second)
	}
	return options
}

func Setup(mgr ctrl.Manager) error {
	switch part {
	case "triggers":
		return errors.Join(setupPhases(mgr), setupEvents(mgr), setupOwners(mgr), setupResults(mgr))
	case "background":
		return setupBackground(mgr)
	case "lease":
		return setupBeats(mgr)
	case "client":
		return setupClient(mgr)
	case "optional":
		return setupOptional(mgr)
	}
	return setupUnsupported(mgr)
}

func note(topic, format string, arguments ...any) {
	// A log may escape quotes.
	text := strings.NewReplacer(`"`, "'", namespace, "NAMESPACE").Replace(fmt.Sprintf(format, arguments...))
	fmt.Printf("<<%s: %s>>\n", topic, text)
}

// noting is a reconciler that only notes its keys.
func noting(topic string) reconcile.Reconciler {
	return reconcile.Func(func(_ context.Context, request ctrl.Request) (ctrl.Result, error) {
		note(topic, "%s", request)
		return ctrl.Result{}, nil
	})
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }

func keyOf(name string) client.ObjectKey { return client.ObjectKey{Namespace: namespace, Name: name} }
