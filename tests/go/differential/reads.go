package differential

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

func (c checks) copies() {
	c.cached(c.configMap("first", map[string]string{"a": "1"}))
	c.cached(c.configMap("second", map[string]string{"b": "2"}))
	var it corev1.ConfigMap
	must(c.Get(c.ctx, keyOf("first"), &it))
	note("copies", "cached %s, %d managers", kindOf(&it), len(it.ManagedFields))
	it.Data["changed"] = "only here"
	must(c.Get(c.ctx, keyOf("second"), &it))
	note("copies", "the same variable again: %v", it.Data)
	must(c.Get(c.ctx, keyOf("first"), &it))
	note("copies", "the same object again: %v", it.Data)
	note("copies", "absent: %v, leaves %s", c.Get(c.ctx, keyOf("absent"), &it), it.Name)
	note("copies", "with no namespace fails: %t", c.Get(c.ctx, client.ObjectKey{Name: "first"}, &it) != nil)
	must(c.Update(c.ctx, &it))
	note("copies", "updated %s", kindOf(&it))
	must(c.Patch(c.ctx, &it, client.MergeFrom(it.DeepCopy())))
	note("copies", "patched %s", kindOf(&it))
	must(c.mgr.GetAPIReader().Get(c.ctx, keyOf("first"), &it))
	note("copies", "live %s", kindOf(&it))

	var cached, live corev1.ConfigMapList
	must(c.List(c.ctx, &cached))
	must(c.mgr.GetAPIReader().List(c.ctx, &live, client.InNamespace(namespace)))
	note("copies", "cached list %v, live list %v", namesIn(&cached), namesIn(&live))
	must(c.mgr.GetAPIReader().List(c.ctx, &live, client.InNamespace(namespace), client.Limit(1)))
	must(c.mgr.GetAPIReader().List(c.ctx, &live, client.InNamespace(namespace), client.Limit(1), client.Continue(live.Continue)))
	note("copies", "second page %v", namesIn(&live))

	var everywhere, inOne corev1.NamespaceList
	must(c.List(c.ctx, &everywhere))
	must(c.List(c.ctx, &inOne, client.InNamespace(namespace)))
	note("copies", "a cluster-scoped kind has objects: %t, in a namespace: %d", len(everywhere.Items) > 0, len(inOne.Items))

	for _, value := range []string{"1", "1", "2"} {
		child := &corev1.ConfigMap{ObjectMeta: named("child")}
		result, err := controllerutil.CreateOrUpdate(c.ctx, c, child, func() error {
			child.Data = map[string]string{"value": value}
			return nil
		})
		note("copies", "CreateOrUpdate: %s, %v", result, err)
		c.cached(child)
	}
}

func (c checks) indexes() {
	create := func(name, rank string, spec Spec) *Probe {
		probe := &Probe{ObjectMeta: named(name), Spec: spec}
		probe.Labels = map[string]string{"rank": rank}
		must(c.Create(c.ctx, probe))
		c.cached(probe)
		return probe
	}
	list := func(reader client.Reader, what string, options ...client.ListOption) {
		var found ProbeList
		err := reader.List(c.ctx, &found, options...)
		note("indexes", "%s: %v, %s", what, namesIn(&found), classOf(err))
	}
	both := create("both", "1", Spec{Size: 1, Tags: []string{"red", "blue"}})
	red := create("red", "2", Spec{Size: 2, Tags: []string{"red"}})
	create("none", "2", Spec{Size: 2})
	isRed := client.MatchingFields{"tag": "red"}
	list(c, "red", isRed)
	list(c, "blue", client.MatchingFields{"tag": "blue"}, client.InNamespace(namespace))
	list(c, "two indexes", client.MatchingFields{"tag": "red", "size": "2"})
	list(c, "with labels", isRed, client.MatchingLabels{"rank": "1"})
	above, err := labels.Parse("rank>1")
	must(err)
	list(c, "a comparison", client.MatchingLabelsSelector{Selector: above})
	list(c, "no index", client.MatchingFields{"metadata.name": "red"})
	list(c.mgr.GetAPIReader(), "live", client.MatchingFields{"metadata.name": "red"}, client.InNamespace(namespace))
	list(c.mgr.GetAPIReader(), "live by index", isRed, client.InNamespace(namespace))

	must(c.Delete(c.ctx, red))
	both.Spec.Tags = []string{"green"}
	must(c.Update(c.ctx, both))
	c.cached(both)
	list(c, "red after changes", isRed)
	list(c, "green", client.MatchingFields{"tag": "green"})
	note("indexes", "another namespace fails: %t", c.List(c.ctx, &ProbeList{}, client.InNamespace("default")) != nil)
}

func (c checks) forms() {
	secret := &corev1.Secret{ObjectMeta: named("annotated")}
	secret.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: "{}"}
	must(c.Create(c.ctx, secret))
	for _, reader := range []client.Reader{c, c.mgr.GetAPIReader()} {
		head := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
		c.until(func() bool { return reader.Get(c.ctx, keyOf("annotated"), head) == nil })
		note("forms", "metadata %s %v", kindOf(head), head.Annotations)
		before := client.MergeFrom(head.DeepCopy())
		head.Labels = map[string]string{"patched": "yes"}
		must(c.Patch(c.ctx, head, before))
		note("forms", "patched %s %v, update: %v", kindOf(head), head.Labels, c.Update(c.ctx, head))
		heads := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
		must(reader.List(c.ctx, heads, client.InNamespace(namespace)))
		note("forms", "metadata list %v", namesIn(heads))
	}

	// The role allows neither a list nor a watch of these.
	service := blank(corev1.SchemeGroupVersion.WithKind("Service"))
	service.Object["metadata"] = map[string]any{"namespace": namespace, "name": "live"}
	service.Object["spec"] = map[string]any{"clusterIP": "None", "ports": []any{map[string]any{"port": int64(80)}}}
	must(c.Create(c.ctx, service))
	must(c.Get(c.ctx, keyOf("live"), service))
	ports, _, _ := unstructured.NestedSlice(service.Object, "spec", "ports")
	note("forms", "unstructured %s, %T", kindOf(service), ports[0].(map[string]any)["port"])
	note("forms", "uncached: %v", c.Get(c.ctx, keyOf("absent"), &corev1.Pod{}))

	all := &unstructured.UnstructuredList{}
	all.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	must(c.List(c.ctx, all, client.InNamespace(namespace)))
	note("forms", "unstructured list %s %v", kindOf(all), namesIn(all))
}

// The role allows no get of these kinds, so even a first read must do with a list.
func (c checks) cacheOptions() {
	for _, cached := range []string{"no", "yes"} {
		limits := &corev1.LimitRange{ObjectMeta: named(cached)}
		limits.Labels = map[string]string{"cached": cached}
		must(c.Create(c.ctx, limits))
	}
	quota := &corev1.ResourceQuota{ObjectMeta: named("quota")}
	quota.Labels = map[string]string{"managed": "yes"}
	must(c.Create(c.ctx, quota))
	for _, when := range []string{"first", "later"} {
		var limits corev1.LimitRange
		var all corev1.LimitRangeList
		c.until(func() bool {
			return c.Get(c.ctx, keyOf("yes"), &limits) == nil && c.Get(c.ctx, keyOf("quota"), quota) == nil
		})
		must(c.List(c.ctx, &all))
		seen := fmt.Sprint(limits.Annotations, namesIn(&all), len(quota.ManagedFields))
		note("cache options", "%s: %s, %s", when, seen, classOf(c.Get(c.ctx, keyOf("no"), &limits)))
		// A plugin reads live until the watch is filled. Both ways must give the same.
		time.Sleep(200 * time.Millisecond)
	}
}
