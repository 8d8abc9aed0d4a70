package bulkhead

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bulkhead.dev/go/internal/api"
	"bulkhead.dev/go/internal/decode"
	"bulkhead.dev/go/internal/wit"
)

// informer is one kind in one form, with its indexes and those who want its events.
type informer struct {
	informerKey
	cache *hostCache
	// The name of its watch in each controller.
	name    string
	scope   scope
	blank   runtime.Object
	decoded *decodedObjects
	indexes map[string]client.IndexerFunc
	sources []*source
	// The operator has asked for it, and not only read its kind.
	requested bool
	// Setup has asked for it, or indexed it, so every controller declares its watch.
	shared bool
	// The last run that has added its watch and found it filled.
	filledInRun int
}

// source is one For, Owns or Watches, or any other handler of an informer's events.
type source struct {
	synced
	informer *informer
	events   toolscache.ResourceEventHandler
	removed  bool

	// The rest is set only for a controller's source.
	controller *controller
	handler    any
	predicates []any
	isOwns     bool
	// The host names its keys, by the object itself or by these owners.
	inHost bool
	owners []wit.Owner
}

func (i *informer) watch() wit.Watch {
	return wit.Watch{
		Name:            i.name,
		Kind:            api.Kind(i.gvk),
		Namespaces:      i.scope.namespaces,
		Labels:          i.scope.labels,
		Fields:          i.scope.fields,
		ManagedFields:   i.scope.managedFields,
		MetadataOnly:    i.form == metadataForm,
		ComputedIndexes: slices.Sorted(maps.Keys(i.indexes)),
	}
}

// decode returns an object that others may have too, as an informer's are.
func (i *informer) decode(text []byte) (client.Object, error) {
	key := i.keyOfText(text)
	if object := i.decoded.find(key, text); object != nil {
		return object, nil
	}
	blank := i.blank.DeepCopyObject()
	if err := decode.Object(text, blank); err != nil {
		return nil, fmt.Errorf("cannot decode a %s: %w", i.gvk.Kind, err)
	}
	if i.form == metadataForm {
		blank.GetObjectKind().SetGroupVersionKind(i.gvk)
	}
	var transformed any = blank
	if i.scope.transform != nil {
		var err error
		if transformed, err = i.scope.transform(blank); err != nil {
			return nil, fmt.Errorf("cannot transform a %s: %w", i.gvk.Kind, err)
		}
	}
	object, ok := transformed.(client.Object)
	if !ok {
		return nil, fmt.Errorf("cache contained %T, which is not an Object", transformed)
	}
	i.decoded.add(key, text, object)
	return object, nil
}

// informerHandle is an informer as one caller of GetInformer has it.
type informerHandle struct {
	synced
	informer   *informer
	controller *controller
	isOwns     bool
}

type registration = toolscache.ResourceEventHandlerRegistration

func (h informerHandle) AddEventHandler(events toolscache.ResourceEventHandler) (registration, error) {
	i := h.informer
	if i.cache.started {
		return nil, api.Unsupported("event handlers that are added after Setup, such as this one of %s", i.name)
	}
	s := &source{informer: i, events: events, controller: h.controller, isOwns: h.isOwns}
	i.sources = append(i.sources, s)
	if h.controller != nil {
		s.handler, s.predicates = openEventHandler(events)
		h.controller.sources = append(h.controller.sources, s)
	}
	return s, nil
}

func (h informerHandle) AddEventHandlerWithResyncPeriod(events toolscache.ResourceEventHandler, period time.Duration) (registration, error) {
	return h.AddEventHandlerWithOptions(events, toolscache.HandlerOptions{ResyncPeriod: &period})
}

func (h informerHandle) AddEventHandlerWithOptions(events toolscache.ResourceEventHandler, options toolscache.HandlerOptions) (registration, error) {
	if period := options.ResyncPeriod; period != nil && *period != h.informer.scope.syncPeriod {
		return nil, api.Unsupported("a resync period for one handler of %s: set the cache's SyncPeriod", h.informer.name)
	}
	return h.AddEventHandler(events)
}

func (informerHandle) RemoveEventHandler(handle registration) error {
	s, ok := handle.(*source)
	if !ok {
		return fmt.Errorf("invalid registration of the type %T", handle)
	}
	s.removed = true
	return nil
}

func (informerHandle) AddIndexers(toolscache.Indexers) error {
	return api.Unsupported("AddIndexers: use IndexField")
}

func (informerHandle) IsStopped() bool { return false }

// synced is always true to the operator, whose keys and runnables start only after the first list.
type synced struct{}

var closed = make(chan struct{})

func init() { close(closed) }

func (synced) HasSynced() bool                            { return true }
func (s synced) HasSyncedChecker() toolscache.DoneChecker { return s }
func (synced) Name() string                               { return "the host's cache" }
func (synced) Done() <-chan struct{}                      { return closed }
