package api

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"bulkhead.dev/go/internal/wit"
)

// Kind is how the contract names a type.
func Kind(gvk schema.GroupVersionKind) wit.Kind {
	return wit.Kind{APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind}
}

// KindOf is the kind of an object, or of a list's items.
func KindOf(object runtime.Object, scheme *runtime.Scheme) (schema.GroupVersionKind, error) {
	gvk, err := apiutil.GVKForObject(object, scheme)
	if strings.HasSuffix(gvk.Kind, "List") && meta.IsListType(object) {
		gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	}
	return gvk, err
}

// encode writes an object as being of this kind, whatever its own fields say.
func encode(object runtime.Object, gvk schema.GroupVersionKind) ([]byte, error) {
	kind := object.GetObjectKind()
	defer kind.SetGroupVersionKind(kind.GroupVersionKind())
	kind.SetGroupVersionKind(gvk)
	return json.Marshal(object)
}

// keepKind returns a function that gives an object back the kind that it has now, if it has one.
func keepKind(object runtime.Object) func() {
	gvk := object.GetObjectKind().GroupVersionKind()
	return func() {
		if !gvk.Empty() {
			object.GetObjectKind().SetGroupVersionKind(gvk)
		}
	}
}
