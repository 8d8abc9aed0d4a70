package bulkhead

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bulkhead.dev/go/internal/api"
	"bulkhead.dev/go/internal/decode"
)

// hostCache is the manager's cache. It keeps no objects: each of its informers stands for a watch of the host's.
type hostCache struct {
	scheme       *runtime.Scheme
	defaultScope scope
	scopes       map[schema.GroupVersionKind]scope
	// Only the kinds that have an informer may be read.
	strict bool

	informers     map[informerKey]*informer
	informersLock sync.Mutex
	// They are apart so that typed objects of a busy built-in kind do not displace those that cost far more to decode.
	decodedBuiltIn, decodedOthers decodedObjects
	// Its events come to the manager's own key.
	receivesEvents bool
	// The informers whose handlers want them, by name.
	receivers map[string]*informer
	// Setup is over.
	started bool
	// The instance answers reviews, which can start no watch.
	reviewing bool

	// Watches belong to a controller. This is the one whose run is under way, or nil for the manager's own.
	running *controller
	// It counts the runs.
	run int
	// A goroutine holds this while it reads, so that the run does not end in between.
	reading sync.RWMutex
}

// As in controller-runtime, a kind has an informer for each form of its objects.
type informerKey struct {
	gvk  schema.GroupVersionKind
	form form
}

// form is also the end of a watch's name.
type form string

const (
	typedForm        form = ""
	unstructuredForm form = "/unstructured"
	metadataForm     form = "/metadata"
)

func newHostCache(options cache.Options, scheme *runtime.Scheme) (c *hostCache, err error) {
	if options.Scheme != nil {
		scheme = options.Scheme
	}
	c = &hostCache{
		scheme:    scheme,
		scopes:    map[schema.GroupVersionKind]scope{},
		strict:    options.ReaderFailOnMissingInformer,
		informers: map[informerKey]*informer{},
		receivers: map[string]*informer{},
	}
	if c.defaultScope, err = scopeOf(options, cache.ByObject{}); err != nil {
		return nil, err
	}
	for object, own := range options.ByObject {
		gvk, err := api.KindOf(object, scheme)
		if err == nil {
			c.scopes[gvk], err = scopeOf(options, own)
		}
		if err != nil {
			return nil, fmt.Errorf("Cache.ByObject of %T: %w", object, err)
		}
	}
	return c, nil
}

func (c *hostCache) beginRun(running *controller) {
	c.running = running
	c.run++
}

func (c *hostCache) endRun() {
	c.reading.Lock()
	defer c.reading.Unlock()
	c.running = nil
}

// informerOf takes an object or a list.
func (c *hostCache) informerOf(example runtime.Object) (*informer, error) {
	gvk, err := api.KindOf(example, c.scheme)
	if err != nil {
		return nil, err
	}
	key := informerKey{gvk, typedForm}
	switch example.(type) {
	case runtime.Unstructured:
		key.form = unstructuredForm
	case *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		key.form = metadataForm
	}
	c.informersLock.Lock()
	defer c.informersLock.Unlock()
	if i := c.informers[key]; i != nil {
		return i, nil
	}

	name := strings.TrimSuffix(gvk.Kind+"."+gvk.Version+"."+gvk.Group, ".") + string(key.form)
	i := &informer{informerKey: key, cache: c, name: name, scope: c.defaultScope, indexes: map[string]client.IndexerFunc{}}
	if own, ok := c.scopes[gvk]; ok {
		i.scope = own
	}
	switch key.form {
	case unstructuredForm:
		i.blank = &unstructured.Unstructured{}
	case metadataForm:
		i.blank = &metav1.PartialObjectMetadata{}
	default:
		if i.blank, err = c.scheme.New(gvk); err != nil {
			return nil, err
		}
	}
	i.decoded = &c.decodedOthers
	if decode.IsBuiltIn(i.blank) {
		i.decoded = &c.decodedBuiltIn
	}
	c.informers[key] = i
	return i, nil
}

func (c *hostCache) sorted() []*informer {
	c.informersLock.Lock()
	defer c.informersLock.Unlock()
	return slices.SortedFunc(maps.Values(c.informers), func(a, b *informer) int { return strings.Compare(a.name, b.name) })
}

func (c *hostCache) GetInformer(ctx context.Context, example client.Object, _ ...cache.InformerGetOption) (cache.Informer, error) {
	return c.handleOf(ctx, example, false)
}

func (c *hostCache) GetInformerForKind(ctx context.Context, gvk schema.GroupVersionKind, _ ...cache.InformerGetOption) (cache.Informer, error) {
	example, err := c.scheme.New(gvk)
	if err != nil {
		return nil, err
	}
	return c.handleOf(ctx, example, false)
}

func (c *hostCache) handleOf(ctx context.Context, example runtime.Object, isOwns bool) (cache.Informer, error) {
	i, err := c.informerOf(example)
	if err != nil {
		return nil, err
	}
	owner, _ := ctx.Value(controllerKey{}).(*controller)
	if c.started && owner != nil {
		// A source logs this error, where it would drop that of adding a handler.
		return nil, api.Unsupported("sources that are added after Setup, such as this one of %s", i.name)
	}
	i.requested = true
	i.shared = i.shared || owner == nil && !c.started
	return informerHandle{informer: i, controller: owner, isOwns: isOwns}, nil
}

func (c *hostCache) IndexField(_ context.Context, example client.Object, field string, values client.IndexerFunc) error {
	if c.started {
		return api.Unsupported("indexes that are added after Setup, such as %q", field)
	}
	i, err := c.informerOf(example)
	if err != nil {
		return err
	}
	if i.indexes[field] != nil {
		return fmt.Errorf("indexer conflict: map[field:%s:{}]", field)
	}
	i.indexes[field] = values
	i.requested = true
	i.shared = true
	return nil
}

func (*hostCache) RemoveInformer(context.Context, client.Object) error {
	return api.Unsupported("RemoveInformer")
}

func (*hostCache) Start(context.Context) error {
	return api.Unsupported("starting the cache: the host does that")
}

// WaitForCacheSync need not wait: no key runs before its controller's watches are filled, and other reads go live.
func (*hostCache) WaitForCacheSync(context.Context) bool { return true }

// cacheOfOwns is the cache as the builder gets it for an Owns.
type cacheOfOwns struct{ *hostCache }

func (c cacheOfOwns) GetInformer(ctx context.Context, example client.Object, _ ...cache.InformerGetOption) (cache.Informer, error) {
	return c.handleOf(ctx, example, true)
}
