package api

import (
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"bulkhead.dev/go/internal/wit"
)

var labelTests = map[selection.Operator]wit.LabelTest{
	selection.In:           wit.OneOf,
	selection.Equals:       wit.OneOf,
	selection.DoubleEquals: wit.OneOf,
	selection.NotIn:        wit.NoneOf,
	selection.NotEquals:    wit.NoneOf,
	selection.Exists:       wit.Present,
	selection.DoesNotExist: wit.Absent,
}

// Labels returns the requirements of a selector that the contract can express, and whether those are all of it.
func Labels(selector labels.Selector) (expressed []wit.Label, whole bool) {
	if selector == nil {
		return nil, true
	}
	requirements, selects := selector.Requirements()
	for _, it := range requirements {
		if test, ok := labelTests[it.Operator()]; ok {
			expressed = append(expressed, wit.Label{Label: it.Key(), Test: test, Values: it.Values().List()})
		}
	}
	return expressed, selects && len(expressed) == len(requirements)
}

// Fields returns the requirements of a selector.
func Fields(selector fields.Selector) (all []wit.Field) {
	if selector == nil {
		return nil
	}
	for _, it := range selector.Requirements() {
		all = append(all, wit.Field{Field: it.Field, Value: it.Value, Equal: it.Operator != selection.NotEquals})
	}
	return all
}
