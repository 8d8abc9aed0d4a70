package widgets

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

const sourceIndex = "spec.source"

type reconciler[T any] struct {
	client.Client
	name string
}

func setup[T any](ctx context.Context, mgr ctrl.Manager, name string) error {
	version := schema.GroupVersion{Group: name + ".bench.bulkhead.dev", Version: "v1"}
	mgr.GetScheme().AddKnownTypeWithName(version.WithKind("Widget"), &Widget[T]{})
	mgr.GetScheme().AddKnownTypeWithName(version.WithKind("WidgetList"), &WidgetList[T]{})
	metav1.AddToGroupVersion(mgr.GetScheme(), version)

	r := &reconciler[T]{Client: mgr.GetClient(), name: name}
	watched := []client.Object{&Widget[T]{}, &corev1.ConfigMap{}}
	controller := ctrl.NewControllerManagedBy(mgr).Named(name).
		For(&Widget[T]{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&corev1.ConfigMap{})
	if fleet[name] != nil {
		source := func(object client.Object) []string { return []string{object.(*Widget[T]).Spec.Source} }
		if err := mgr.GetFieldIndexer().IndexField(ctx, &Widget[T]{}, sourceIndex, source); err != nil {
			return err
		}
		readers := handler.EnqueueRequestsFromMapFunc(r.readersOf)
		controller.Watches(&corev1.ConfigMap{}, readers).Watches(&corev1.Secret{}, readers)
		watched = append(watched, &corev1.Secret{})
	}
	for _, kind := range watched {
		if _, err := mgr.GetCache().GetInformer(ctx, kind); err != nil {
			return err
		}
	}
	return controller.Complete(r)
}

func (r *reconciler[T]) readersOf(ctx context.Context, source client.Object) (requests []ctrl.Request) {
	var widgets WidgetList[T]
	named := client.MatchingFields{sourceIndex: source.GetName()}
	if err := r.List(ctx, &widgets, client.InNamespace(source.GetNamespace()), named); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "cannot list Widgets")
	}
	for i := range widgets.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&widgets.Items[i])})
	}
	return requests
}

func (r *reconciler[T]) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var widget Widget[T]
	if err := r.Get(ctx, request.NamespacedName, &widget); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	data, err := r.wanted(ctx, &widget)
	if err != nil {
		return ctrl.Result{}, err
	}
	if err := r.ensureChild(ctx, &widget, data); err != nil {
		return ctrl.Result{}, err
	}
	status := statusOf(widget.Generation, data)
	if status == widget.Status {
		return ctrl.Result{}, nil
	}
	patch := client.MergeFrom(widget.DeepCopyObject().(client.Object))
	widget.Status = status
	return ctrl.Result{}, r.Status().Patch(ctx, &widget, patch)
}

func (r *reconciler[T]) wanted(ctx context.Context, widget *Widget[T]) (map[string]string, error) {
	if fleet[r.name] == nil {
		return greet(widget.Spec.Text), nil
	}
	var config corev1.ConfigMap
	var secret corev1.Secret
	key := client.ObjectKey{Namespace: widget.Namespace, Name: widget.Spec.Source}
	if err := errors.Join(r.Get(ctx, key, &config), r.Get(ctx, key, &secret)); err != nil {
		return nil, err
	}
	return derive(r.name, widget.Spec.Text, config.Data, secret.Data), nil
}

func (r *reconciler[T]) ensureChild(ctx context.Context, widget *Widget[T], data map[string]string) error {
	child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: widget.Namespace, Name: r.name + "-" + widget.Name}}
	_, err := controllerutil.CreateOrUpdate(ctx, r, child, func() error {
		child.Data = data
		return controllerutil.SetControllerReference(widget, child, r.Scheme())
	})
	return err
}
