package controller

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"example.com/greeter/api"
)

func TestTheConfigMapHasTheMessage(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), api.AddToScheme(scheme)); err != nil {
		t.Fatal(err)
	}
	greeting := &api.Greeting{ObjectMeta: metav1.ObjectMeta{Namespace: "demo", Name: "hello"}}
	greeting.Spec.Name = "Ada"
	cluster := fake.NewClientBuilder().WithScheme(scheme).WithObjects(greeting).WithStatusSubresource(greeting).Build()
	key := client.ObjectKeyFromObject(greeting)

	reconciler := &GreetingReconciler{Client: cluster}
	if _, err := reconciler.Reconcile(t.Context(), ctrl.Request{NamespacedName: key}); err != nil {
		t.Fatal(err)
	}

	var child corev1.ConfigMap
	if err := cluster.Get(t.Context(), key, &child); err != nil || child.Data["message"] != "Hello, Ada!" {
		t.Fatalf("the ConfigMap has %v, and the error is %v", child.Data, err)
	}
}
