package api

import (
	"context"
	"errors"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"bulkhead.dev/go/internal/decode"
	"bulkhead.dev/go/internal/wit"
)

// direct does what controller-runtime's client does. That one works too, over Transport, but it reads each reply
// several times and needs discovery.
type direct struct {
	subresource
	mapper   meta.RESTMapper
	cache    client.CacheOptions
	uncached map[schema.GroupVersionKind]bool
}

// NewClient stands in for client.New. The options must have a scheme and a mapper.
func NewClient(_ *rest.Config, options client.Options) (client.Client, error) {
	c := &direct{subresource: subresource{scheme: options.Scheme}, mapper: options.Mapper}
	if options.Cache != nil {
		c.cache = *options.Cache
	}
	c.uncached = map[schema.GroupVersionKind]bool{}
	for _, object := range c.cache.DisableFor {
		gvk, err := c.GroupVersionKindFor(object)
		if err != nil {
			return nil, err
		}
		c.uncached[gvk] = true
	}
	var wrapped client.Client = c
	if options.DryRun != nil && *options.DryRun {
		wrapped = client.NewDryRunClient(wrapped)
	}
	if options.FieldOwner != "" {
		wrapped = client.WithFieldOwner(wrapped, options.FieldOwner)
	}
	if options.FieldValidation != "" {
		wrapped = client.WithFieldValidation(wrapped, client.FieldValidation(options.FieldValidation))
	}
	return wrapped, nil
}

func (c *direct) Scheme() *runtime.Scheme          { return c.scheme }
func (c *direct) RESTMapper() meta.RESTMapper      { return c.mapper }
func (c *direct) Status() client.SubResourceWriter { return c.SubResource("status") }

func (c *direct) SubResource(name string) client.SubResourceClient {
	return subresource{scheme: c.scheme, name: name}
}

func (c *direct) GroupVersionKindFor(object runtime.Object) (schema.GroupVersionKind, error) {
	return apiutil.GVKForObject(object, c.scheme)
}

func (c *direct) IsObjectNamespaced(object runtime.Object) (bool, error) {
	return apiutil.IsObjectNamespaced(object, c.scheme, c.mapper)
}

func (c *direct) isCached(gvk schema.GroupVersionKind, object runtime.Object) bool {
	_, dynamic := object.(runtime.Unstructured)
	return c.cache.Reader != nil && !c.uncached[gvk] && (!dynamic || c.cache.Unstructured)
}

func (c *direct) Get(ctx context.Context, key client.ObjectKey, into client.Object, given ...client.GetOption) error {
	gvk, err := c.GroupVersionKindFor(into)
	if err != nil {
		return err
	}
	if c.isCached(gvk, into) {
		return c.cache.Reader.Get(ctx, key, into, given...)
	}
	found, err := target{gvk: gvk, key: wit.Key(key)}.get(ctx)
	if err != nil {
		return err
	}
	if isMetadata(into) {
		defer keepKind(into)()
	}
	return decode.Object(found, into)
}

func (c *direct) List(ctx context.Context, into client.ObjectList, given ...client.ListOption) error {
	gvk, err := KindOf(into, c.scheme)
	if err != nil {
		return err
	}
	if c.isCached(gvk, into) {
		return c.cache.Reader.List(ctx, into, given...)
	}
	options := (&client.ListOptions{}).ApplyOptions(given)
	found, token, err := target{gvk: gvk, key: wit.Key{Namespace: options.Namespace}}.list(ctx, options.AsListOptions())
	if err != nil {
		return err
	}
	slice, err := meta.GetItemsPtr(into)
	if err != nil {
		return err
	}
	itemType := reflect.TypeOf(slice).Elem().Elem()
	if itemType.Kind() == reflect.Pointer {
		itemType = itemType.Elem()
	}
	items := make([]runtime.Object, len(found))
	for i, text := range found {
		items[i] = reflect.New(itemType).Interface().(runtime.Object)
		if err := decode.Object(text, items[i]); err != nil {
			return err
		}
		// The API server gives the kind of each item, except for built-in kinds.
		if isMetadata(items[i]) || !clientgoscheme.Scheme.Recognizes(gvk) {
			items[i].GetObjectKind().SetGroupVersionKind(gvk)
		}
	}
	into.SetContinue(token)
	return meta.SetList(into, items)
}

func (c *direct) Create(ctx context.Context, object client.Object, given ...client.CreateOption) error {
	if isMetadata(object) {
		return errors.New("cannot create using only metadata")
	}
	to, err := c.targetOf(object)
	if err != nil {
		return err
	}
	body, err := encode(object, to.gvk)
	if err != nil {
		return err
	}
	reply, err := to.write(ctx, wit.Create, body, createOptions((&client.CreateOptions{}).ApplyOptions(given)))
	if err != nil {
		return err
	}
	return decode.Object(reply, object)
}

func (c *direct) Update(ctx context.Context, object client.Object, given ...client.UpdateOption) error {
	return c.update(ctx, object, nil, (&client.UpdateOptions{}).ApplyOptions(given))
}

func (c *direct) Patch(ctx context.Context, object client.Object, patch client.Patch, given ...client.PatchOption) error {
	return c.patch(ctx, object, nil, patch, (&client.PatchOptions{}).ApplyOptions(given))
}

func (c *direct) Apply(ctx context.Context, intent runtime.ApplyConfiguration, given ...client.ApplyOption) error {
	return c.apply(ctx, intent, nil, (&client.ApplyOptions{}).ApplyOptions(given))
}

func (c *direct) Delete(ctx context.Context, object client.Object, given ...client.DeleteOption) error {
	to, err := c.targetOf(object)
	if err != nil {
		return err
	}
	return to.delete(ctx, (&client.DeleteOptions{}).ApplyOptions(given).AsDeleteOptions())
}

func (c *direct) DeleteAllOf(ctx context.Context, object client.Object, given ...client.DeleteAllOfOption) error {
	gvk, err := c.GroupVersionKindFor(object)
	if err != nil {
		return err
	}
	options := (&client.DeleteAllOfOptions{}).ApplyOptions(given)
	all := target{gvk: gvk, key: wit.Key{Namespace: options.Namespace}}
	return all.deleteAll(ctx, options.AsListOptions(), options.AsDeleteOptions())
}

func isMetadata(object runtime.Object) bool {
	_, is := object.(*metav1.PartialObjectMetadata)
	return is
}
