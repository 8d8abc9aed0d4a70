package bulkhead

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/healthz"

	"bulkhead.dev/go/internal/api"
	"bulkhead.dev/go/internal/wit"
)

// Where the builder registers the handler of all conversions.
const conversionPath = "/convert"

// webhookServer only collects handlers. The host serves the API server, and hands each review to the plugin.
type webhookServer struct {
	mux   *http.ServeMux
	paths []string
}

func (s *webhookServer) Register(path string, hook http.Handler) {
	s.mux.Handle(path, hook)
	s.paths = append(s.paths, path)
}

func (s *webhookServer) WebhookMux() *http.ServeMux    { return s.mux }
func (*webhookServer) NeedLeaderElection() bool        { return false }
func (*webhookServer) StartedChecker() healthz.Checker { return healthz.Ping }

func (*webhookServer) Start(context.Context) error {
	return api.Unsupported("starting the webhook server: the host does that")
}

func (s *webhookServer) serves(path string) bool {
	_, pattern := s.mux.Handler(&http.Request{Method: http.MethodPost, URL: &url.URL{Path: path}})
	return pattern != ""
}

// review posts to a handler as the API server would.
func (s *webhookServer) review(ctx context.Context, path string, body []byte, answer any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response := response{header: http.Header{}, status: http.StatusOK}
	s.mux.ServeHTTP(&response, request)
	if response.status != http.StatusOK {
		return fmt.Errorf("the handler of %s has answered with the status %d", path, response.status)
	}
	return json.Unmarshal(response.Bytes(), answer)
}

type response struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *response) Header() http.Header    { return r.header }
func (r *response) WriteHeader(status int) { r.status = status }

// startReviews starts the sources too, though they get no events: that shows which kinds have a watch.
func (m *hostManager) startReviews() error {
	m.cache.reviewing = true
	m.metrics.SkipGauges = true
	return cmp.Or(m.startSources(), m.metrics.Skip())
}

func (m *hostManager) admit(name string, request []byte) (verdict wit.Verdict) {
	position := slices.IndexFunc(m.manifests.webhooks, func(it webhookManifest) bool { return it.hostName == name })
	hook := m.manifests.webhooks[position]
	var review admissionv1.AdmissionReview
	body := fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":%s}`, request)
	if err := m.webhooks.review(m.ctx, hook.path(), body, &review); err != nil {
		return wit.Verdict{Err: err}
	}
	answer := review.Response
	if answer == nil {
		return wit.Verdict{Err: errors.New("the handler's review has no response")}
	}
	verdict = wit.Verdict{Warnings: answer.Warnings, AuditAnnotations: answer.AuditAnnotations}
	if answer.Allowed {
		verdict.Patch = answer.Patch
	} else {
		verdict.Denial = denialOf(cmp.Or(answer.Result, &metav1.Status{}))
	}
	return verdict
}

func denialOf(status *metav1.Status) *wit.Denial {
	denial := &wit.Denial{
		Message: cmp.Or(status.Message, string(status.Reason)),
		Reason:  string(status.Reason),
		// The API server raises a lower one too.
		Code: uint16(max(status.Code, http.StatusBadRequest)),
	}
	if status.Details != nil {
		for _, it := range status.Details.Causes {
			denial.Causes = append(denial.Causes, wit.Cause{Field: it.Field, Message: it.Message, Reason: string(it.Type)})
		}
	}
	return denial
}

func (m *hostManager) convert(object []byte, desiredAPIVersion string) ([]byte, error) {
	const format = `{"apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview","request":{"desiredAPIVersion":%q,"objects":[%s]}}`
	var review apiextensionsv1.ConversionReview
	if err := m.webhooks.review(m.ctx, conversionPath, fmt.Appendf(nil, format, desiredAPIVersion, object), &review); err != nil {
		return nil, err
	}
	answer := cmp.Or(review.Response, &apiextensionsv1.ConversionResponse{})
	if len(answer.ConvertedObjects) != 1 {
		return nil, errors.New(cmp.Or(answer.Result.Message, "the handler's review has no object"))
	}
	return answer.ConvertedObjects[0].Raw, nil
}

func (w webhookManifest) path() string {
	if parsed, err := url.Parse(w.ClientConfig.URL); err == nil && parsed.Path != "" {
		return parsed.Path
	}
	return cmp.Or(w.ClientConfig.Service.Path, "/")
}
