package wit

import "math"

// Verb is what a Request does. The first three are the cases of the contract's patch-type.
type Verb uint32

const (
	MergePatch Verb = iota
	JSONPatch
	StrategicPatch
	Apply
	Create
	Update
	Delete
	Get
)

// Request is one call to the API server. An empty field sets no option.
type Request struct {
	Kind Kind
	Key  Key

	Subresource, FieldManager, UID, ResourceVersion string
	DryRun, Force, Strict                           bool

	// Background, Foreground or Orphan.
	Propagation string
	GracePeriod *int64
}

var propagations = map[string]uint32{"Background": 0, "Foreground": 1, "Orphan": 2}

// Do returns nil after a delete, and for an object that a get does not find.
func (r Request) Do(verb Verb, body []byte) ([]byte, error) {
	defer begin().Unlock()
	if err := needCluster(); err != nil {
		return nil, err
	}
	self := r.lower()
	defer requestDrop(self)
	requestKeepManagedFields(self)
	namespace, name := valid(r.Key.Namespace), valid(r.Key.Name)
	switch verb {
	case Get:
		requestGet(self, namespace != "", namespace, name, &out)
		return optionalObject()
	case Delete:
		if policy, named := propagations[r.Propagation]; named {
			requestSetPropagation(self, policy)
		} else {
			requestUnsetPropagation(self)
		}
		requestDelete(self, namespace != "", namespace, name, &out)
		return nil, failure()
	case Create:
		requestCreate(self, view(body), &out)
	case Update:
		requestUpdate(self, namespace != "", namespace, name, view(body), &out)
	case Apply:
		requestApply(self, namespace != "", namespace, name, view(body), &out)
	default:
		requestPatch(self, namespace != "", namespace, name, uint32(verb), view(body), &out)
	}
	if err := failure(); err != nil {
		return nil, err
	}
	return liftBytes(out[1:]), nil
}

func (r Request) lower() uint32 {
	self := requestNew(cluster, valid(r.Kind.APIVersion), valid(r.Kind.Kind))
	if r.Subresource != "" {
		requestSetSubresource(self, valid(r.Subresource))
	}
	if r.FieldManager != "" {
		requestSetFieldManager(self, valid(r.FieldManager))
	}
	if r.UID != "" {
		requestRequireUID(self, valid(r.UID))
	}
	if r.ResourceVersion != "" {
		requestRequireResourceVersion(self, valid(r.ResourceVersion))
	}
	if r.DryRun {
		requestSetDryRun(self)
	}
	if r.Force {
		requestSetForce(self)
	}
	if r.Strict {
		requestSetStrict(self)
	}
	if r.GracePeriod != nil {
		seconds := min(*r.GracePeriod, math.MaxUint32)
		if seconds < 0 {
			// As the API server does.
			seconds = 1
		}
		requestSetGracePeriod(self, uint32(seconds))
	}
	return self
}

// Listing asks the API server for a kind's objects.
type Listing struct {
	Kind      Kind
	Namespace string
	Labels    []Label
	Fields    []Field
	// The host's default applies if it is 0.
	PageSize uint32
	Token    string

	WithoutManagedFields bool
}

// All returns the objects of this page and of all that follow.
func (l Listing) All() (items [][]byte, err error) {
	for {
		var page [][]byte
		if page, l.Token, err = l.Page(); err != nil {
			return nil, err
		}
		if items = append(items, page...); l.Token == "" {
			return items, nil
		}
	}
}

// Page returns the objects, and the token of the next page unless this is the last.
func (l Listing) Page() (items [][]byte, token string, err error) {
	defer begin().Unlock()
	if err := needCluster(); err != nil {
		return nil, "", err
	}
	self := Request{Kind: l.Kind}.lower()
	defer requestDrop(self)
	if !l.WithoutManagedFields {
		requestKeepManagedFields(self)
	}
	if l.Namespace != "" {
		requestSetNamespace(self, valid(l.Namespace))
	}
	if l.PageSize > 0 {
		requestSetPageSize(self, l.PageSize)
	}
	r := record{}.word(lowerList(l.Labels, record.label)).word(lowerList(l.Fields, record.field))
	requestSetLabels(self, r[0], r[1])
	requestSetFields(self, r[2], r[3])
	requestListPage(self, l.Token != "", valid(l.Token), &out)
	if items, err = objects(); err != nil {
		return nil, "", err
	}
	return items, string(liftOptionalBytes(out[3:])), nil
}

//go:wasmimport bulkhead:controller/client@0.1.1 [constructor]request
func requestNew(cluster uint32, apiVersion, kind string) uint32

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.keep-managed-fields
func requestKeepManagedFields(self uint32)

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.set-subresource
func requestSetSubresource(self uint32, name string)

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.set-namespace
func requestSetNamespace(self uint32, namespace string)

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.set-labels
func requestSetLabels(self, requirements, count uint32)

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.set-fields
func requestSetFields(self, requirements, count uint32)

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.set-page-size
func requestSetPageSize(self, objects uint32)

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.require-uid
func requestRequireUID(self uint32, uid string)

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.require-resource-version
func requestRequireResourceVersion(self uint32, version string)

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.set-field-manager
func requestSetFieldManager(self uint32, name string)

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.set-dry-run
func requestSetDryRun(self uint32)

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.set-force
func requestSetForce(self uint32)

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.set-strict
func requestSetStrict(self uint32)

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.set-propagation
func requestSetPropagation(self, policy uint32)

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.unset-propagation
func requestUnsetPropagation(self uint32)

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.set-grace-period
func requestSetGracePeriod(self, seconds uint32)

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.get
func requestGet(self uint32, namespaced bool, namespace, name string, out *reply)

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.list-page
func requestListPage(self uint32, hasToken bool, token string, out *reply)

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.create
func requestCreate(self uint32, object string, out *reply)

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.update
func requestUpdate(self uint32, namespaced bool, namespace, name, object string, out *reply)

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.patch
func requestPatch(self uint32, namespaced bool, namespace, name string, patchType uint32, patch string, out *reply)

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.apply
func requestApply(self uint32, namespaced bool, namespace, name, object string, out *reply)

//go:wasmimport bulkhead:controller/client@0.1.1 [method]request.delete
func requestDelete(self uint32, namespaced bool, namespace, name string, out *reply)

//go:wasmimport bulkhead:controller/client@0.1.1 [resource-drop]request
func requestDrop(self uint32)
