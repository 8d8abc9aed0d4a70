package bulkhead

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/go/internal/wit"
)

// manifests is what the build has taken from the operator's YAML and from its flags.
type manifests struct {
	version string
	http    []string
	rules   []wit.Rule
	// These have no schemas. The texts do.
	crds     []apiextensionsv1.CustomResourceDefinition
	crdTexts string
	webhooks []webhookManifest
}

func readManifests(build, crds string) (*manifests, error) {
	var given struct {
		Version   string
		HTTP      []string
		Manifests []json.RawMessage
	}
	if err := json.Unmarshal([]byte(build), &given); err != nil {
		return nil, err
	}
	m := &manifests{version: given.Version, http: given.HTTP, crdTexts: crds}
	for _, text := range given.Manifests {
		var head metav1.PartialObjectMetadata
		err := json.Unmarshal(text, &head)
		if err == nil {
			err = m.add(head.Kind, text)
		}
		if err != nil {
			return nil, fmt.Errorf("the manifest of %s %q: %w", head.Kind, head.Name, err)
		}
	}
	taken := names{}
	for i := range m.webhooks {
		m.webhooks[i].hostName = taken.add(m.webhooks[i].Name)
	}
	return m, nil
}

func (m *manifests) add(kind string, text []byte) (err error) {
	switch kind {
	case "CustomResourceDefinition":
		var crd apiextensionsv1.CustomResourceDefinition
		err = json.Unmarshal(text, &crd)
		m.crds = append(m.crds, crd)
	case "Role", "ClusterRole":
		var it role
		if err = json.Unmarshal(text, &it); err == nil {
			err = m.addRole(it)
		}
	default:
		var configuration struct{ Webhooks []webhookManifest }
		err = json.Unmarshal(text, &configuration)
		for _, webhook := range configuration.Webhooks {
			webhook.mutates = strings.HasPrefix(kind, "Mutating")
			m.webhooks = append(m.webhooks, webhook)
		}
	}
	return err
}

func (m *manifests) addRole(role role) error {
	var namespaces []string
	if role.Kind == "Role" {
		if role.Metadata.Namespace == "" {
			return fmt.Errorf("it needs a namespace")
		}
		namespaces = []string{role.Metadata.Namespace}
	}
	for _, it := range role.Rules {
		if len(it.NonResourceURLs) > 0 {
			// Discovery needs no rule, and a request for any other such path fails by name.
			continue
		}
		verbs := it.Verbs
		if slices.Contains(verbs, "deletecollection") {
			// The SDK does that with these two, which give no more power: its reply has the objects as well.
			verbs = slices.Concat(verbs, []string{"list", "delete"})
		}
		m.rules = append(m.rules, wit.Rule{
			APIGroups:     it.APIGroups,
			Resources:     it.Resources,
			Verbs:         verbs,
			ResourceNames: it.ResourceNames,
			Namespaces:    namespaces,
		})
	}
	return nil
}

func (m *manifests) declare() wit.Manifest {
	return wit.Manifest{Version: m.version, HTTP: m.http, Rules: m.rules, CRDs: slices.Collect(strings.Lines(m.crdTexts))}
}

// names are those that controllers, or webhooks, have at the host.
type names map[string]bool

// add returns the nearest name that the host accepts and that is not taken.
func (taken names) add(wanted string) string {
	stem := strings.Trim(fmt.Sprintf("%.46s", strings.Map(func(letter rune) rune {
		if 'a' <= letter && letter <= 'z' || '0' <= letter && letter <= '9' {
			return letter
		}
		return '-'
	}, strings.ToLower(wanted))), "-")
	name := stem
	for count := 2; name == "" || taken[name]; count++ {
		name = fmt.Sprintf("%s-%d", stem, count)
	}
	taken[name] = true
	return name
}
