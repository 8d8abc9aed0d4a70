package bulkhead

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"bulkhead.dev/go/internal/api"
	"bulkhead.dev/go/internal/wit"
)

// As controller-runtime has it.
const defaultSyncPeriod = 10 * time.Hour

// scope is what the cache's options come to for one kind.
type scope struct {
	// All, if empty.
	namespaces    []string
	labels        []wit.Label
	fields        []wit.Field
	managedFields bool
	// It is nil if the host does all that the options ask for.
	transform  toolscache.TransformFunc
	syncPeriod time.Duration
}

func scopeOf(options cache.Options, own cache.ByObject) (s scope, err error) {
	namespaces := own.Namespaces
	if namespaces == nil {
		namespaces = options.DefaultNamespaces
	}
	for name, it := range namespaces {
		if hasSettings(it) || hasSettings(options.DefaultNamespaces[name]) {
			return s, api.Unsupported("cache settings for the namespace %q alone", name)
		}
	}
	if _, all := namespaces[cache.AllNamespaces]; !all {
		s.namespaces = slices.Sorted(maps.Keys(namespaces))
	}

	byLabel := firstSet[labels.Selector](own.Label, options.DefaultLabelSelector)
	var whole bool
	if s.labels, whole = api.Labels(byLabel); !whole {
		return s, api.Unsupported("the cache's label selector %q", byLabel)
	}
	s.fields = api.Fields(firstSet[fields.Selector](own.Field, options.DefaultFieldSelector))
	s.syncPeriod = *cmp.Or(own.SyncPeriod, options.SyncPeriod, new(defaultSyncPeriod))

	if s.transform = own.Transform; s.transform == nil {
		s.transform = options.DefaultTransform
	}
	if s.managedFields = s.transform == nil || !stripsManagedFields(s.transform); !s.managedFields {
		s.transform = nil
	}
	return s, nil
}

func hasSettings(it cache.Config) bool {
	return it.LabelSelector != nil || it.FieldSelector != nil || it.Transform != nil || it.SyncPeriod != nil
}

func firstSet[T any](own, fallback T) T {
	if any(own) != nil {
		return own
	}
	return fallback
}

func (s scope) covers(namespace string) bool {
	return namespace == "" || len(s.namespaces) == 0 || slices.Contains(s.namespaces, namespace)
}
