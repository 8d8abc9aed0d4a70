package differential

// What happens while no reconcile runs, and what Setup may and may not do.

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

const resyncPeriod = 2 * time.Second

func setupBackground(mgr ctrl.Manager) error {
	ticks := make(chan event.GenericEvent)
	ticker := manager.RunnableFunc(func(ctx context.Context) error {
		<-mgr.Elected()
		note("runnable", "reads the cache: %v", mgr.GetClient().List(ctx, &ProbeList{}))
		for count := range 3 {
			time.Sleep(200 * time.Millisecond)
			ticks <- event.GenericEvent{Object: &Probe{ObjectMeta: named(fmt.Sprint("tick-", count))}}
		}
		return nil
	})

	fail := make(chan error)
	failing := manager.RunnableFunc(func(context.Context) error { return <-fail })
	outliving := reconcile.Func(func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
		if request.Name == "fails" {
			fail <- errors.Join(errors.New("as planned"), mgr.GetClient().Delete(ctx, &Probe{ObjectMeta: named("fails")}))
			return ctrl.Result{}, nil
		}
		go func() {
			time.Sleep(300 * time.Millisecond)
			note("outlives", "goroutine: %v", mgr.GetClient().Get(ctx, request.NamespacedName, &Probe{}))
			time.AfterFunc(300*time.Millisecond, func() { note("outlives", "timer") })
		}()
		return ctrl.Result{}, nil
	})

	runs := 0
	counting := reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) {
		runs++
		note("resync", "run %d", runs)
		return ctrl.Result{}, nil
	})
	return errors.Join(
		mgr.Add(ticker),
		mgr.Add(failing),
		ctrl.NewControllerManagedBy(mgr).Named("ticks").
			WatchesRawSource(source.Channel(ticks, &handler.EnqueueRequestForObject{})).Complete(noting("ticks")),
		ctrl.NewControllerManagedBy(mgr).Named("outlives").For(&Probe{}).Complete(outliving),
		ctrl.NewControllerManagedBy(mgr).For(&corev1.PodTemplate{}).Complete(counting),
	)
}

// Its runnable notes the time for as long as it runs.
func setupBeats(mgr ctrl.Manager) error {
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		note("runnable", "starts")
		wait.UntilWithContext(ctx, func(context.Context) { note("beat", "%s", time.Now().Format(time.RFC3339Nano)) }, 100*time.Millisecond)
		return nil
	}))
}

// It watches each of two kinds only if the cluster has it.
func setupOptional(mgr ctrl.Manager) error {
	watching := ctrl.NewControllerManagedBy(mgr).For(&Probe{})
	var served []string
	for _, gvk := range []schema.GroupVersionKind{corev1.SchemeGroupVersion.WithKind("ServiceAccount"), absentGroup} {
		if _, err := mgr.GetRESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version); meta.IsNoMatchError(err) {
			continue
		} else if err != nil {
			return err
		}
		served = append(served, gvk.Kind)
		watching.Owns(blank(gvk))
	}
	return watching.Complete(reconcile.Func(func(_ context.Context, request ctrl.Request) (ctrl.Result, error) {
		note("optional", "%s with %v", request.Name, served)
		return ctrl.Result{}, nil
	}))
}

func blank(gvk schema.GroupVersionKind) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(gvk)
	return object
}

type onEveryReplica struct{ manager.RunnableFunc }

func (onEveryReplica) NeedLeaderElection() bool { return false }

func setupUnsupported(mgr ctrl.Manager) error {
	switch part {
	case "every-replica":
		// The plugin is to be refused even though the error is dropped.
		_ = mgr.Add(onEveryReplica{})
	case "typed-requests":
		nothing := reconcile.TypedFunc[string](func(context.Context, string) (ctrl.Result, error) { return ctrl.Result{}, nil })
		return builder.TypedControllerManagedBy[string](mgr).Named("typed").Complete(nothing)
	case "old-queue":
		return ctrl.NewControllerManagedBy(mgr).For(&Probe{}).WithOptions(controller.Options{UsePriorityQueue: new(false)}).Complete(noting(""))
	case "summary":
		metrics.Registry.MustRegister(prometheus.NewSummary(prometheus.SummaryOpts{Name: "probe_seconds"}))
	case "reads":
		return mgr.GetAPIReader().List(context.Background(), &ProbeList{})
	case "late":
		return ctrl.NewControllerManagedBy(mgr).For(&Probe{}).Complete(reconcile.Func(func(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
			_, err := corev1client.NewForConfigOrDie(mgr.GetConfig()).Secrets(namespace).Watch(ctx, metav1.ListOptions{})
			note("late", "%v", err)
			note("late", "%v", mgr.GetFieldIndexer().IndexField(ctx, &Probe{}, "late", nil))
			_, err = http.DefaultTransport.(*http.Transport).Clone().DialContext(ctx, "tcp", "database.invalid:5432")
			note("late", "%v", err)
			note("checks", "done")
			return ctrl.Result{}, nil
		}))
	case "unlisted-webhook":
		mgr.GetWebhookServer().Register("/validate", http.NotFoundHandler())
	}
	return nil
}
