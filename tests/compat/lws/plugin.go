// Package lws sets up the LeaderWorkerSet operator as its own main does, without certificates and gang scheduling.
package lws

import (
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	disaggregatedsetv1 "sigs.k8s.io/lws/api/disaggregatedset/v1"
	leaderworkersetv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"
	"sigs.k8s.io/lws/pkg/controllers"
	"sigs.k8s.io/lws/pkg/controllers/disaggregatedset"
	"sigs.k8s.io/lws/pkg/webhooks"
	disaggregatedsetwebhook "sigs.k8s.io/lws/pkg/webhooks/disaggregatedset"
)

func Options() ctrl.Options {
	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(appsv1.AddToScheme, corev1.AddToScheme, leaderworkersetv1.AddToScheme, disaggregatedsetv1.AddToScheme)
	utilruntime.Must(groups.AddToScheme(scheme))
	return ctrl.Options{Scheme: scheme}
}

func Setup(mgr ctrl.Manager) error {
	recorder := mgr.GetEventRecorder("leaderworkerset")
	sets := &disaggregatedset.DisaggregatedSetReconciler{
		Client: mgr.GetClient(),
		Scheme: mgr.GetScheme(),
		Record: mgr.GetEventRecorder("disaggregatedset"),
	}
	return errors.Join(
		controllers.SetupIndexes(mgr.GetFieldIndexer()),
		controllers.NewLeaderWorkerSetReconciler(mgr.GetClient(), mgr.GetScheme(), recorder).SetupWithManager(mgr),
		controllers.NewPodReconciler(mgr.GetClient(), mgr.GetScheme(), recorder, nil).SetupWithManager(mgr),
		sets.SetupWithManager(mgr),
		webhooks.SetupLeaderWorkerSetWebhook(mgr),
		webhooks.NewPodWebhook(nil).Setup(mgr),
		disaggregatedsetwebhook.SetupDisaggregatedSetWebhook(mgr),
	)
}
