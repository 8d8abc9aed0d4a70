package wit

// This file has all that the SDK uses of the private parts of Go's runtime. They are those of Go 1.26, and need the
// linker's -checklinkname=0.

import (
	"math"
	"runtime"
	"runtime/metrics"
	"time"
	"unsafe"
)

//go:linkname bloc runtime.bloc
var bloc uintptr

//go:linkname blocMax runtime.blocMax
var blocMax uintptr

//go:linkname growMemory runtime.growMemory
func growMemory(pages int32) int32

//go:linkname timeSleepUntil runtime.timeSleepUntil
func timeSleepUntil() int64

//go:linkname nanotime runtime.nanotime
func nanotime() int64

const page = 64 << 10

// The host allocates its replies with cabi_realloc, which must not call any import. Go's allocator may, since its
// collector reads the clock, and WASI's adapter allocates before Go has a heap. So replies live in an arena outside
// that heap, which each host call empties down to its floor.
var (
	firstArena       [256 << 10]byte
	floor, next, end uintptr
)

// What WASI's adapter has allocated by now, it keeps for good.
func init() {
	allocate(0)
	floor = next
}

//go:wasmexport cabi_realloc
//go:nosplit
func realloc(_, _, _, size uint32) uint32 { return allocate(size) }

//go:nosplit
func allocate(size uint32) uint32 {
	if next == 0 {
		next = uintptr(unsafe.Pointer(&firstArena))
		end = next + uintptr(len(firstArena))
		floor = next
	}
	next = (next + 7) &^ 7
	if next+uintptr(size) > end {
		// As runtime.sbrk does, but with no stack check at which the scheduler could run.
		length := (max(2*(end-floor), uintptr(size)) + page - 1) &^ (page - 1)
		if bloc+length > blocMax {
			// If this fails, the host traps as it finds the address out of bounds.
			growMemory(int32((bloc + length - blocMax) / page))
			blocMax = bloc + length
		}
		floor, next, end = bloc, bloc, bloc+length
		bloc += length
	}
	next += uintptr(size)
	return uint32(next) - size
}

// A goroutine that never blocks gets this many turns, and then goes on in another call.
const mostTurns = 1000

var runnable = []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}

// Settle lets the other goroutines run until all are blocked, and says when the first timer is due, if there is one.
// Goroutines run only while the host is in a call, so that is when the next call has to come.
func Settle() (due time.Duration, pending bool) {
	for range mostTurns {
		runtime.Gosched()
		if metrics.Read(runnable); runnable[0].Value.Uint64() == 0 {
			when := timeSleepUntil()
			return time.Duration(when - nanotime()), when != math.MaxInt64
		}
	}
	return 0, true
}
