package wit

import "time"

// AddWatch starts a watch for the running controller, and says whether it is filled yet.
func AddWatch(watch Watch) (bool, error) {
	defer begin().Unlock()
	if err := needCluster(); err != nil {
		return false, err
	}
	cacheAddWatch(cluster, watch.lower(), &out)
	return !isSet(out[0]) && isSet(out[1]), failure()
}

// CacheGet returns nil for an object that is absent.
func CacheGet(watch string, key Key) ([]byte, error) {
	defer begin().Unlock()
	if err := needCluster(); err != nil {
		return nil, err
	}
	cacheGet(cluster, valid(watch), key.Namespace != "", valid(key.Namespace), valid(key.Name), &out)
	return optionalObject()
}

// Query selects objects of a watch. An empty field narrows nothing.
type Query struct {
	Namespace    string
	Labels       []Label
	Index, Value string
	MetadataOnly bool
}

// Fetch returns the selected objects.
func (q Query) Fetch(watch string) ([][]byte, error) {
	defer begin().Unlock()
	if err := needCluster(); err != nil {
		return nil, err
	}
	self := queryNew(cluster, valid(watch))
	defer queryDrop(self)
	if q.Namespace != "" {
		querySetNamespace(self, valid(q.Namespace))
	}
	if len(q.Labels) > 0 {
		requirements, count := lowerList(q.Labels, record.label)
		querySetLabels(self, requirements, count)
	}
	if q.Index != "" {
		querySetIndex(self, valid(q.Index), valid(q.Value))
	}
	if q.MetadataOnly {
		querySetMetadataOnly(self)
	}
	queryFetch(self, &out)
	return objects()
}

// Unindexed returns some of the objects whose values in a computed index the host does not know.
func Unindexed(watch, index string) ([][]byte, error) {
	defer begin().Unlock()
	if err := needCluster(); err != nil {
		return nil, err
	}
	cacheUnindexed(cluster, valid(watch), valid(index), &out)
	return objects()
}

// IndexEntry is one object's values in a computed index.
type IndexEntry struct {
	Key             Key
	ResourceVersion string
	Values          []string
}

// SetIndexValues tells the host the values of objects that Unindexed has returned.
func SetIndexValues(watch, index string, entries []IndexEntry) error {
	defer begin().Unlock()
	address, count := lowerList(entries, func(r record, it IndexEntry) record {
		return r.optionalText(it.Key.Namespace).text(it.Key.Name).text(it.ResourceVersion).texts(it.Values)
	})
	cacheSetIndexValues(cluster, valid(watch), valid(index), address, count, &out)
	return failure()
}

// Event is a change of one object. A creation has no Old, and a deletion no New.
type Event struct {
	Watch             string
	Old, New          []byte
	Initial, Relisted bool
}

// TakeEvents returns the oldest events in the running controller's inbox.
func TakeEvents() ([]Event, error) {
	defer begin().Unlock()
	inboxTake(&out)
	if err := failure(); err != nil {
		return nil, err
	}
	return liftList(out[1:], 9, func(words []uint32) Event {
		return Event{
			Watch:    liftString(words),
			Old:      liftOptionalBytes(words[2:]),
			New:      liftOptionalBytes(words[5:]),
			Initial:  isSet(words[8]),
			Relisted: isSet(words[8] >> 8),
		}
	}), nil
}

// Enqueue runs a key of a controller, after the delay if that is positive.
func Enqueue(controller string, key Key, delay time.Duration) error {
	defer begin().Unlock()
	if delay > 0 {
		queueEnqueueAfter(controller, key.Namespace != "", valid(key.Namespace), valid(key.Name), milliseconds(delay), &out)
	} else {
		queueEnqueue(controller, key.Namespace != "", valid(key.Namespace), valid(key.Name), &out)
	}
	return failure()
}

func optionalObject() ([]byte, error) {
	if err := failure(); err != nil {
		return nil, err
	}
	return liftOptionalBytes(out[1:]), nil
}

func objects() ([][]byte, error) {
	if err := failure(); err != nil {
		return nil, err
	}
	return liftList(out[1:], 2, liftBytes), nil
}

//go:wasmimport bulkhead:controller/cache@0.1.1 get
func cacheGet(cluster uint32, watch string, namespaced bool, namespace, name string, out *reply)

//go:wasmimport bulkhead:controller/cache@0.1.1 add-watch
func cacheAddWatch(cluster, watch uint32, out *reply)

//go:wasmimport bulkhead:controller/cache@0.1.1 unindexed
func cacheUnindexed(cluster uint32, watch, index string, out *reply)

//go:wasmimport bulkhead:controller/cache@0.1.1 set-index-values
func cacheSetIndexValues(cluster uint32, watch, index string, entries, count uint32, out *reply)

//go:wasmimport bulkhead:controller/cache@0.1.1 [constructor]query
func queryNew(cluster uint32, watch string) uint32

//go:wasmimport bulkhead:controller/cache@0.1.1 [method]query.set-namespace
func querySetNamespace(self uint32, namespace string)

//go:wasmimport bulkhead:controller/cache@0.1.1 [method]query.set-labels
func querySetLabels(self, requirements, count uint32)

//go:wasmimport bulkhead:controller/cache@0.1.1 [method]query.set-index
func querySetIndex(self uint32, index, value string)

//go:wasmimport bulkhead:controller/cache@0.1.1 [method]query.set-metadata-only
func querySetMetadataOnly(self uint32)

//go:wasmimport bulkhead:controller/cache@0.1.1 [method]query.fetch
func queryFetch(self uint32, out *reply)

//go:wasmimport bulkhead:controller/cache@0.1.1 [resource-drop]query
func queryDrop(self uint32)

//go:wasmimport bulkhead:controller/inbox@0.1.1 take
func inboxTake(out *reply)

//go:wasmimport bulkhead:controller/queue@0.1.1 enqueue
func queueEnqueue(controller string, namespaced bool, namespace, name string, out *reply)

//go:wasmimport bulkhead:controller/queue@0.1.1 enqueue-after
func queueEnqueueAfter(controller string, namespaced bool, namespace, name string, delay uint64, out *reply)
