package histogram

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

func stateOf(t *testing.T, it prometheus.Histogram) *dto.Histogram {
	var metric dto.Metric
	if err := it.Write(&metric); err != nil {
		t.Fatal(err)
	}
	return metric.Histogram
}

func TestACopyThatGetsTheObservationsHasTheSameBucketsAndSum(t *testing.T) {
	options := prometheus.HistogramOpts{Name: "any", Buckets: []float64{-1, 0, 0.5, 10}}
	original, mirror := prometheus.NewHistogram(options), prometheus.NewHistogram(options)
	random := rand.New(rand.NewPCG(1, 2))
	var before *dto.Histogram
	for round := range 1000 {
		for range random.IntN(5) {
			original.Observe(float64(random.IntN(40)-10) / 2)
		}
		want := stateOf(t, original)
		for _, value := range Observations(before, want) {
			mirror.Observe(value)
		}
		got := stateOf(t, mirror)
		same := got.GetSampleCount() == want.GetSampleCount() && math.Abs(got.GetSampleSum()-want.GetSampleSum()) < 1e-6
		for i, bucket := range want.Bucket {
			same = same && got.Bucket[i].GetCumulativeCount() == bucket.GetCumulativeCount()
		}
		if !same {
			t.Fatalf("round %d: got %v, want %v", round, got, want)
		}
		before = want
	}
}
