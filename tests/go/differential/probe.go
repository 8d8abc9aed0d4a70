package differential

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var version = schema.GroupVersion{Group: "differential.bulkhead.dev", Version: "v1"}

type Probe struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec   `json:"spec"`
	Status            Status `json:"status,omitzero"`
}

type Spec struct {
	Size int      `json:"size,omitempty"`
	Tags []string `json:"tags,omitempty"`
}

type Status struct {
	Phase string `json:"phase,omitempty"`
}

type ProbeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Probe `json:"items"`
}

func (p *Probe) DeepCopyObject() runtime.Object {
	clone := *p
	p.DeepCopyInto(&clone.ObjectMeta)
	clone.Spec.Tags = slices.Clone(p.Spec.Tags)
	return &clone
}

func (l *ProbeList) DeepCopyObject() runtime.Object {
	clone := ProbeList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for _, item := range l.Items {
		clone.Items = append(clone.Items, *item.DeepCopyObject().(*Probe))
	}
	return &clone
}
