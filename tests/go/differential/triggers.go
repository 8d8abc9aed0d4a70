package differential

// What runs a key, and what does not.

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Each pass makes one write and returns, so only its own writes take it further.
func setupPhases(mgr ctrl.Manager) error {
	c := mgr.GetClient()
	const finalizer = "differential.bulkhead.dev/phases"
	nextPhase := map[string]string{"": "One", "One": "Two", "Two": "Three"}
	return ctrl.NewControllerManagedBy(mgr).Named("phases").For(&Probe{}).Complete(reconcile.Func(
		func(ctx context.Context, request ctrl.Request) (_ ctrl.Result, err error) {
			if request.Name != "phases" {
				return
			}
			var probe Probe
			var done string
			switch err = c.Get(ctx, request.NamespacedName, &probe); {
			case apierrors.IsNotFound(err):
				done, err = "gone", nil
			case err != nil:
			case probe.DeletionTimestamp != nil:
				controllerutil.RemoveFinalizer(&probe, finalizer)
				done, err = "finalized", c.Update(ctx, &probe)
			case controllerutil.AddFinalizer(&probe, finalizer):
				done, err = "finalizer", c.Update(ctx, &probe)
			case nextPhase[probe.Status.Phase] != "":
				probe.Status.Phase = nextPhase[probe.Status.Phase]
				done, err = probe.Status.Phase, c.Status().Update(ctx, &probe)
			}
			if done != "" && err == nil {
				note("phases", "%s", done)
			}
			return
		}))
}

func setupEvents(mgr ctrl.Manager) error {
	c := mgr.GetClient()
	valueOf := func(object client.Object) string { return object.(*corev1.ConfigMap).Data["value"] }
	isWatched := predicate.NewPredicateFuncs(func(object client.Object) bool { return object.GetName() == "watched" })
	noteAndReject := predicate.Funcs{
		CreateFunc: func(it event.CreateEvent) bool {
			note("events", "create %s, initial %t", valueOf(it.Object), it.IsInInitialList)
			return false
		},
		UpdateFunc: func(it event.UpdateEvent) bool {
			note("events", "update %s to %s", valueOf(it.ObjectOld), valueOf(it.ObjectNew))
			return false
		},
		DeleteFunc: func(it event.DeleteEvent) bool {
			note("events", "delete %s", valueOf(it.Object))
			return false
		},
	}
	rejecting := ctrl.NewControllerManagedBy(mgr).Named("rejecting").WithEventFilter(isWatched).
		For(&corev1.ConfigMap{}, builder.WithPredicates(noteAndReject)).Complete(noting("rejected"))

	// Neither its own status nor the ConfigMap that it reads may run it again.
	guarded := ctrl.NewControllerManagedBy(mgr).Named("guarded").
		For(&Probe{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Complete(reconcile.Func(func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
			var probe Probe
			if err := c.Get(ctx, request.NamespacedName, &probe); err != nil || request.Name != "guarded" {
				return ctrl.Result{}, client.IgnoreNotFound(err)
			}
			if err := c.Get(ctx, keyOf("watched"), &corev1.ConfigMap{}); client.IgnoreNotFound(err) != nil {
				return ctrl.Result{}, err
			}
			before := client.MergeFrom(probe.DeepCopyObject().(*Probe))
			probe.Status.Phase = time.Now().String()
			defer note("guarded", "generation %d, has id %t", probe.Generation, controller.ReconcileIDFromContext(ctx) != "")
			return ctrl.Result{}, c.Status().Patch(ctx, &probe, before)
		}))
	_, err := mgr.GetCache().GetInformer(context.Background(), &corev1.ConfigMap{})
	return errors.Join(rejecting, guarded, err)
}

func setupOwners(mgr ctrl.Manager) error {
	child := &corev1.ServiceAccount{}
	forOwner := handler.EnqueueRequestForOwner(mgr.GetScheme(), mgr.GetRESTMapper(), &Probe{})
	byLabel := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []ctrl.Request {
		target, labelled := object.GetLabels()["maps-to"]
		var found corev1.ConfigMapList
		if err := mgr.GetClient().List(ctx, &found, client.HasLabels{"maps-to"}); err != nil || len(found.Items) == 0 || !labelled {
			return nil
		}
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Name: target}}}
	})
	return errors.Join(
		ctrl.NewControllerManagedBy(mgr).Named("controlling").For(&Probe{}).Owns(child).Complete(noting("controlling")),
		ctrl.NewControllerManagedBy(mgr).Named("every").For(&Probe{}).Owns(child, builder.MatchEveryOwner).Complete(noting("every")),
		ctrl.NewControllerManagedBy(mgr).Named("for_owner").Watches(child, forOwner).Complete(noting("for-owner")),
		ctrl.NewControllerManagedBy(mgr).Named("mapped").Watches(&corev1.ConfigMap{}, byLabel).Complete(noting("mapped")),
	)
}

// results is shared by two controllers.
type results struct {
	lock sync.Mutex
	runs map[string]int
}

func (r *results) Reconcile(_ context.Context, request ctrl.Request) (ctrl.Result, error) {
	r.lock.Lock()
	defer r.lock.Unlock()
	r.runs[request.Name]++
	run := r.runs[request.Name]
	note(request.Name, "run %d", run)
	failure := errors.New("as planned")
	switch {
	case request.Name == "terminal":
		return ctrl.Result{}, fmt.Errorf("wrapped: %w", reconcile.TerminalError(failure))
	case request.Name == "delayed-error" && run < 3:
		return ctrl.Result{RequeueAfter: time.Hour}, failure
	case request.Name == "panics" && run < 3:
		panic(failure)
	case request.Name == "requeues" && run < 3:
		return ctrl.Result{Requeue: true}, nil
	// By then the host has dropped the idle instances of any other plugin.
	case request.Name == "pauses" && run == 1:
		return ctrl.Result{RequeueAfter: 8 * time.Second}, nil
	// The first failures take 2.5 s. Unless the backoff is reset, the last ones would take 5 minutes.
	case request.Name == "backoff" && run == 10:
		return ctrl.Result{RequeueAfter: time.Millisecond}, nil
	case request.Name == "backoff" && run < 18:
		return ctrl.Result{}, failure
	// The default backoff would take hours.
	case request.Name == "limited" && run < 25:
		return ctrl.Result{}, failure
	}
	return ctrl.Result{}, nil
}

func setupResults(mgr ctrl.Manager) error {
	shared := &results{runs: map[string]int{}}
	labelled := func(value string) predicate.Predicate {
		return predicate.NewPredicateFuncs(func(object client.Object) bool { return object.GetLabels()["results"] == value })
	}
	steady := workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](time.Millisecond, 10*time.Millisecond)
	return errors.Join(
		ctrl.NewControllerManagedBy(mgr).Named("results").For(&Probe{}).WithEventFilter(labelled("default")).
			WithOptions(controller.Options{MaxConcurrentReconciles: 4}).Complete(shared),
		ctrl.NewControllerManagedBy(mgr).Named("limited").For(&Probe{}).WithEventFilter(labelled("limited")).
			WithOptions(controller.Options{RateLimiter: steady}).Complete(shared),
	)
}
