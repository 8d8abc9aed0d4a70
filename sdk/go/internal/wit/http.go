package wit

import "time"

// Header is one line of an HTTP request's or response's head.
type Header struct{ Name, Value string }

// HTTPRequest is a request to a server outside the cluster's API.
type HTTPRequest struct {
	Method, URL string
	Headers     []Header
	Credentials []string
	// The host's default applies if it is 0.
	Timeout time.Duration
	Body    []byte
}

// HTTPResponse is the whole reply.
type HTTPResponse struct {
	Status  int
	Headers []Header
	Body    []byte
}

// Send waits for the reply.
func (r HTTPRequest) Send() (HTTPResponse, error) {
	defer begin().Unlock()
	self := httpNew(valid(r.Method), valid(r.URL))
	defer httpDrop(self)
	for _, header := range r.Headers {
		httpAddHeader(self, valid(header.Name), header.Value)
	}
	for _, credential := range r.Credentials {
		httpAddCredential(self, valid(credential))
	}
	if r.Timeout > 0 {
		httpSetTimeout(self, milliseconds(r.Timeout))
	}
	httpSend(self, view(r.Body), &out)
	if err := failure(); err != nil {
		return HTTPResponse{}, err
	}
	headers := liftList(out[2:], 4, func(words []uint32) Header {
		return Header{Name: liftString(words), Value: liftString(words[2:])}
	})
	return HTTPResponse{Status: int(uint16(out[1])), Headers: headers, Body: liftBytes(out[4:])}, nil
}

//go:wasmimport bulkhead:controller/http@0.1.1 [constructor]request
func httpNew(method, url string) uint32

//go:wasmimport bulkhead:controller/http@0.1.1 [method]request.add-header
func httpAddHeader(self uint32, name, value string)

//go:wasmimport bulkhead:controller/http@0.1.1 [method]request.add-credential
func httpAddCredential(self uint32, name string)

//go:wasmimport bulkhead:controller/http@0.1.1 [method]request.set-timeout
func httpSetTimeout(self uint32, timeout uint64)

//go:wasmimport bulkhead:controller/http@0.1.1 [method]request.send
func httpSend(self uint32, body string, out *reply)

//go:wasmimport bulkhead:controller/http@0.1.1 [resource-drop]request
func httpDrop(self uint32)
