package bulkhead

// These are the parts of roles and webhook configurations that the SDK reads. The types of k8s.io/api would add more
// than a megabyte to each plugin.

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

type role struct {
	Kind     string
	Metadata struct{ Namespace string }
	Rules    []struct{ APIGroups, Resources, ResourceNames, Verbs, NonResourceURLs []string }
}

type webhookManifest struct {
	Name         string
	ClientConfig struct {
		URL     string
		Service struct{ Path string }
	}
	Rules                             []webhookRule
	NamespaceSelector, ObjectSelector metav1.LabelSelector
	MatchConditions                   []struct{ Name, Expression string }
	TimeoutSeconds                    uint32

	SideEffects, MatchPolicy, FailurePolicy, ReinvocationPolicy string

	mutates bool
	// Its name at the host.
	hostName string
}

type webhookRule struct {
	APIGroups, APIVersions, Resources, Operations []string
	Scope                                         string
}
