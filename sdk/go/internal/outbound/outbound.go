// Package outbound sends the requests of net/http through the host.
package outbound

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	"bulkhead.dev/go/internal/wit"
)

// A request names a credential of the host's with this header, which is not sent.
const credentialHeader = "Bulkhead-Credential"

// The host frames each request, as Go's own transport would.
var framingHeaders = []string{"Host", "Content-Length", "Transfer-Encoding", "Connection", "Trailer"}

// The default transport keeps its type, since much code asserts that. Its clones get only the dialer.
func init() {
	standard := http.DefaultTransport.(*http.Transport)
	standard.ForceAttemptHTTP2 = false
	standard.TLSNextProto = map[string]func(string, *tls.Conn) http.RoundTripper{}
	standard.DialContext = func(_ context.Context, _, address string) (net.Conn, error) {
		return nil, fmt.Errorf("a plugin does not support connections of its own: reach %s with http.DefaultTransport", address)
	}
	standard.RegisterProtocol("http", transport{})
	standard.RegisterProtocol("https", transport{})
}

type transport struct{}

func (transport) RoundTrip(request *http.Request) (*http.Response, error) {
	call, err := lower(request)
	if err != nil {
		return nil, err
	}
	reply, err := call.Send()
	if deadline, ok := request.Context().Deadline(); err != nil && ok && !time.Now().Before(deadline) {
		return nil, context.DeadlineExceeded
	} else if err != nil {
		return nil, err
	}
	response := &http.Response{
		Status:        strconv.Itoa(reply.Status) + " " + http.StatusText(reply.Status),
		StatusCode:    reply.Status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        http.Header{},
		Body:          io.NopCloser(bytes.NewReader(reply.Body)),
		ContentLength: int64(len(reply.Body)),
		Request:       request,
	}
	for _, header := range reply.Headers {
		response.Header.Add(header.Name, header.Value)
	}
	if length, err := strconv.ParseInt(response.Header.Get("Content-Length"), 10, 64); err == nil && request.Method == http.MethodHead {
		response.ContentLength = length
	}
	return response, nil
}

func lower(request *http.Request) (call wit.HTTPRequest, err error) {
	if request.Body != nil {
		defer request.Body.Close()
		if call.Body, err = io.ReadAll(request.Body); err != nil {
			return call, err
		}
	}
	if request.Host != "" && request.Host != request.URL.Host {
		return call, fmt.Errorf("a plugin does not support a Host header, %q, that differs from the URL", request.Host)
	}
	// The client has made a header of the user and the password by now.
	url := *request.URL
	url.User = nil
	call.URL = url.String()
	if call.Method = request.Method; call.Method == "" {
		call.Method = http.MethodGet
	}
	for _, name := range slices.Sorted(maps.Keys(request.Header)) {
		if name == credentialHeader {
			call.Credentials = request.Header[name]
		} else if !slices.Contains(framingHeaders, name) {
			for _, value := range request.Header[name] {
				call.Headers = append(call.Headers, wit.Header{Name: name, Value: value})
			}
		}
	}
	if deadline, ok := request.Context().Deadline(); ok {
		call.Timeout = max(time.Until(deadline), 1)
	}
	return call, request.Context().Err()
}
