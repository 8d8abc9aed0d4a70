package bulkhead

// This file has the cached reads.

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bulkhead.dev/go/internal/api"
	"bulkhead.dev/go/internal/wit"
)

func (c *hostCache) readerOf(example runtime.Object, namespace string) (*informer, error) {
	i, err := c.informerOf(example)
	switch {
	case err != nil:
		return nil, err
	case c.strict && !i.requested:
		return nil, &cache.ErrResourceNotCached{GVK: i.gvk}
	case !c.started:
		return nil, &cache.ErrCacheNotStarted{}
	case !i.scope.covers(namespace):
		return nil, fmt.Errorf("unable to read %s in %q because of unknown namespace for the cache", i.gvk.Kind, namespace)
	}
	return i, nil
}

func (c *hostCache) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	i, err := c.readerOf(into, key.Namespace)
	if err != nil {
		return err
	}
	found, err := i.get(key)
	if err != nil {
		return err
	} else if found == nil {
		return apierrors.NewNotFound(schema.GroupResource{Group: i.gvk.Group, Resource: i.gvk.Kind}, key.Name)
	}
	if reflect.TypeOf(found) != reflect.TypeOf(into) {
		return fmt.Errorf("cache had type %T, but %T was asked for", found, into)
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(i.copyOf(found)).Elem())
	return nil
}

func (c *hostCache) List(_ context.Context, into client.ObjectList, given ...client.ListOption) error {
	options := (&client.ListOptions{}).ApplyOptions(given)
	i, err := c.readerOf(into, options.Namespace)
	if err != nil {
		return err
	}
	if options.Continue != "" {
		return errors.New("continue list option is not supported by the cache")
	}
	indexed, err := i.requirementsOf(options.FieldSelector)
	if err != nil {
		return err
	}

	// The host narrows the list as far as it can, and each object is checked here.
	query := wit.Query{Namespace: options.Namespace}
	if i.scope.transform == nil {
		query.Labels, _ = api.Labels(options.LabelSelector)
	}
	if len(indexed) > 0 {
		query.Index = indexed[0].Field
		query.Value = indexed[0].Value
	}
	candidates, err := i.fetch(query)
	if err != nil {
		return err
	}
	var items []runtime.Object
	for position, text := range candidates {
		if options.Limit > 0 && int64(len(items)) == options.Limit {
			break
		}
		object, err := i.decode(text)
		if err != nil {
			return err
		}
		candidates[position] = nil
		// The host ignores the namespace of a kind that has none, where an informer finds nothing.
		inNamespace := options.Namespace == "" || object.GetNamespace() == options.Namespace
		if inNamespace && i.matches(object, options.LabelSelector, indexed) {
			items = append(items, i.copyOf(object))
		}
	}
	if len(i.scope.namespaces) == 0 {
		into.SetContinue("continue-not-supported")
	}
	return meta.SetList(into, items)
}

func (i *informer) copyOf(object client.Object) runtime.Object {
	private := object.DeepCopyObject()
	private.GetObjectKind().SetGroupVersionKind(i.gvk)
	return private
}

func (i *informer) requirementsOf(selector fields.Selector) (fields.Requirements, error) {
	if selector == nil {
		return nil, nil
	}
	requirements := selector.Requirements()
	isInexact := func(it fields.Requirement) bool { return it.Operator == selection.NotEquals }
	if len(requirements) == 0 || slices.ContainsFunc(requirements, isInexact) {
		return nil, errors.New("non-exact field matches are not supported by the cache")
	}
	for _, it := range requirements {
		if i.indexes[it.Field] == nil {
			return nil, fmt.Errorf("Index with name field:%s does not exist", it.Field)
		}
	}
	return requirements, nil
}

func (i *informer) matches(object client.Object, byLabel labels.Selector, indexed fields.Requirements) bool {
	if byLabel != nil && !byLabel.Matches(labels.Set(object.GetLabels())) {
		return false
	}
	return !slices.ContainsFunc(indexed, func(it fields.Requirement) bool {
		return !slices.Contains(i.indexes[it.Field](object), it.Value)
	})
}

// get returns nil for an object that is absent.
func (i *informer) get(key client.ObjectKey) (client.Object, error) {
	if key.Name == "" {
		return nil, nil
	}
	found, err := i.read(key.Namespace, key.Name, func(watch string) ([][]byte, error) {
		text, err := wit.CacheGet(watch, wit.Key(key))
		// The host refuses a key that lacks its namespace, where an informer finds nothing.
		if text == nil && (err == nil || key.Namespace == "" && api.HasKind(err, wit.BadRequest)) {
			return nil, nil
		}
		return [][]byte{text}, err
	})
	if len(found) == 0 || err != nil {
		return nil, err
	}
	object, err := i.decode(found[0])
	if err != nil || key.Namespace == "" && object.GetNamespace() != "" {
		return nil, err
	}
	return object, nil
}

// fetch may return more than the query selects, but only of its namespace.
func (i *informer) fetch(query wit.Query) ([][]byte, error) {
	return i.read(query.Namespace, "", func(watch string) ([][]byte, error) {
		// A review cannot fill an index, so the host gives it every object whose values are not known.
		if query.Index != "" && !i.cache.reviewing {
			if err := i.fillIndex(watch, query.Index); err != nil {
				return nil, err
			}
		}
		return query.Fetch(watch)
	})
}

// read calls fromCache with the watch that the running controller has for this informer. The first read of a kind starts
// one. Until that is filled, the objects that it would have are listed live.
func (i *informer) read(namespace, name string, fromCache func(watch string) ([][]byte, error)) (found [][]byte, err error) {
	c := i.cache
	c.reading.RLock()
	defer c.reading.RUnlock()
	defer func() { err = api.Translate(err, i.gvk, name) }()
	if c.reviewing && !i.isDeclared() {
		return nil, api.Unsupported("a webhook that reads %s, unless Setup calls the cache's GetInformer for that kind", i.name)
	}
	if c.reviewing || i.isDeclaredBy(c.running) {
		return fromCache(i.name)
	}
	added := i.watch()
	added.Name += "/added"
	if i.filledInRun != c.run {
		if filled, err := wit.AddWatch(added); err != nil {
			return nil, err
		} else if !filled {
			return i.listLive(namespace, name)
		}
		i.filledInRun = c.run
	}
	return fromCache(added.Name)
}

func (i *informer) isDeclared() bool { return i.shared || len(i.sources) > 0 }

func (i *informer) listLive(namespace, name string) (found [][]byte, err error) {
	listing := wit.Listing{Kind: api.Kind(i.gvk), Labels: i.scope.labels, Fields: i.scope.fields}
	if name != "" {
		listing.Fields = append(slices.Clip(listing.Fields), wit.Field{Field: "metadata.name", Value: name, Equal: true})
	}
	namespaces := []string{namespace}
	if namespace == "" && len(i.scope.namespaces) > 0 {
		namespaces = i.scope.namespaces
	}
	listing.WithoutManagedFields = !i.scope.managedFields
	for _, listing.Namespace = range namespaces {
		page, err := listing.All()
		if err != nil {
			return nil, err
		}
		// The host ignores the namespace of a kind that has none, so the next would give the same objects again.
		if len(page) > 0 && len(namespaces) > 1 && i.hasNoNamespace(page[0]) {
			return page, nil
		}
		found = append(found, page...)
	}
	return found, nil
}

func (i *informer) hasNoNamespace(text []byte) bool {
	object, err := i.decode(text)
	return err == nil && object.GetNamespace() == ""
}

// fillIndex works out the values of the objects that are new to the host's index, or have changed.
func (i *informer) fillIndex(watch, index string) error {
	for {
		unknown, err := wit.Unindexed(watch, index)
		if len(unknown) == 0 {
			return err
		}
		entries := make([]wit.IndexEntry, len(unknown))
		for position, text := range unknown {
			object, err := i.decode(text)
			if err != nil {
				return err
			}
			key := wit.Key(client.ObjectKeyFromObject(object))
			entries[position] = wit.IndexEntry{Key: key, ResourceVersion: object.GetResourceVersion(), Values: i.indexes[index](object)}
		}
		if err := wit.SetIndexValues(watch, index, entries); err != nil {
			return err
		}
	}
}
