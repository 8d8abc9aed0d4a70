package bulkhead

import (
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"bulkhead.dev/go/internal/api"
	"bulkhead.dev/go/internal/wit"
)

// hostQueue is what handlers add requests to. It passes them on to the host, once it has been released.
type hostQueue struct {
	rateLimiter
	controller string
	lock       sync.Mutex
	// Until then, each request with the time at which it is due, and their order.
	held  map[reconcile.Request]time.Time
	order []reconcile.Request
}

func newHostQueue(controller string, limiter rateLimiter) *hostQueue {
	return &hostQueue{rateLimiter: limiter, controller: controller, held: map[reconcile.Request]time.Time{}}
}

func (q *hostQueue) Add(request reconcile.Request)            { q.AddAfter(request, 0) }
func (q *hostQueue) AddRateLimited(request reconcile.Request) { q.AddAfter(request, q.When(request)) }

func (q *hostQueue) AddAfter(request reconcile.Request, delay time.Duration) {
	q.lock.Lock()
	defer q.lock.Unlock()
	if q.held == nil {
		q.enqueue(request, delay)
		return
	}
	due := time.Now().Add(delay)
	earlier, isHeld := q.held[request]
	if !isHeld {
		q.order = append(q.order, request)
	}
	if !isHeld || due.Before(earlier) {
		q.held[request] = due
	}
}

func (q *hostQueue) release() {
	q.lock.Lock()
	defer q.lock.Unlock()
	for _, request := range q.order {
		q.enqueue(request, time.Until(q.held[request]))
	}
	q.held = nil
	q.order = nil
}

func (q *hostQueue) enqueue(request reconcile.Request, delay time.Duration) {
	err := wit.Enqueue(q.controller, keyOf(request), delay)
	if api.HasKind(err, wit.BadRequest) {
		// After a restart the handler would make the same key again.
		logger.Error(err, "a key is dropped", "controller", q.controller, "request", request)
	} else if err != nil {
		// A handler cannot be told, and the key must not be lost: a restart runs them all.
		exit(err, "cannot enqueue a key")
	}
}

// The rest is for workers, and there are none.

func (*hostQueue) Get() (reconcile.Request, bool) { return reconcile.Request{}, true }
func (*hostQueue) Done(reconcile.Request)         {}
func (*hostQueue) Len() int                       { return 0 }
func (*hostQueue) ShutDown()                      {}
func (*hostQueue) ShutDownWithDrain()             {}
func (*hostQueue) ShuttingDown() bool             { return false }
