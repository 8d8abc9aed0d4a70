package api

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"bulkhead.dev/go/internal/decode"
	"bulkhead.dev/go/internal/wit"
)

// subresource addresses one subresource of any object. With no name it addresses the object itself.
type subresource struct {
	scheme *runtime.Scheme
	name   string
}

func (s subresource) Get(ctx context.Context, object, into client.Object, _ ...client.SubResourceGetOption) error {
	from, err := s.targetOf(object)
	if err != nil {
		return err
	}
	found, err := from.get(ctx)
	if err != nil {
		return err
	}
	return decode.Object(found, into)
}

func (s subresource) Create(ctx context.Context, object, content client.Object, given ...client.SubResourceCreateOption) error {
	to, body, err := s.prepare(object, content)
	if err != nil {
		return err
	}
	if body, err = to.named(body); err != nil {
		return err
	}
	options := (&client.SubResourceCreateOptions{}).ApplyOptions(given)
	reply, err := to.write(ctx, wit.Create, body, createOptions(&options.CreateOptions))
	if err != nil {
		return err
	}
	var answer metav1.TypeMeta
	if err := json.Unmarshal(reply, &answer); err != nil || answer.Kind == "Status" {
		// An eviction or a binding is answered with no object.
		return err
	}
	defer keepKind(content)()
	return decode.Object(reply, content)
}

func (s subresource) Update(ctx context.Context, object client.Object, given ...client.SubResourceUpdateOption) error {
	options := (&client.SubResourceUpdateOptions{}).ApplyOptions(given)
	return s.update(ctx, object, options.SubResourceBody, &options.UpdateOptions)
}

func (s subresource) Patch(ctx context.Context, object client.Object, patch client.Patch, given ...client.SubResourcePatchOption) error {
	options := (&client.SubResourcePatchOptions{}).ApplyOptions(given)
	return s.patch(ctx, object, options.SubResourceBody, patch, &options.PatchOptions)
}

func (s subresource) Apply(ctx context.Context, intent runtime.ApplyConfiguration, given ...client.SubResourceApplyOption) error {
	options := (&client.SubResourceApplyOptions{}).ApplyOpts(given)
	return s.apply(ctx, intent, options.SubResourceBody, &options.ApplyOptions)
}

// In update, patch and apply, content is what is sent and then replaced with the reply. If it is nil, the object is.

func (s subresource) update(ctx context.Context, object, content client.Object, options *client.UpdateOptions) error {
	if content == nil {
		content = object
	}
	to, body, err := s.prepare(object, content)
	if err != nil {
		return err
	}
	it := options.AsUpdateOptions()
	reply, err := to.write(ctx, wit.Update, body, writeOptions{it.DryRun, it.FieldManager, it.FieldValidation, nil})
	if err != nil {
		return err
	}
	defer keepKind(object)()
	return decode.Object(reply, content)
}

func (s subresource) patch(ctx context.Context, object, content client.Object, patch client.Patch, options *client.PatchOptions) error {
	if content == nil {
		content = object
	}
	to, err := s.targetOf(object)
	if err != nil {
		return err
	}
	body, err := patch.Data(content)
	if err != nil {
		return err
	}
	reply, err := to.patch(ctx, patch.Type(), body, patchOptions(options.AsPatchOptions()))
	if err != nil {
		return err
	}
	defer keepKind(object)()
	return decode.Object(reply, content)
}

func (s subresource) apply(ctx context.Context, intent, content runtime.ApplyConfiguration, options *client.ApplyOptions) error {
	body, err := json.Marshal(intent)
	if err != nil {
		return err
	}
	var head metav1.PartialObjectMetadata
	if err := json.Unmarshal(body, &head); err != nil {
		return err
	}
	to, err := s.targetOf(&head)
	if err != nil {
		return err
	}
	if content == nil {
		content = intent
	} else if body, err = json.Marshal(content); err != nil {
		return err
	}
	reply, err := to.patch(ctx, types.ApplyYAMLPatchType, body, patchOptions(options.AsPatchOptions()))
	if err != nil {
		return err
	}
	return json.Unmarshal(reply, content)
}

func (s subresource) targetOf(object client.Object) (target, error) {
	gvk, err := apiutil.GVKForObject(object, s.scheme)
	return target{gvk: gvk, key: wit.Key(client.ObjectKeyFromObject(object)), subresource: s.name}, err
}

// prepare returns the target of a write that sends the whole of content, and its body.
func (s subresource) prepare(object, content client.Object) (to target, body []byte, err error) {
	if isMetadata(object) {
		return to, nil, errors.New("cannot update using only metadata -- did you mean to patch?")
	}
	if to, err = s.targetOf(object); err != nil {
		return to, nil, err
	}
	gvk, err := apiutil.GVKForObject(content, s.scheme)
	if err != nil {
		return to, nil, err
	}
	if content.GetName() == "" {
		content.SetName(object.GetName())
	}
	if content.GetNamespace() == "" {
		content.SetNamespace(object.GetNamespace())
	}
	body, err = encode(content, gvk)
	return to, body, err
}

func createOptions(options *client.CreateOptions) writeOptions {
	it := options.AsCreateOptions()
	return writeOptions{it.DryRun, it.FieldManager, it.FieldValidation, nil}
}

func patchOptions(it *metav1.PatchOptions) writeOptions {
	return writeOptions{it.DryRun, it.FieldManager, it.FieldValidation, it.Force}
}
