package metrics

import (
	"cmp"
	"fmt"
	"strings"

	dto "github.com/prometheus/client_model/go"

	"bulkhead.dev/go/internal/histogram"
	"bulkhead.dev/go/internal/wit"
)

type seriesID struct{ name, labels string }

// Reporter tells the host how the metrics have changed since it last did.
type Reporter struct {
	// Many instances answer reviews. Their counts add up, but their gauges would overwrite each other.
	SkipGauges bool

	last map[seriesID]*dto.Metric
}

// Skip takes what has been counted so far as reported.
func (r *Reporter) Skip() error {
	return r.compare(func(string, *dto.Metric, *dto.Metric) error { return nil })
}

// Report returns the first error, after it has reported all that it can.
func (r *Reporter) Report() error { return r.compare(r.report) }

// compare calls visit with each series as it was and as it is. One of them is nil if it has come or gone.
func (r *Reporter) compare(visit func(name string, before, after *dto.Metric) error) error {
	if !Exist() {
		return nil
	}
	families, first := gather()
	note := func(name string, err error) {
		if err != nil && first == nil {
			first = fmt.Errorf("%s: %w", name, err)
		}
	}
	current := map[seriesID]*dto.Metric{}
	for _, family := range families {
		for _, series := range family.Metric {
			id := seriesID{family.GetName(), strings.Join(labelsOf(series), "\xff")}
			current[id] = series
			note(id.name, visit(id.name, r.last[id], series))
			delete(r.last, id)
		}
	}
	for id, gone := range r.last {
		note(id.name, visit(id.name, gone, nil))
	}
	r.last = current
	return first
}

func (r *Reporter) report(name string, before, after *dto.Metric) error {
	labels := labelsOf(cmp.Or(after, before))
	switch {
	case r.SkipGauges && cmp.Or(after, before).Gauge != nil:
		return nil
	case after == nil:
		return wit.Forget(name, labels)
	case count(after) < count(before):
		// It was removed and made again.
		return cmp.Or(wit.Forget(name, labels), r.report(name, nil, after))
	case after.Gauge != nil && (before == nil || before.Gauge.GetValue() != after.Gauge.GetValue()):
		return wit.Report(name, labels, after.Gauge.GetValue())
	case after.Counter != nil && (before == nil || count(after) > count(before)):
		return wit.Report(name, labels, count(after)-count(before))
	case after.Histogram != nil && count(after) > count(before):
		for _, value := range histogram.Observations(before.GetHistogram(), after.Histogram) {
			if err := wit.Report(name, labels, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// count is the part of a series that only rises.
func count(series *dto.Metric) float64 {
	return series.GetCounter().GetValue() + float64(series.GetHistogram().GetSampleCount())
}

func labelsOf(series *dto.Metric) (values []string) {
	for _, label := range series.Label {
		values = append(values, label.GetValue())
	}
	return values
}
