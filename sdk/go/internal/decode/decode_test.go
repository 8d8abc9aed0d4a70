package decode

import (
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/randfill"
)

func TestEveryBuiltInKindReadsAsWithApimachinery(t *testing.T) {
	if !IsBuiltIn(&corev1.Pod{}) || IsBuiltIn(&metav1.Status{}) {
		t.Fatal("the built-in kinds are not told from others")
	}
	for gvk, kind := range scheme.Scheme.AllKnownTypes() {
		blank := func() runtime.Object { return reflect.New(kind).Interface().(runtime.Object) }
		if !IsBuiltIn(blank()) || strings.HasSuffix(gvk.Kind, "List") {
			continue
		}
		filler := randfill.NewWithSeed(1).NilChance(0.2).NumElements(0, 2).MaxDepth(20).Funcs(
			func(it *string, c randfill.Continue) {
				*it = c.String(0) + []string{"", "\n\"\\<\x00", "\u2028\U0001f389"}[c.Intn(3)]
			},
			func(it *resource.Quantity, c randfill.Continue) { it.SetMilli(c.Int63()) },
			func(it *runtime.RawExtension, _ randfill.Continue) { it.Raw = []byte(`{"a":[1,null]}`) },
			func(it *metav1.FieldsV1, _ randfill.Continue) { _ = it.UnmarshalJSON([]byte(`{"f:a":{}}`)) },
		)
		for range 10 {
			random, expected, actual := blank(), blank(), blank()
			filler.Fill(random)
			text, err := json.Marshal(random)
			if err != nil {
				t.Fatal(gvk, err)
			}
			if err := json.Unmarshal(text, expected); err != nil {
				t.Fatal(gvk, err)
			}
			if err := builtIn.Unmarshal(text, actual); err != nil || !reflect.DeepEqual(actual, expected) {
				t.Fatalf("%v differs (%v): %s", gvk, err, text)
			}
		}
	}
}

func TestFieldsOfAnotherCaseAndUnknownOnesArePassedOver(t *testing.T) {
	var object corev1.ConfigMap
	err := builtIn.Unmarshal([]byte(`{"Data":{"a":"b"},"new":[{"x":1e40}],"metadata":{"name":"n","Namespace":"m"}}`), &object)
	if err != nil || !reflect.DeepEqual(object, corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "n"}}) {
		t.Fatal(err, object)
	}
}

func TestOddValuesReadOrFailAsWithApimachinery(t *testing.T) {
	for _, text := range []string{
		`{"metadata":{"creationTimestamp":null,"deletionTimestamp":null,"labels":null,"annotations":{}}}`,
		`{"metadata":{"deletionTimestamp":"2026-01-02T03:04:05.678+02:00"},"data":{"a":null,"\u00e9\"":""}}`,
		`{"metadata":{"creationTimestamp":""}}`,
		`{"metadata":{"creationTimestamp":7}}`,
		`{"new":1e400,"data":{"a":"b"}}`,
		`{"data":{"a":1}}`,
		`{"data":["a"]}`,
	} {
		var expected, actual corev1.ConfigMap
		wanted, got := json.Unmarshal([]byte(text), &expected), Object([]byte(text), &actual)
		if (wanted == nil) != (got == nil) || !reflect.DeepEqual(actual, expected) {
			t.Error(text, got, actual)
		}
	}
}

func TestAnErrorDoesNotQuoteTheObject(t *testing.T) {
	err := Object([]byte(`{"data":{"password":"aHVudGVyMg=="},"type":1}`), &corev1.Secret{})
	if err == nil || strings.Contains(err.Error(), "Mg==") {
		t.Fatal(err)
	}
}
