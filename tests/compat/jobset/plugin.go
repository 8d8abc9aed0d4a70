// Package jobset sets up the JobSet operator as its own main does, without certificates.
package jobset

import (
	"context"
	"errors"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	jobsetv1alpha2 "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	"sigs.k8s.io/jobset/pkg/controllers"
	"sigs.k8s.io/jobset/pkg/metrics"
	"sigs.k8s.io/jobset/pkg/webhooks"
)

func Options() ctrl.Options {
	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(batchv1.AddToScheme, corev1.AddToScheme, jobsetv1alpha2.AddToScheme)
	utilruntime.Must(groups.AddToScheme(scheme))
	return ctrl.Options{Scheme: scheme}
}

func Setup(mgr ctrl.Manager) error {
	metrics.Register()
	ctx := context.Background()
	// Its webhooks read these two kinds, which no controller watches.
	_, nodes := mgr.GetCache().GetInformer(ctx, &corev1.Node{})
	_, claims := mgr.GetCache().GetInformer(ctx, &corev1.PersistentVolumeClaim{})
	return errors.Join(
		nodes,
		claims,
		controllers.SetupJobSetIndexes(ctx, mgr.GetFieldIndexer()),
		controllers.SetupPodIndexes(ctx, mgr.GetFieldIndexer()),
		controllers.NewJobSetReconciler(mgr.GetClient(), mgr.GetScheme(), mgr.GetEventRecorder("jobset")).SetupWithManager(mgr),
		controllers.NewPodReconciler(mgr.GetClient(), mgr.GetScheme(), mgr.GetEventRecorder("pod")).SetupWithManager(mgr),
		webhooks.Setup(mgr),
	)
}
