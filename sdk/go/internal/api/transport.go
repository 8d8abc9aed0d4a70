package api

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"bulkhead.dev/go/internal/wit"
)

// Config is for client-go's own clients. They can do all but watch and stream.
func Config() *rest.Config {
	return &rest.Config{
		Host:          "http://bulkhead.invalid",
		Transport:     Transport{},
		ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON, AcceptContentTypes: runtime.ContentTypeJSON},
		// The host limits the rate.
		QPS: -1,
	}
}

// Transport turns requests for the API server back into calls of the contract. Nothing reaches a network.
type Transport struct{}

// A request with any other parameter would not do what it says.
var knownParameters = []string{
	"continue", "dryRun", "fieldManager", "fieldSelector", "fieldValidation", "force", "labelSelector", "limit",
	"resourceVersion", "resourceVersionMatch", "timeout", "timeoutSeconds",
}

var succeeded = []byte(`{"apiVersion":"v1","kind":"Status","status":"Success"}`)

// RoundTrip gives a refusal as a Status, as the API server does.
func (Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	code := http.StatusOK
	body, err := answer(request)
	if failure, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status := failure.ErrStatus
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		code = int(status.Code)
		body, err = json.Marshal(status)
	}
	if err != nil {
		return nil, err
	}
	header := http.Header{"Content-Type": {runtime.ContentTypeJSON}}
	return &http.Response{StatusCode: code, Header: header, Body: io.NopCloser(bytes.NewReader(body)), Request: request}, nil
}

func answer(request *http.Request) (body []byte, err error) {
	if request.Body != nil {
		defer request.Body.Close()
		if body, err = io.ReadAll(request.Body); err != nil {
			return nil, err
		}
	}
	if err := checkSupported(request, body); err != nil {
		return nil, err
	}
	var version schema.GroupVersion
	path := strings.Split(strings.Trim(request.URL.Path, "/"), "/")
	switch {
	case path[0] == "api" && len(path) >= 2:
		version.Version = path[1]
		path = path[2:]
	case path[0] == "apis" && len(path) >= 3:
		version = schema.GroupVersion{Group: path[1], Version: path[2]}
		path = path[3:]
	default:
		return discoverServer(request.URL.Path)
	}
	if len(path) == 0 {
		return discoverKinds(version)
	}
	to, err := targetAt(version, path)
	if err != nil {
		return nil, err
	}
	return to.answer(request, body)
}

func checkSupported(request *http.Request, body []byte) error {
	query := request.URL.Query()
	if query.Has("watch") {
		return Unsupported("watches or informers of its own: use the manager's cache")
	}
	for parameter := range query {
		if !slices.Contains(knownParameters, parameter) {
			return Unsupported("the parameter %q in a request to the API server", parameter)
		}
	}
	if request.Header.Get("Impersonate-User") != "" || request.Header.Get("Authorization") != "" {
		return Unsupported("requests to the API server as another user")
	}
	if contentType := request.Header.Get("Content-Type"); len(body) > 0 && !strings.HasSuffix(contentType, "json") &&
		contentType != string(types.ApplyYAMLPatchType) {
		return Unsupported("the content type %q: leave that of GetConfig as it is", contentType)
	}
	return nil
}

// targetAt takes a path of the form [namespaces/NAMESPACE/]RESOURCE[/NAME[/SUBRESOURCE]].
func targetAt(version schema.GroupVersion, path []string) (to target, err error) {
	if len(path) > 2 && path[0] == "namespaces" && path[2] != "status" && path[2] != "finalize" {
		to.key.Namespace = path[1]
		path = path[2:]
	}
	if len(path) > 1 {
		to.key.Name = path[1]
	}
	if len(path) > 2 {
		to.subresource = strings.Join(path[2:], "/")
	}
	to.gvk, err = kindAt(version.WithResource(path[0]))
	return to, err
}

func (t target) answer(request *http.Request, body []byte) (_ []byte, err error) {
	ctx := request.Context()
	query := request.URL.Query()
	var which metav1.ListOptions
	if err := metav1.Convert_url_Values_To_v1_ListOptions(&query, &which, nil); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	options := writeOptions{query["dryRun"], query.Get("fieldManager"), query.Get("fieldValidation"), new(query.Get("force") == "true")}
	if options.fieldManager == "" {
		options.fieldManager, _, _ = strings.Cut(request.UserAgent(), "/")
	}

	switch request.Method {
	case http.MethodGet:
		if t.key.Name != "" {
			return t.get(ctx)
		}
		items, token, err := t.list(ctx, &which)
		const list = `{"apiVersion":%q,"kind":"%sList","metadata":{"continue":%q},"items":[%s]}`
		return fmt.Appendf(nil, list, t.gvk.GroupVersion(), t.gvk.Kind, token, bytes.Join(items, []byte(","))), err
	case http.MethodPost:
		if body, err = t.named(body); err != nil {
			return nil, err
		}
		return t.write(ctx, wit.Create, body, options)
	case http.MethodPut:
		return t.write(ctx, wit.Update, body, options)
	case http.MethodPatch:
		return t.patch(ctx, types.PatchType(request.Header.Get("Content-Type")), body, options)
	case http.MethodDelete:
		deletion := metav1.DeleteOptions{DryRun: options.dryRun}
		if len(body) > 0 {
			if err := json.Unmarshal(body, &deletion); err != nil {
				return nil, apierrors.NewBadRequest(err.Error())
			}
		}
		if t.key.Name == "" {
			return succeeded, t.deleteAll(ctx, &which, &deletion)
		}
		return succeeded, t.delete(ctx, &deletion)
	}
	return nil, Unsupported("the method %s in a request to the API server", request.Method)
}
