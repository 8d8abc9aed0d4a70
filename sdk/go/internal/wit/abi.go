// Package wit binds the parts of Bulkhead's contract that the SDK needs, by the component model's canonical ABI.
//
// contract.txt has the definitions that they assume, and a test of host/go-build compares it with wit/.
//
// In the imports' signatures a list is an address and a length, an option is a bool and its value, a key is
// (bool, string, string) and a kind is (string, string). JSON is passed as a string, which has the layout of a list.
package wit

import (
	"strings"
	"sync"
	"time"
	"unicode/utf8"
	"unsafe"
)

// reply is large enough for the result of every import.
type reply [9]uint32

var (
	out reply
	// The collector can switch goroutines between a host call and the copying of its reply.
	oneCallAtATime sync.Mutex
)

// begin starts a host call, and frees the arguments and the reply of the last one.
func begin() *sync.Mutex {
	oneCallAtATime.Lock()
	next = floor
	return &oneCallAtATime
}

// Key names an object. Its namespace is empty if it has none.
type Key struct{ Namespace, Name string }

// Kind is a type of object.
type Kind struct{ APIVersion, Kind string }

// ErrorKind is a case of the contract's error-kind.
type ErrorKind uint8

const (
	KindNotServed ErrorKind = 1
	BadRequest    ErrorKind = 5
	NotGranted    ErrorKind = 7
	Unavailable   ErrorKind = 11
)

// Error is the contract's error. Its code is 0 unless it comes from a server.
type Error struct {
	Kind            ErrorKind
	Code            uint16
	Reason, Message string
	Details         []byte
}

func (e *Error) Error() string { return e.Message }

// failure is the error in the last reply, if it is one.
func failure() error {
	if !isSet(out[0]) {
		return nil
	}
	return &Error{
		Kind:    ErrorKind(out[1]),
		Code:    uint16(out[1] >> 16),
		Reason:  liftString(out[2:]),
		Message: liftString(out[4:]),
		Details: liftOptionalBytes(out[6:]),
	}
}

// isSet reads a bool or a discriminant. The rest of its word is padding.
func isSet(word uint32) bool { return uint8(word) != 0 }

func bit(set bool) uint32 {
	if set {
		return 1
	}
	return 0
}

// valid makes a string one that the host takes: it traps on one that is not UTF-8.
func valid(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

func view(bytes []byte) string { return unsafe.String(unsafe.SliceData(bytes), len(bytes)) }

// milliseconds rounds up, so that nothing happens early.
func milliseconds(delay time.Duration) uint64 {
	delay = max(delay, 0)
	return uint64(delay/time.Millisecond) + uint64(bit(delay%time.Millisecond > 0))
}

func at[T any](address, count uint32) []T {
	if count == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Add(nil, address)), count)
}

// The lift functions copy a value out of the words that start with it.

func liftString(words []uint32) string { return string(at[byte](words[0], words[1])) }

func liftBytes(words []uint32) []byte { return append([]byte{}, at[byte](words[0], words[1])...) }

func liftOptionalBytes(words []uint32) []byte {
	if !isSet(words[0]) {
		return nil
	}
	return liftBytes(words[1:])
}

// liftList takes the size of an item in words.
func liftList[T any](words []uint32, size int, lift func([]uint32) T) []T {
	items := make([]T, words[1])
	all := at[uint32](words[0], words[1]*uint32(size))
	for i := range items {
		items[i] = lift(all[i*size:])
	}
	return items
}

// record is a value in the making, as the words that it has in memory.
type record []uint32

func (r record) word(words ...uint32) record { return append(r, words...) }

func (r record) text(text string) record {
	text = valid(text)
	address := allocate(uint32(len(text)))
	copy(at[byte](address, uint32(len(text))), text)
	return r.word(address, uint32(len(text)))
}

// optionalText takes an empty string for none.
func (r record) optionalText(text string) record { return r.word(bit(text != "")).text(text) }

func (r record) texts(texts []string) record { return r.word(lowerList(texts, record.text)) }

// store copies the words to where the host can read them.
func (r record) store() (address uint32) {
	address = allocate(uint32(4 * len(r)))
	copy(at[uint32](address, uint32(len(r))), r)
	return address
}

func lowerList[T any](items []T, lower func(record, T) record) (address, count uint32) {
	var all record
	for _, item := range items {
		all = lower(all, item)
	}
	return all.store(), uint32(len(items))
}

// LabelTest is a case of the contract's label-test.
type LabelTest uint32

const (
	OneOf LabelTest = iota
	NoneOf
	Present
	Absent
)

// Label is one requirement of a label selector.
type Label struct {
	Label  string
	Test   LabelTest
	Values []string
}

func (r record) label(it Label) record {
	return r.text(it.Label).word(uint32(it.Test)).texts(it.Values)
}

// Field is one requirement of a field selector.
type Field struct {
	Field, Value string
	Equal        bool
}

func (r record) field(it Field) record { return r.text(it.Field).word(bit(it.Equal)).text(it.Value) }
