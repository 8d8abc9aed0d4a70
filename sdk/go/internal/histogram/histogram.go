// Package histogram turns the change of a Prometheus histogram back into values.
package histogram

import (
	"math"

	dto "github.com/prometheus/client_model/go"
)

// Observations returns values that take a histogram from one state to the other, in its buckets and in its sum.
// The host counts values, and the real ones are gone.
func Observations(before, after *dto.Histogram) (values []float64) {
	type span struct{ least, most float64 }
	var spans []span
	least := math.Inf(-1)
	fill := func(total uint64, most float64) {
		for uint64(len(spans)) < total {
			spans = append(spans, span{least, most})
		}
		least = math.Nextafter(most, math.Inf(1))
	}
	for i, bucket := range after.Bucket {
		total := bucket.GetCumulativeCount()
		if before != nil {
			total -= min(total, before.Bucket[i].GetCumulativeCount())
		}
		fill(total, bucket.GetUpperBound())
	}
	fill(after.GetSampleCount()-before.GetSampleCount(), math.Inf(1))

	// Each starts as near to zero as its bucket allows, and then takes as much of the missing sum as fits.
	missing := after.GetSampleSum() - before.GetSampleSum()
	for _, it := range spans {
		values = append(values, min(max(0, it.least), it.most))
		missing -= values[len(values)-1]
	}
	for i, it := range spans {
		moved := min(max(values[i]+missing, it.least), it.most)
		missing -= moved - values[i]
		values[i] = moved
	}
	return values
}
