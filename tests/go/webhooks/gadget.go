package webhooks

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/conversion"
)

// Gadget is v1, which is the hub.
type Gadget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Metres int    `json:"metres,omitempty"`
		URL    string `json:"url,omitempty"`
	} `json:"spec"`
}

type GadgetV2 struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Centimetres int    `json:"centimetres,omitempty"`
		URL         string `json:"url,omitempty"`
	} `json:"spec"`
}

type GadgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Gadget `json:"items"`
}

func (*Gadget) Hub() {}

func (g *GadgetV2) ConvertTo(hub conversion.Hub) error {
	to := hub.(*Gadget)
	to.ObjectMeta = g.ObjectMeta
	to.Spec.Metres = g.Spec.Centimetres / 100
	to.Spec.URL = g.Spec.URL
	return nil
}

func (g *GadgetV2) ConvertFrom(hub conversion.Hub) error {
	from := hub.(*Gadget)
	g.ObjectMeta = from.ObjectMeta
	g.Spec.Centimetres = from.Spec.Metres * 100
	g.Spec.URL = from.Spec.URL
	return nil
}

func (g *Gadget) DeepCopyObject() runtime.Object {
	return &Gadget{g.TypeMeta, *g.DeepCopy(), g.Spec}
}

func (g *GadgetV2) DeepCopyObject() runtime.Object {
	return &GadgetV2{g.TypeMeta, *g.DeepCopy(), g.Spec}
}

func (l *GadgetList) DeepCopyObject() runtime.Object {
	clone := GadgetList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for _, item := range l.Items {
		clone.Items = append(clone.Items, *item.DeepCopyObject().(*Gadget))
	}
	return &clone
}
