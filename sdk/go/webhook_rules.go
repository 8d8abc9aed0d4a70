package bulkhead

// This file declares the webhooks that the manifests configure, and the conversions that Setup registers.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/webhook/conversion"

	"bulkhead.dev/go/internal/api"
	"bulkhead.dev/go/internal/wit"
)

// In the order of the contract's enums.
var (
	operations = []string{"CREATE", "UPDATE", "DELETE", "CONNECT"}
	ruleScopes = []string{"*", "Namespaced", "Cluster"}
)

func (m *hostManager) declareWebhooks() (webhooks []wit.Webhook, converters []wit.Converter, err error) {
	// There is no telling which kinds a handler reads, and the caches are shared.
	var watches []wit.Watch
	for _, i := range m.cache.sorted() {
		if i.isDeclared() {
			watches = append(watches, i.watch())
		}
	}
	for _, it := range m.manifests.webhooks {
		webhook, err := m.declareWebhook(it)
		if err != nil {
			return nil, nil, fmt.Errorf("webhook %q: %w", it.Name, err)
		}
		webhook.Watches = watches
		webhooks = append(webhooks, webhook)
	}
	if len(webhooks) == 0 && slices.ContainsFunc(m.webhooks.paths, func(path string) bool { return path != conversionPath }) {
		return nil, nil, fmt.Errorf("Setup registers %v, and the manifests have no webhook configuration", m.webhooks.paths)
	}
	for _, crd := range m.manifests.crds {
		if converter, ok := m.declareConverter(crd); ok {
			converters = append(converters, converter)
		}
	}
	if m.conditional && len(webhooks)+len(converters) > 0 {
		return nil, nil, api.Unsupported("webhooks together with a Setup that asks the cluster or the RESTMapper, which a review cannot")
	}
	return webhooks, converters, nil
}

func (m *hostManager) declareWebhook(it webhookManifest) (webhook wit.Webhook, err error) {
	if path := it.path(); !m.webhooks.serves(path) {
		return webhook, fmt.Errorf("Setup registers no handler at %s: add one, or leave the webhook out of the manifests", path)
	}
	if cmp.Or(it.SideEffects, "None") != "None" {
		return webhook, api.Unsupported("webhooks with sideEffects: %s", it.SideEffects)
	}
	webhook = wit.Webhook{
		Name:           it.hostName,
		Mutates:        it.mutates,
		TimeoutSeconds: cmp.Or(it.TimeoutSeconds, 10),
		ExactMatch:     it.MatchPolicy == "Exact",
		FailOpen:       it.FailurePolicy == "Ignore",
		Reinvoke:       it.ReinvocationPolicy == "IfNeeded",
	}
	for _, condition := range it.MatchConditions {
		webhook.MatchConditions = append(webhook.MatchConditions, wit.MatchCondition(condition))
	}
	for _, rule := range it.Rules {
		declared, err := declareRule(rule)
		if err != nil {
			return webhook, err
		}
		webhook.Rules = append(webhook.Rules, declared)
	}
	if webhook.NamespaceLabels, err = labelsOf(it.NamespaceSelector); err != nil {
		return webhook, err
	}
	webhook.ObjectLabels, err = labelsOf(it.ObjectSelector)
	return webhook, err
}

func declareRule(it webhookRule) (wit.WebhookRule, error) {
	rule := wit.WebhookRule{APIGroups: it.APIGroups, APIVersions: it.APIVersions, Resources: it.Resources}
	wanted := it.Operations
	if slices.Contains(wanted, "*") {
		wanted = operations
	}
	for _, operation := range wanted {
		position := slices.Index(operations, operation)
		if position < 0 {
			return rule, fmt.Errorf("%q is not an operation", operation)
		}
		rule.Operations = append(rule.Operations, uint8(position))
	}
	scope := slices.Index(ruleScopes, cmp.Or(it.Scope, "*"))
	if scope < 0 {
		return rule, errors.New("a rule's scope must be *, Namespaced or Cluster")
	}
	rule.Scope = uint32(scope)
	return rule, nil
}

func (m *hostManager) declareConverter(crd apiextensionsv1.CustomResourceDefinition) (converter wit.Converter, ok bool) {
	if len(crd.Spec.Versions) < 2 || !m.webhooks.serves(conversionPath) {
		return converter, false
	}
	kind := schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
	_, ok = m.converters.GetConverter(kind)
	converter.CRD = crd.Name
	for _, version := range crd.Spec.Versions {
		// The host refuses the plugin if that leaves out a version.
		if example, err := m.GetScheme().New(kind.WithVersion(version.Name)); err == nil {
			convertible, _ := conversion.IsConvertible(m.GetScheme(), example)
			ok = ok || convertible
			converter.Versions = append(converter.Versions, version.Name)
		}
	}
	return converter, ok
}

func labelsOf(given metav1.LabelSelector) ([]wit.Label, error) {
	selector, err := metav1.LabelSelectorAsSelector(&given)
	requirements, _ := api.Labels(selector)
	return requirements, err
}
