package bulkhead

import (
	"bytes"
	"hash/maphash"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// Each of the two generations holds the objects of this much JSON, or one object.
	generationBytes = 64 << 10
	longestText     = 128 << 10
)

var textSeed = maphash.MakeSeed()

// decodedObjects has the objects that were decoded last. The object of an event is soon read by a reconcile, and is the
// old one of the next event, and decoding costs many times as much as a deep copy.
type decodedObjects struct {
	lock         sync.Mutex
	newer, older map[decodedKey]decodedObject
	newerBytes   int
}

// With the text itself as the key, each lookup would copy it, and hash it for each generation.
type decodedKey struct {
	informer *informer
	textHash uint64
}

type decodedObject struct {
	text   []byte
	object client.Object
}

func (i *informer) keyOfText(text []byte) decodedKey {
	return decodedKey{i, maphash.Bytes(textSeed, text)}
}

func (d *decodedObjects) find(key decodedKey, text []byte) client.Object {
	d.lock.Lock()
	defer d.lock.Unlock()
	found, ok := d.newer[key]
	if !ok {
		found = d.older[key]
	}
	if !bytes.Equal(found.text, text) {
		return nil
	}
	return found.object
}

func (d *decodedObjects) add(key decodedKey, text []byte, object client.Object) {
	if len(text) > longestText {
		return
	}
	d.lock.Lock()
	defer d.lock.Unlock()
	if d.newer == nil || d.newerBytes+len(text) > generationBytes {
		d.older = d.newer
		d.newer = map[decodedKey]decodedObject{}
		d.newerBytes = 0
	}
	d.newer[key] = decodedObject{text, object}
	d.newerBytes += len(text)
}
