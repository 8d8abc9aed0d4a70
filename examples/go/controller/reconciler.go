// Package controller keeps a ConfigMap for each Greeting. It is plain controller-runtime code.
package controller

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/greeter/api"
)

// GreetingReconciler may do what config/rbac/role.yaml allows.
type GreetingReconciler struct {
	client.Client
}

// SetupWithManager runs the reconciler for each Greeting, and again when its ConfigMap changes.
func (r *GreetingReconciler) SetupWithManager(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).For(&api.Greeting{}).Owns(&corev1.ConfigMap{}).Complete(r)
}

// Reconcile brings one Greeting's ConfigMap and status up to date.
func (r *GreetingReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var greeting api.Greeting
	if err := r.Get(ctx, request.NamespacedName, &greeting); err != nil || greeting.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	message := "Hello, " + greeting.Spec.Name + "!"

	child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: greeting.Namespace, Name: greeting.Name}}
	_, err := ctrl.CreateOrUpdate(ctx, r, child, func() error {
		child.Data = map[string]string{"message": message}
		return ctrl.SetControllerReference(&greeting, child, r.Scheme())
	})
	if err != nil || greeting.Status.Message == message {
		return ctrl.Result{}, err
	}
	greeting.Status.Message = message
	return ctrl.Result{}, r.Status().Update(ctx, &greeting)
}
