// Package api makes requests to the API server through the host: for controller-runtime's client directly, and for
// client-go's clients through an http.RoundTripper.
package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math"
	"os"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"bulkhead.dev/go/internal/decode"
	"bulkhead.dev/go/internal/wit"
)

// target is what a request addresses.
type target struct {
	gvk         schema.GroupVersionKind
	key         wit.Key
	subresource string
}

// writeOptions is what the options of a create, an update and a patch have between them.
type writeOptions struct {
	dryRun                        []string
	fieldManager, fieldValidation string
	force                         *bool
}

func (t target) send(ctx context.Context, request wit.Request, verb wit.Verb, body []byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	request.Kind = Kind(t.gvk)
	request.Key = t.key
	request.Subresource = t.subresource
	reply, err := request.Do(verb, body)
	return reply, Translate(err, t.gvk, t.key.Name)
}

func (t target) get(ctx context.Context) ([]byte, error) {
	found, err := t.send(ctx, wit.Request{}, wit.Get, nil)
	if found == nil && err == nil {
		return nil, apierrors.NewNotFound(resourceOf(t.gvk), t.key.Name)
	}
	return found, err
}

func (t target) write(ctx context.Context, verb wit.Verb, body []byte, options writeOptions) ([]byte, error) {
	request := wit.Request{
		DryRun:       len(options.dryRun) > 0,
		FieldManager: options.fieldManager,
		Strict:       options.fieldValidation == metav1.FieldValidationStrict,
		Force:        options.force != nil && *options.force,
	}
	if request.FieldManager == "" {
		// The API server would take it from the user agent, which starts with the program's name.
		request.FieldManager = os.Args[0]
	}
	return t.send(ctx, request, verb, body)
}

var patchVerbs = map[types.PatchType]wit.Verb{
	types.MergePatchType:          wit.MergePatch,
	types.JSONPatchType:           wit.JSONPatch,
	types.StrategicMergePatchType: wit.StrategicPatch,
	types.ApplyYAMLPatchType:      wit.Apply,
}

func (t target) patch(ctx context.Context, patchType types.PatchType, body []byte, options writeOptions) (_ []byte, err error) {
	verb, ok := patchVerbs[patchType]
	if !ok {
		return nil, Unsupported("patches of the type %s", patchType)
	}
	if verb == wit.Apply && !json.Valid(body) {
		if body, err = yaml.YAMLToJSON(body); err != nil {
			return nil, err
		}
	}
	return t.write(ctx, verb, body, options)
}

// named puts the target's name and namespace into a body that lacks them, since a create has no other place for them.
func (t target) named(body []byte) ([]byte, error) {
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if err := decoder.Decode(&object); err != nil || object == nil {
		return nil, errors.New("the body is not a JSON object")
	}
	metadata, ok := object["metadata"].(map[string]any)
	if !ok {
		metadata = map[string]any{}
		object["metadata"] = metadata
	}
	for field, value := range map[string]string{"namespace": t.key.Namespace, "name": t.key.Name} {
		if given, _ := metadata[field].(string); given == "" && value != "" {
			metadata[field] = value
		} else if value != "" && given != value {
			return nil, apierrors.NewBadRequest("the " + field + " of the object does not match that of the request")
		}
	}
	return json.Marshal(object)
}

func (t target) delete(ctx context.Context, options *metav1.DeleteOptions) error {
	if options.IgnoreStoreReadErrorWithClusterBreakingPotential != nil {
		return Unsupported("the option IgnoreStoreReadErrorWithClusterBreakingPotential")
	}
	request := wit.Request{DryRun: len(options.DryRun) > 0, GracePeriod: options.GracePeriodSeconds}
	if options.PropagationPolicy != nil {
		request.Propagation = string(*options.PropagationPolicy)
	} else if orphan := options.OrphanDependents; orphan != nil && *orphan {
		request.Propagation = string(metav1.DeletePropagationOrphan)
	} else if orphan != nil {
		request.Propagation = string(metav1.DeletePropagationBackground)
	}
	if it := options.Preconditions; it != nil && it.UID != nil {
		request.UID = string(*it.UID)
	}
	if it := options.Preconditions; it != nil && it.ResourceVersion != nil {
		request.ResourceVersion = *it.ResourceVersion
	}
	_, err := t.send(ctx, request, wit.Delete, nil)
	return err
}

// deleteAll lists and then deletes each object, as the API server does for a collection.
func (t target) deleteAll(ctx context.Context, which *metav1.ListOptions, options *metav1.DeleteOptions) error {
	items, _, err := t.list(ctx, which)
	if err != nil {
		return err
	}
	for _, item := range items {
		var object metav1.PartialObjectMetadata
		if err := decode.Object(item, &object); err != nil {
			return err
		}
		if object.Namespace != "" && t.key.Namespace == "" {
			// The API server has no route for deleting in all namespaces.
			return apierrors.NewMethodNotSupported(resourceOf(t.gvk), "deletecollection")
		}
		one := target{gvk: t.gvk, key: wit.Key{Namespace: object.Namespace, Name: object.Name}}
		if err := one.delete(ctx, options); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// list returns one page and the token of the next if the options have a limit, and otherwise all objects.
func (t target) list(ctx context.Context, options *metav1.ListOptions) (items [][]byte, token string, err error) {
	if options.ResourceVersionMatch == metav1.ResourceVersionMatchExact {
		return nil, "", Unsupported("a list at an exact resource version")
	}
	byLabel, labelErr := labels.Parse(options.LabelSelector)
	byField, fieldErr := fields.ParseSelector(options.FieldSelector)
	if err := errors.Join(labelErr, fieldErr); err != nil {
		return nil, "", apierrors.NewBadRequest(err.Error())
	}
	requirements, whole := Labels(byLabel)
	if !whole {
		return nil, "", Unsupported("the label selector %q in a request to the API server", options.LabelSelector)
	}
	listing := wit.Listing{
		Kind:      Kind(t.gvk),
		Namespace: t.key.Namespace,
		Labels:    requirements,
		Fields:    Fields(byField),
		PageSize:  uint32(min(max(options.Limit, 0), math.MaxUint32)),
		Token:     options.Continue,
	}
	if err := ctx.Err(); err != nil {
		return nil, "", err
	}
	if listing.PageSize > 0 {
		items, token, err = listing.Page()
	} else {
		items, err = listing.All()
	}
	return items, token, Translate(err, t.gvk, "")
}
