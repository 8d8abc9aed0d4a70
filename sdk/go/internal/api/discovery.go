package api

import (
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/version"

	"bulkhead.dev/go/internal/wit"
)

var errNotServed = apierrors.NewGenericServerResponse(http.StatusNotFound, http.MethodGet, schema.GroupResource{}, "", "", 0, false)

// kindAt finds the kind that a URL names by its plural.
func kindAt(resource schema.GroupVersionResource) (schema.GroupVersionKind, error) {
	kinds, err := wit.Kinds(resource.GroupVersion().String())
	if err != nil {
		return schema.GroupVersionKind{}, err
	}
	for _, it := range kinds {
		if it.Plural == resource.Resource {
			return resource.GroupVersion().WithKind(it.Kind), nil
		}
	}
	return schema.GroupVersionKind{}, errNotServed
}

// discoverServer answers the paths that belong to no API version.
func discoverServer(path string) ([]byte, error) {
	switch strings.TrimSuffix(path, "/") {
	case "/version":
		it, err := wit.ServerVersion()
		if err != nil {
			return nil, err
		}
		return json.Marshal(version.Info{Major: fmt.Sprint(it.Major), Minor: fmt.Sprint(it.Minor), GitVersion: it.GitVersion})
	case "/api":
		return []byte(`{"kind":"APIVersions","versions":["v1"]}`), nil
	case "/apis":
		return discoverGroups()
	}
	return nil, Unsupported("requests to the API server's %s", path)
}

func discoverGroups() ([]byte, error) {
	groups, err := wit.Groups()
	if err != nil {
		return nil, err
	}
	list := metav1.APIGroupList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIGroupList"}}
	for _, it := range groups {
		if it.Name == "" || len(it.APIVersions) == 0 {
			continue
		}
		group := metav1.APIGroup{Name: it.Name}
		for _, apiVersion := range it.APIVersions {
			_, version, _ := strings.Cut(apiVersion, "/")
			group.Versions = append(group.Versions, metav1.GroupVersionForDiscovery{GroupVersion: apiVersion, Version: version})
		}
		group.PreferredVersion = group.Versions[0]
		list.Groups = append(list.Groups, group)
	}
	return json.Marshal(list)
}

func discoverKinds(version schema.GroupVersion) ([]byte, error) {
	kinds, err := wit.Kinds(version.String())
	if err != nil {
		return nil, err
	}
	if len(kinds) == 0 {
		return nil, errNotServed
	}
	list := metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: version.String()}
	for _, it := range kinds {
		resource := metav1.APIResource{Name: it.Plural, SingularName: strings.ToLower(it.Kind), Kind: it.Kind, Namespaced: it.Namespaced, Verbs: it.Verbs}
		list.APIResources = append(list.APIResources, resource)
		for _, name := range it.Subresources {
			list.APIResources = append(list.APIResources, metav1.APIResource{Name: it.Plural + "/" + name, Kind: it.Kind, Namespaced: it.Namespaced})
		}
	}
	return json.Marshal(list)
}
