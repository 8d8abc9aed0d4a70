// Package decode reads objects from the JSON that the host gives.
package decode

import (
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
)

// Object replaces the whole of an object. As with client-go, a typed object is left without its kind. The operator's own
// types are decoded exactly as in a process.
func Object(text []byte, into runtime.Object) error {
	if dynamic, ok := into.(runtime.Unstructured); ok {
		var content map[string]any
		err := json.Unmarshal(text, &content)
		dynamic.SetUnstructuredContent(content)
		return err
	}
	value := reflect.ValueOf(into).Elem()
	value.SetZero()
	defer into.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	if IsBuiltIn(into) {
		if builtIn.Unmarshal(text, into) == nil {
			return nil
		}
		// jsoniter's errors quote the text, which may be a Secret's. So apimachinery says what is wrong.
		value.SetZero()
	}
	return json.Unmarshal(text, into)
}
