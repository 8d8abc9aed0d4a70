package bulkhead

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/util/workqueue"
	ctrlcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"bulkhead.dev/go/internal/api"
	"bulkhead.dev/go/internal/wit"
)

// controller is one of the operator's. Its workers never start, since the host has its queue.
type controller struct {
	real realController
	// Its name at the host.
	name    string
	queue   *hostQueue
	sources []*source
	// Its rate limiter waits as long as the host's backoff does.
	hasHostBackoff bool
	// Under any other, the timers of the keys that have failed.
	retries map[reconcile.Request]*time.Timer
	// It has predicates or handlers of its own, so no key may run before they have seen the objects that exist.
	hasOwnHandlers bool
}

type (
	// In the context of a controller's sources, this has the controller.
	controllerKey struct{}
	// In the context of a reconcile, this has a function that returns its id.
	reconcileIDKey struct{}
)

func init() {
	ctrlcontroller.ReconcileIDFromContext = func(ctx context.Context) types.UID {
		if id, ok := ctx.Value(reconcileIDKey{}).(func() types.UID); ok {
			return id()
		}
		return ""
	}
}

func newController(runnable manager.Runnable, taken names) (*controller, error) {
	real, ok := openController(runnable)
	if !ok {
		return nil, api.Unsupported("the controller %q, whose requests are not reconcile.Request", real.name)
	}
	// The other queues keep a key's timer when it runs early, which the host's does not.
	replaced := (*real.newQueue)(real.name, real.rateLimiter)
	replaced.ShutDown()
	if _, ok := replaced.(priorityqueue.PriorityQueue[reconcile.Request]); !ok {
		return nil, api.Unsupported("the controller %q, which sets NewQueue or turns UsePriorityQueue off", real.name)
	}
	hostBackoff := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](5*time.Millisecond, 1000*time.Second)
	c := &controller{
		real:           real,
		name:           taken.add(real.name),
		hasHostBackoff: reflect.DeepEqual(real.rateLimiter, hostBackoff),
		retries:        map[reconcile.Request]*time.Timer{},
	}
	c.queue = newHostQueue(c.name, real.rateLimiter)
	*real.newQueue = func(string, rateLimiter) workQueue { return c.queue }
	*real.enableWarmup = new(true)
	return c, nil
}

func (c *controller) startSources(ctx context.Context) error {
	return c.real.methods.Warmup(context.WithValue(ctx, controllerKey{}, c))
}

// reconcile does with a result what controller-runtime's worker does.
func (c *controller) reconcile(ctx context.Context, request reconcile.Request) wit.Outcome {
	if retry := c.retries[request]; retry != nil {
		retry.Stop()
		delete(c.retries, request)
	}
	// As under the real manager, the context outlives the reconcile.
	ctx = log.IntoContext(ctx, c.real.logConstructor(&request))
	ctx = context.WithValue(ctx, reconcileIDKey{}, sync.OnceValue(uuid.NewUUID))
	result, err := c.real.methods.Reconcile(ctx, request)

	limiter := c.real.rateLimiter
	switch {
	case errors.Is(err, reconcile.TerminalError(nil)):
		return wit.Outcome{Err: err, Terminal: true}
	case err != nil && c.hasHostBackoff:
		limiter.When(request)
		return wit.Outcome{Err: err}
	case err != nil:
		// No outcome both reports an error and names a delay.
		c.retries[request] = time.AfterFunc(limiter.When(request), func() { c.queue.Add(request) })
		return wit.Outcome{Err: err, Terminal: true}
	case result.RequeueAfter <= 0 && result.Requeue:
		return wit.Outcome{RequeueAfter: max(limiter.When(request), time.Millisecond)}
	}
	limiter.Forget(request)
	return wit.Outcome{RequeueAfter: result.RequeueAfter}
}

// A request may have no name, but a key may not. So such a key gets this prefix, which starts no object's name.
const escape = "%"

func keyOf(request reconcile.Request) wit.Key {
	if request.Name == "" || strings.HasPrefix(request.Name, escape) {
		request.Name = escape + request.Name
	}
	return wit.Key(request.NamespacedName)
}

func requestOf(key wit.Key) reconcile.Request {
	key.Name = strings.TrimPrefix(key.Name, escape)
	return reconcile.Request{NamespacedName: types.NamespacedName(key)}
}
