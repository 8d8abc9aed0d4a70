package main

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/conversion"
)

var kind = schema.GroupKind{Group: "examples.bulkhead.dev", Kind: "WebApp"}

// WebApp is the version v1.
type WebApp struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec[Image] `json:"spec"`
	Status            *Status     `json:"status,omitempty"`
}

// OldWebApp is the version v1alpha1.
type OldWebApp struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec[string] `json:"spec"`
	Status            *Status      `json:"status,omitempty"`
}

type Spec[I any] struct {
	Image    I       `json:"image"`
	Replicas *uint16 `json:"replicas,omitempty"`
	Port     *uint16 `json:"port,omitempty"`
}

type Image struct {
	Repository string `json:"repository"`
	Tag        string `json:"tag"`
}

type Status struct {
	ReadyReplicas uint32 `json:"readyReplicas"`
}

func parseImage(reference string) Image {
	name, _, _ := strings.Cut(reference, "@")
	colon := strings.LastIndexByte(name, ':')
	if colon < 0 || strings.Contains(name[colon:], "/") || colon+1 == len(reference) {
		return Image{Repository: reference}
	}
	return Image{Repository: reference[:colon], Tag: reference[colon+1:]}
}

func (i Image) reference() string {
	if i.Tag == "" {
		return i.Repository
	}
	return i.Repository + ":" + i.Tag
}

func (*WebApp) Hub() {}

func (old *OldWebApp) ConvertTo(hub conversion.Hub) error {
	app := hub.(*WebApp)
	app.ObjectMeta, app.Status = old.ObjectMeta, old.Status
	app.Spec = Spec[Image]{parseImage(old.Spec.Image), old.Spec.Replicas, old.Spec.Port}
	return nil
}

func (old *OldWebApp) ConvertFrom(hub conversion.Hub) error {
	app := hub.(*WebApp)
	old.ObjectMeta, old.Status = app.ObjectMeta, app.Status
	old.Spec = Spec[string]{app.Spec.Image.reference(), app.Spec.Replicas, app.Spec.Port}
	return nil
}

func (w *WebApp) DeepCopyObject() runtime.Object {
	return &WebApp{w.TypeMeta, *w.DeepCopy(), w.Spec.clone(), clone(w.Status)}
}

func (old *OldWebApp) DeepCopyObject() runtime.Object {
	return &OldWebApp{old.TypeMeta, *old.DeepCopy(), old.Spec.clone(), clone(old.Status)}
}

func (s Spec[I]) clone() Spec[I] {
	return Spec[I]{s.Image, clone(s.Replicas), clone(s.Port)}
}

func clone[T any](pointer *T) *T {
	if pointer == nil {
		return nil
	}
	return new(*pointer)
}
