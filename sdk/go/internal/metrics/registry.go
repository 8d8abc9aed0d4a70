// Package metrics passes the operator's Prometheus metrics on to the host.
package metrics

import (
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"bulkhead.dev/go/internal/wit"
)

// These are about the process and the machinery that the host replaces, and the host has its own.
var builtInPrefixes = []string{
	"certwatcher_", "controller_runtime_", "go_", "leader_election_", "process_", "rest_client_", "workqueue_",
}

// The collectors that the operator has registered.
var own []prometheus.Collector

// A registry does not give its collectors away. This package's path sorts before those of operators, so Go initialises
// it before any that could register one.
func init() { ctrlmetrics.Registry = listingRegistry{ctrlmetrics.Registry} }

type listingRegistry struct{ ctrlmetrics.RegistererGatherer }

func (r listingRegistry) Register(collector prometheus.Collector) error {
	err := r.RegistererGatherer.Register(collector)
	if err == nil && !slices.ContainsFunc(namesOf(collector), isBuiltIn) {
		own = append(own, collector)
	}
	return err
}

func (r listingRegistry) MustRegister(collectors ...prometheus.Collector) {
	for _, collector := range collectors {
		if err := r.Register(collector); err != nil {
			panic(err)
		}
	}
}

func (r listingRegistry) Unregister(collector prometheus.Collector) bool {
	names := namesOf(collector)
	own = slices.DeleteFunc(own, func(it prometheus.Collector) bool { return slices.Equal(namesOf(it), names) })
	return r.RegistererGatherer.Unregister(collector)
}

func isBuiltIn(name string) bool {
	return slices.ContainsFunc(builtInPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func namesOf(collector prometheus.Collector) (names []string) {
	descriptions := make(chan *prometheus.Desc)
	go func() {
		defer close(descriptions)
		collector.Describe(descriptions)
	}()
	for description := range descriptions {
		// It has no other accessor. Its text starts with the name in quotes.
		names = append(names, strings.SplitN(description.String(), `"`, 3)[1])
	}
	return names
}

// Exist says whether the operator has metrics of its own.
func Exist() bool { return len(own) > 0 }

// collectors has those that the operator has registered by now.
type collectors struct{}

func (collectors) Describe(chan<- *prometheus.Desc) {}

func (collectors) Collect(into chan<- prometheus.Metric) {
	for _, collector := range own {
		collector.Collect(into)
	}
}

func gather() ([]*dto.MetricFamily, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors{})
	return registry.Gather()
}

// Declare returns the operator's metrics. It adds a series to each vector, since only a series shows the type, so
// it is for an instance that will report nothing.
func Declare() (declared []wit.Metric, err error) {
	for _, collector := range own {
		addSeries[prometheus.Counter](collector)
		addSeries[prometheus.Gauge](collector)
		addSeries[prometheus.Observer](collector)
	}
	families, err := gather()
	if err != nil {
		return nil, err
	}
	for _, family := range families {
		metric, err := declare(family)
		if err != nil {
			return nil, err
		}
		declared = append(declared, metric)
	}
	for _, collector := range own {
		for _, name := range namesOf(collector) {
			if !slices.ContainsFunc(declared, func(it wit.Metric) bool { return it.Name == name }) {
				return nil, fmt.Errorf("a plugin does not support the metric %s, since its %T has no series during Setup", name, collector)
			}
		}
	}
	return declared, nil
}

func addSeries[T any](collector prometheus.Collector) {
	const mostLabels = 16
	vector, ok := collector.(interface {
		GetMetricWithLabelValues(...string) (T, error)
	})
	for count := 0; ok && count <= mostLabels; count++ {
		// Only the right number of labels succeeds.
		_, _ = vector.GetMetricWithLabelValues(make([]string, count)...)
	}
}

func declare(family *dto.MetricFamily) (wit.Metric, error) {
	metric := wit.Metric{Name: family.GetName(), Help: family.GetHelp()}
	if metric.Help == "" {
		// The host's library insists on one.
		metric.Help = metric.Name
	}
	series := family.Metric[0]
	for _, label := range series.Label {
		metric.Labels = append(metric.Labels, label.GetName())
	}
	switch family.GetType() {
	case dto.MetricType_COUNTER:
		metric.Type = wit.Counter
	case dto.MetricType_GAUGE:
		metric.Type = wit.Gauge
	case dto.MetricType_HISTOGRAM:
		metric.Type = wit.Histogram
		for _, bucket := range series.Histogram.Bucket {
			metric.Buckets = append(metric.Buckets, bucket.GetUpperBound())
		}
	default:
		return metric, fmt.Errorf("a plugin does not support the metric %s, which is a %s", metric.Name, family.GetType())
	}
	return metric, nil
}
