package wit

import (
	"slices"
	"unsafe"
)

// Manifest is what a plugin declares. Every Go plugin is resident.
type Manifest struct {
	Version        string
	SettingsSchema string
	Controllers    []Controller
	Webhooks       []Webhook
	Converters     []Converter
	Rules          []Rule
	CRDs           []string
	Metrics        []Metric
	// Origins, of which * is any. If it is empty, the capability is not requested.
	HTTP []string
}

// Rule is a permission.
type Rule struct{ APIGroups, Resources, Verbs, ResourceNames, Namespaces []string }

// Controller is a work queue with explicit triggers.
type Controller struct {
	Name    string
	Watches []Watch
	// Its one fixed key, unless the name is empty.
	Key            Key
	ReceivesEvents bool
}

// Watch is one watch of a controller or a webhook.
type Watch struct {
	Name            string
	Kind            Kind
	Namespaces      []string
	Labels          []Label
	Fields          []Field
	ComputedIndexes []string
	Owners          []Owner

	MetadataOnly, ManagedFields, Optional, KeyByObject bool
}

// Owner makes a watch's objects name their owners of one kind.
type Owner struct {
	Kind           Kind
	ControllerOnly bool
}

// MetricType is a case of the contract's metric-type.
type MetricType uint32

const (
	Counter MetricType = iota
	Gauge
	Histogram
)

// Metric declares one of the plugin's metrics.
type Metric struct {
	Name, Help string
	Type       MetricType
	Buckets    []float64
	Labels     []string
}

func (m Manifest) fill(self uint32) {
	manifestSetVersion(self, valid(m.Version))
	manifestSetResident(self)
	for _, controller := range m.Controllers {
		manifestAddController(self, controller.lower())
	}
	for _, webhook := range m.Webhooks {
		manifestAddWebhook(self, webhook.lower())
	}
	for _, converter := range m.Converters {
		manifestAddConverter(self, converter.lower())
	}
	for _, rule := range m.Rules {
		r := record{}.texts(rule.APIGroups).texts(rule.Resources).texts(rule.Verbs)
		r = r.texts(rule.ResourceNames).texts(rule.Namespaces)
		manifestRequestRule(self, r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7], r[8], r[9])
	}
	for _, crd := range m.CRDs {
		manifestAddCRD(self, crd)
	}
	for _, metric := range m.Metrics {
		labels, count := lowerList(metric.Labels, record.text)
		buckets := unsafe.SliceData(metric.Buckets)
		manifestAddMetric(self, valid(metric.Name), valid(metric.Help), uint32(metric.Type), buckets, uint32(len(metric.Buckets)), labels, count)
	}
	if slices.Contains(m.HTTP, "*") {
		origins, none := lowerList(nil, record.text)
		manifestRequestCapability(self, "http", origins, none)
	} else if len(m.HTTP) > 0 {
		origins, count := lowerList(m.HTTP, record.text)
		manifestRequestCapability(self, "http", origins, count)
	}
}

func (c Controller) lower() uint32 {
	self := controllerNew(c.Name)
	controllerSetConcurrency(self, 1)
	controllerSetExplicitTriggers(self)
	for _, watch := range c.Watches {
		controllerAddWatch(self, watch.lower())
	}
	if c.Key.Name != "" {
		controllerAddKey(self, c.Key.Namespace != "", c.Key.Namespace, c.Key.Name)
	}
	if c.ReceivesEvents {
		controllerReceiveEvents(self)
	}
	return self
}

func (w Watch) lower() uint32 {
	self := watchNew(valid(w.Name), valid(w.Kind.APIVersion), valid(w.Kind.Kind))
	r := record{}.texts(w.Namespaces).word(lowerList(w.Labels, record.label)).word(lowerList(w.Fields, record.field))
	watchSetNamespaces(self, r[0], r[1])
	watchSetLabels(self, r[2], r[3])
	watchSetFields(self, r[4], r[5])
	if w.MetadataOnly {
		// The host leaves out kubectl's annotation unless it is named.
		const namedFields = 2
		paths, count := lowerList([][]string{{"metadata"}, {"metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"}}, record.texts)
		watchSetShape(self, namedFields, paths, count)
	}
	if w.ManagedFields {
		watchKeepManagedFields(self)
	}
	if w.Optional {
		watchSetOptional(self)
	}
	for _, index := range w.ComputedIndexes {
		watchAddComputedIndex(self, valid(index))
	}
	if w.KeyByObject {
		watchKeyByObject(self)
	}
	for _, owner := range w.Owners {
		watchKeyByOwner(self, owner.Kind.APIVersion, owner.Kind.Kind, owner.ControllerOnly)
	}
	return self
}

//go:wasmimport bulkhead:controller/manifest@0.1.1 [method]manifest.set-version
func manifestSetVersion(self uint32, version string)

//go:wasmimport bulkhead:controller/manifest@0.1.1 [method]manifest.set-settings-schema
func manifestSetSettingsSchema(self uint32, schema string)

//go:wasmimport bulkhead:controller/manifest@0.1.1 [method]manifest.set-resident
func manifestSetResident(self uint32)

//go:wasmimport bulkhead:controller/manifest@0.1.1 [method]manifest.add-controller
func manifestAddController(self, controller uint32)

//go:wasmimport bulkhead:controller/manifest@0.1.1 [method]manifest.add-webhook
func manifestAddWebhook(self, webhook uint32)

//go:wasmimport bulkhead:controller/manifest@0.1.1 [method]manifest.add-converter
func manifestAddConverter(self, converter uint32)

//go:wasmimport bulkhead:controller/manifest@0.1.1 [method]manifest.add-crd
func manifestAddCRD(self uint32, crd string)

//go:wasmimport bulkhead:controller/manifest@0.1.1 [method]manifest.add-metric
func manifestAddMetric(self uint32, name, help string, metricType uint32, buckets *float64, b, labels, l uint32)

//go:wasmimport bulkhead:controller/manifest@0.1.1 [method]manifest.request-rule
func manifestRequestRule(self, groups, g, resources, r, verbs, v, names, n, namespaces, s uint32)

//go:wasmimport bulkhead:controller/manifest@0.1.1 [method]manifest.request-capability
func manifestRequestCapability(self uint32, name string, scopes, count uint32)

//go:wasmimport bulkhead:controller/manifest@0.1.1 [resource-drop]manifest
func manifestDrop(self uint32)

//go:wasmimport bulkhead:controller/manifest@0.1.1 [constructor]controller
func controllerNew(name string) uint32

//go:wasmimport bulkhead:controller/manifest@0.1.1 [method]controller.add-watch
func controllerAddWatch(self, watch uint32)

//go:wasmimport bulkhead:controller/manifest@0.1.1 [method]controller.add-key
func controllerAddKey(self uint32, namespaced bool, namespace, name string)

//go:wasmimport bulkhead:controller/manifest@0.1.1 [method]controller.set-concurrency
func controllerSetConcurrency(self, keys uint32)

//go:wasmimport bulkhead:controller/manifest@0.1.1 [method]controller.set-explicit-triggers
func controllerSetExplicitTriggers(self uint32)

//go:wasmimport bulkhead:controller/manifest@0.1.1 [method]controller.receive-events
func controllerReceiveEvents(self uint32)

//go:wasmimport bulkhead:controller/watches@0.1.1 [constructor]watch
func watchNew(name, apiVersion, kind string) uint32

//go:wasmimport bulkhead:controller/watches@0.1.1 [method]watch.set-namespaces
func watchSetNamespaces(self, namespaces, count uint32)

//go:wasmimport bulkhead:controller/watches@0.1.1 [method]watch.set-labels
func watchSetLabels(self, requirements, count uint32)

//go:wasmimport bulkhead:controller/watches@0.1.1 [method]watch.set-fields
func watchSetFields(self, requirements, count uint32)

//go:wasmimport bulkhead:controller/watches@0.1.1 [method]watch.set-shape
func watchSetShape(self, shape, paths, count uint32)

//go:wasmimport bulkhead:controller/watches@0.1.1 [method]watch.keep-managed-fields
func watchKeepManagedFields(self uint32)

//go:wasmimport bulkhead:controller/watches@0.1.1 [method]watch.set-optional
func watchSetOptional(self uint32)

//go:wasmimport bulkhead:controller/watches@0.1.1 [method]watch.add-computed-index
func watchAddComputedIndex(self uint32, name string)

//go:wasmimport bulkhead:controller/watches@0.1.1 [method]watch.key-by-object
func watchKeyByObject(self uint32)

//go:wasmimport bulkhead:controller/watches@0.1.1 [method]watch.key-by-owner
func watchKeyByOwner(self uint32, apiVersion, kind string, controllerOnly bool)
