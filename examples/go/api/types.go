// Package api has the Go types of the CRD in config/crd/bases. Change the two together.
package api

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// AddToScheme registers the types.
func AddToScheme(scheme *runtime.Scheme) error {
	version := schema.GroupVersion{Group: "example.bulkhead.dev", Version: "v1"}
	scheme.AddKnownTypes(version, &Greeting{}, &GreetingList{})
	metav1.AddToGroupVersion(scheme, version)
	return nil
}

// Greeting asks for a ConfigMap that greets someone.
type Greeting struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   GreetingSpec   `json:"spec"`
	Status GreetingStatus `json:"status,omitzero"`
}

// GreetingSpec says whom to greet.
type GreetingSpec struct {
	Name string `json:"name"`
}

// GreetingStatus has what the ConfigMap says.
type GreetingStatus struct {
	Message string `json:"message"`
}

// GreetingList is a list of Greetings.
type GreetingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []Greeting `json:"items"`
}

// DeepCopyObject must also copy each map, slice and pointer that the spec or the status gains.
func (g *Greeting) DeepCopyObject() runtime.Object {
	return &Greeting{TypeMeta: g.TypeMeta, ObjectMeta: *g.ObjectMeta.DeepCopy(), Spec: g.Spec, Status: g.Status}
}

// DeepCopyObject copies each item.
func (l *GreetingList) DeepCopyObject() runtime.Object {
	items := make([]Greeting, len(l.Items))
	for i := range items {
		items[i] = *l.Items[i].DeepCopyObject().(*Greeting)
	}
	return &GreetingList{TypeMeta: l.TypeMeta, ListMeta: *l.ListMeta.DeepCopy(), Items: items}
}
