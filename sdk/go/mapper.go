package bulkhead

import (
	"net/http"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"bulkhead.dev/go/internal/api"
	"bulkhead.dev/go/internal/wit"
)

// mapper is controller-runtime's own, over the host's discovery, wherever there is a cluster.
//
// An operator often watches a kind only if the mapper has it. With no cluster the answer during Setup is that it has,
// so that the plugin declares all that it might watch.
type mapper struct {
	discovered meta.RESTMapper
	scheme     *runtime.Scheme
	// The operator's own kinds, which are known with no cluster.
	own      *meta.DefaultRESTMapper
	ownKinds map[schema.GroupKind]bool

	settingUp bool
	// The API groups that Setup has asked about.
	askedGroups map[string]bool
	// The instance has no discovery: it is for describe, or for reviews.
	offline bool
	// A handler is being tried out, and any answer will do.
	probing bool
}

func newMapper(scheme *runtime.Scheme, crds []apiextensionsv1.CustomResourceDefinition, httpClient *http.Client) (*mapper, error) {
	m := &mapper{
		scheme:      scheme,
		own:         meta.NewDefaultRESTMapper(scheme.PrioritizedVersionsAllGroups()),
		ownKinds:    map[schema.GroupKind]bool{},
		settingUp:   true,
		askedGroups: map[string]bool{},
		offline:     !wit.IsReconciling(),
	}
	for _, crd := range crds {
		scope := meta.RESTScopeNamespace
		if crd.Spec.Scope == apiextensionsv1.ClusterScoped {
			scope = meta.RESTScopeRoot
		}
		names := crd.Spec.Names
		m.ownKinds[schema.GroupKind{Group: crd.Spec.Group, Kind: names.Kind}] = true
		for _, it := range crd.Spec.Versions {
			version := schema.GroupVersion{Group: crd.Spec.Group, Version: it.Name}
			m.own.AddSpecific(version.WithKind(names.Kind), version.WithResource(names.Plural), version.WithResource(names.Singular), scope)
		}
	}
	var err error
	m.discovered, err = apiutil.NewDynamicRESTMapper(api.Config(), httpClient)
	return m, err
}

// forKind chooses who answers. Setup must get the same answers about the operator's own kinds in every instance.
func (m *mapper) forKind(kind schema.GroupKind, versions []string) meta.RESTMapper {
	switch {
	case m.probing:
		return m.assuming(kind, versions)
	case m.ownKinds[kind] && (m.settingUp || m.offline):
		return m.own
	case m.settingUp:
		m.askedGroups[kind.Group] = true
		if m.offline {
			return m.assuming(kind, versions)
		}
	}
	return m.discovered
}

func (m *mapper) forGroup(group string) meta.RESTMapper {
	if m.settingUp {
		m.askedGroups[group] = true
		if m.offline {
			return m.assuming(schema.GroupKind{Group: group}, nil)
		}
	}
	return m.discovered
}

// assuming returns a mapper that has the scheme's kinds of this group, and this kind in these versions.
func (m *mapper) assuming(kind schema.GroupKind, versions []string) meta.RESTMapper {
	inScheme := m.scheme.PrioritizedVersionsForGroup(kind.Group)
	assumed := meta.NewDefaultRESTMapper(inScheme)
	for _, version := range inScheme {
		for name := range m.scheme.KnownTypes(version) {
			assumed.Add(version.WithKind(name), meta.RESTScopeNamespace)
		}
	}
	for _, version := range versions {
		assumed.Add(kind.WithVersion(version), meta.RESTScopeNamespace)
	}
	return assumed
}

func (m *mapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	return m.forKind(kind, versions).RESTMapping(kind, versions...)
}

func (m *mapper) RESTMappings(kind schema.GroupKind, versions ...string) ([]*meta.RESTMapping, error) {
	return m.forKind(kind, versions).RESTMappings(kind, versions...)
}

func (m *mapper) KindFor(resource schema.GroupVersionResource) (schema.GroupVersionKind, error) {
	return m.forGroup(resource.Group).KindFor(resource)
}

func (m *mapper) KindsFor(resource schema.GroupVersionResource) ([]schema.GroupVersionKind, error) {
	return m.forGroup(resource.Group).KindsFor(resource)
}

func (m *mapper) ResourceFor(resource schema.GroupVersionResource) (schema.GroupVersionResource, error) {
	return m.forGroup(resource.Group).ResourceFor(resource)
}

func (m *mapper) ResourcesFor(resource schema.GroupVersionResource) ([]schema.GroupVersionResource, error) {
	return m.forGroup(resource.Group).ResourcesFor(resource)
}

func (m *mapper) ResourceSingularizer(resource string) (string, error) {
	return m.discovered.ResourceSingularizer(resource)
}
