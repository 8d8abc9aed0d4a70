// Package webhooks is an operator with webhooks, metrics and HTTP requests, for tests/e2e/go.
package webhooks

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

var (
	v1 = schema.GroupVersion{Group: "webhooks.bulkhead.dev", Version: "v1"}
	v2 = schema.GroupVersion{Group: v1.Group, Version: "v2"}

	denials = prometheus.NewCounterVec(prometheus.CounterOpts{Name: "gadget_denials_total"}, []string{"reason"})
	fetched = prometheus.NewGauge(prometheus.GaugeOpts{Name: "gadget_fetched_bytes"})
	lengths = prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "gadget_metres", Buckets: []float64{1, 10}}, []string{"unit"})
)

func init() { metrics.Registry.MustRegister(denials, fetched, lengths) }

func Options() ctrl.Options {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(v1, &Gadget{}, &GadgetList{})
	scheme.AddKnownTypeWithName(v2.WithKind("Gadget"), &GadgetV2{})
	return ctrl.Options{Scheme: scheme}
}

func Setup(mgr ctrl.Manager) error {
	operator := operator{mgr.GetClient()}
	length := func(object client.Object) []string { return []string{fmt.Sprint(object.(*Gadget).Spec.Metres)} }
	if err := mgr.GetFieldIndexer().IndexField(context.Background(), &Gadget{}, "metres", length); err != nil {
		return err
	}
	if err := ctrl.NewWebhookManagedBy(mgr, &Gadget{}).WithDefaulter(operator).WithValidator(operator).Complete(); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&Gadget{}).Complete(reconcile.AsReconciler[*Gadget](operator, operator))
}

type operator struct{ client.Client }

func (operator) Default(_ context.Context, gadget *Gadget) error {
	if gadget.Spec.Metres == 0 {
		gadget.Spec.Metres = 7
	}
	return nil
}

func (o operator) ValidateCreate(ctx context.Context, gadget *Gadget) (admission.Warnings, error) {
	var same GadgetList
	if err := o.List(ctx, &same, client.MatchingFields{"metres": fmt.Sprint(gadget.Spec.Metres)}); err != nil || len(same.Items) == 0 {
		return admission.Warnings{"gadgets are for tests"}, err
	}
	denials.WithLabelValues("duplicate").Inc()
	duplicate := field.Duplicate(field.NewPath("spec", "metres"), gadget.Spec.Metres)
	return nil, apierrors.NewInvalid(v1.WithKind("Gadget").GroupKind(), gadget.Name, field.ErrorList{duplicate})
}

func (operator) ValidateUpdate(_ context.Context, before, after *Gadget) (admission.Warnings, error) {
	if before.Spec.Metres != after.Spec.Metres {
		return nil, fmt.Errorf("it stays at %d metres", before.Spec.Metres)
	}
	return nil, nil
}

func (operator) ValidateDelete(context.Context, *Gadget) (admission.Warnings, error) { return nil, nil }

// Reconcile posts the gadget's name to its URL, and keeps the reply in an annotation.
func (o operator) Reconcile(ctx context.Context, gadget *Gadget) (ctrl.Result, error) {
	if gadget.Spec.URL == "" || gadget.Annotations["reply"] != "" {
		return ctrl.Result{}, nil
	}
	response, err := http.Post(gadget.Spec.URL, "text/plain", strings.NewReader(gadget.Name))
	if err != nil {
		return ctrl.Result{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return ctrl.Result{}, err
	}
	fetched.Set(float64(len(body)))
	for _, metres := range []float64{0.5, float64(gadget.Spec.Metres), 40} {
		lengths.WithLabelValues("metres").Observe(metres)
	}
	before := client.MergeFrom(gadget.DeepCopyObject().(*Gadget))
	metav1.SetMetaDataAnnotation(&gadget.ObjectMeta, "reply", fmt.Sprintf("%d %s", response.StatusCode, body))
	return ctrl.Result{}, o.Patch(ctx, gadget, before)
}
