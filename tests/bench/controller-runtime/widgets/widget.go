package widgets

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
)

// Widget is a custom resource. A scheme needs one Go type for each API group, and T is what tells them apart.
type Widget[T any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec   `json:"spec"`
	Status            Status `json:"status,omitzero"`
}

type Spec struct {
	Text   string `json:"text"`
	Source string `json:"source,omitempty"`
}

type Status struct {
	ObservedGeneration int64 `json:"observedGeneration"`
	Bytes              int   `json:"bytes"`
}

type WidgetList[T any] struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Widget[T] `json:"items"`
}

func (w *Widget[T]) DeepCopyObject() runtime.Object {
	clone := *w
	w.DeepCopyInto(&clone.ObjectMeta)
	return &clone
}

func (l *WidgetList[T]) DeepCopyObject() runtime.Object {
	clone := WidgetList[T]{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy(), Items: slices.Clone(l.Items)}
	for i := range l.Items {
		l.Items[i].DeepCopyInto(&clone.Items[i].ObjectMeta)
	}
	return &clone
}

type setupFunc func(context.Context, ctrl.Manager, string) error

// ten has a setup for each of ten distinct Widget types.
func ten[T any]() []setupFunc {
	return []setupFunc{
		setup[*[0]T], setup[*[1]T], setup[*[2]T], setup[*[3]T], setup[*[4]T],
		setup[*[5]T], setup[*[6]T], setup[*[7]T], setup[*[8]T], setup[*[9]T],
	}
}
