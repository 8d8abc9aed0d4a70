package bulkhead

import (
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Each of the two generations holds the objects of this much JSON.
const generationBytes = 128 << 10

// decodedObjects has the objects that were decoded last. The object of an event is soon read by a reconcile, and is the
// old one of the next event, and decoding costs many times as much as a deep copy.
type decodedObjects struct {
	lock         sync.Mutex
	newer, older map[decodedKey]client.Object
	newerBytes   int
}

type decodedKey struct {
	informer *informer
	text     string
}

func (d *decodedObjects) find(i *informer, text []byte) client.Object {
	d.lock.Lock()
	defer d.lock.Unlock()
	if object := d.newer[decodedKey{i, string(text)}]; object != nil {
		return object
	}
	return d.older[decodedKey{i, string(text)}]
}

func (d *decodedObjects) add(i *informer, text []byte, object client.Object) {
	if len(text) > generationBytes {
		return
	}
	d.lock.Lock()
	defer d.lock.Unlock()
	if d.newer == nil || d.newerBytes+len(text) > generationBytes {
		d.older = d.newer
		d.newer = map[decodedKey]client.Object{}
		d.newerBytes = 0
	}
	d.newer[decodedKey{i, string(text)}] = object
	d.newerBytes += len(text)
}
