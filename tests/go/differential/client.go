package differential

// What the clients answer. Each check notes what it sees, and makes no claim about what is right.

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type checks struct {
	client.Client
	mgr ctrl.Manager
	ctx context.Context
}

func setupClient(mgr ctrl.Manager) error {
	tags := func(object client.Object) []string { return object.(*Probe).Spec.Tags }
	size := func(object client.Object) []string { return []string{fmt.Sprint(object.(*Probe).Spec.Size)} }
	must(mgr.GetFieldIndexer().IndexField(context.Background(), &Probe{}, "tag", tags))
	must(mgr.GetFieldIndexer().IndexField(context.Background(), &Probe{}, "size", size))
	early := mgr.GetClient().Get(context.Background(), keyOf("any"), &Probe{})
	done := false
	return ctrl.NewControllerManagedBy(mgr).For(&Probe{}).Complete(reconcile.Func(func(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
		if !done {
			done = true
			note("errors", "a read during setup: %v", early)
			c := checks{mgr.GetClient(), mgr, ctx}
			for _, check := range []func(){
				c.copies, c.indexes, c.forms, c.cacheOptions, c.writes, c.errors, c.managers, c.deletes, c.subresources, c.clientsets, c.events,
				resumes,
			} {
				try(check)
			}
			note("checks", "done")
		}
		return ctrl.Result{}, nil
	}))
}

func try(check func()) {
	defer func() {
		if cause := recover(); cause != nil {
			note("panic", "%v", cause)
		}
	}()
	check()
}

var must = utilruntime.Must

func (c checks) until(condition func() bool) {
	must(wait.PollUntilContextTimeout(c.ctx, 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return condition(), nil
	}))
}

// cached waits until the cache has an object as it is.
func (c checks) cached(object client.Object) {
	c.until(func() bool {
		seen := object.DeepCopyObject().(client.Object)
		return c.Get(c.ctx, client.ObjectKeyFromObject(object), seen) == nil && seen.GetResourceVersion() == object.GetResourceVersion()
	})
}

func (c checks) configMap(name string, data map[string]string) *corev1.ConfigMap {
	object := &corev1.ConfigMap{ObjectMeta: named(name), Data: data}
	must(c.Create(c.ctx, object))
	return object
}

func kindOf(object runtime.Object) string {
	return "[" + object.GetObjectKind().GroupVersionKind().Kind + "]"
}

func namesIn(list client.ObjectList) (names []string) {
	must(meta.EachListItem(list, func(item runtime.Object) error {
		names = append(names, item.(metav1.Object).GetName()+kindOf(item))
		return nil
	}))
	slices.Sort(names)
	return names
}

// classOf is what code branches on.
func classOf(err error) string {
	if err == nil {
		return "no error"
	}
	err = fmt.Errorf("wrapped: %w", err)
	if meta.IsNoMatchError(err) {
		return fmt.Sprint("NoMatch, not found: ", apierrors.IsNotFound(err))
	}
	if reason := apierrors.ReasonForError(err); reason != "" {
		return string(reason)
	}
	return err.Error()
}
