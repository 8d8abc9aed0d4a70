package decode

import (
	"reflect"
	"strings"
	"time"
	"unsafe"

	jsoniter "github.com/json-iterator/go"
	"github.com/modern-go/reflect2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// A process gets the built-in kinds as protobuf. apimachinery's JSON decoder would take several times as long, so they
// get this one, which structured-merge-diff links anyway.
var builtIn = jsoniter.Config{CaseSensitive: true}.Froze()

// IsBuiltIn says whether an object is of one of Kubernetes' own Go types.
func IsBuiltIn(object runtime.Object) bool {
	return strings.HasPrefix(reflect.TypeOf(object).Elem().PkgPath(), "k8s.io/api/")
}

// Every object has these types. Without their own decoders, one would go through reflection for each entry, and the
// other through encoding/json.
func init() {
	builtIn.RegisterExtension(jsoniter.DecoderExtension{
		reflect2.TypeOf(map[string]string{}): decoder[map[string]string](readStrings),
		reflect2.TypeOf(metav1.Time{}):       decoder[metav1.Time](readTime),
	})
}

// decoder reads any value of its type but null.
type decoder[T any] func(*jsoniter.Iterator) T

// Decode is given a pointer to the type that the decoder was registered for.
func (read decoder[T]) Decode(into unsafe.Pointer, from *jsoniter.Iterator) {
	if !from.ReadNil() {
		*(*T)(into) = read(from)
	}
}

func readStrings(from *jsoniter.Iterator) map[string]string {
	entries := map[string]string{}
	from.ReadMapCB(func(from *jsoniter.Iterator, key string) bool {
		entries[key] = from.ReadString()
		return from.Error == nil
	})
	return entries
}

func readTime(from *jsoniter.Iterator) metav1.Time {
	parsed, err := time.Parse(time.RFC3339, from.ReadString())
	if err != nil {
		from.ReportError("readTime", "not a time")
	}
	return metav1.NewTime(parsed.Local())
}
