package bulkhead

// This file has all that the SDK uses of the private parts of controller-runtime, which are the same in 0.24 and 0.25.

import (
	"context"
	"reflect"
	"runtime"
	"strings"
	"unsafe"

	"github.com/go-logr/logr"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const controllerRuntime = "sigs.k8s.io/controller-runtime/pkg/"

type (
	rateLimiter = workqueue.TypedRateLimiter[reconcile.Request]
	workQueue   = workqueue.TypedRateLimitingInterface[reconcile.Request]
)

type controllerMethods interface {
	reconcile.Reconciler
	// Warmup starts the sources and no worker.
	Warmup(context.Context) error
}

// realController is the internal type that controller.New returns, by its methods and its exported fields.
type realController struct {
	methods        controllerMethods
	name           string
	rateLimiter    rateLimiter
	logConstructor func(*reconcile.Request) logr.Logger
	newQueue       *func(string, rateLimiter) workQueue
	enableWarmup   **bool
}

func isController(runnable manager.Runnable) bool {
	it := reflect.TypeOf(runnable)
	return it.Kind() == reflect.Pointer && it.Elem().PkgPath() == controllerRuntime+"internal/controller"
}

// openController fails for a controller whose requests are of a type of its own, of which it gives only the name.
func openController(runnable manager.Runnable) (c realController, ok bool) {
	fields := reflect.ValueOf(runnable).Elem()
	c.name = fields.FieldByName("Name").String()
	if c.methods, ok = runnable.(controllerMethods); !ok {
		return c, false
	}
	c.rateLimiter = fields.FieldByName("RateLimiter").Interface().(rateLimiter)
	c.logConstructor = fields.FieldByName("LogConstructor").Interface().(func(*reconcile.Request) logr.Logger)
	c.newQueue = fields.FieldByName("NewQueue").Addr().Interface().(*func(string, rateLimiter) workQueue)
	c.enableWarmup = fields.FieldByName("EnableWarmup").Addr().Interface().(**bool)
	return c, true
}

// openEventHandler returns the handler and the predicates of a source. Any other user of an informer has neither.
func openEventHandler(events toolscache.ResourceEventHandler) (handler any, predicates []any) {
	it := reflect.ValueOf(events)
	if it.Kind() != reflect.Pointer || it.Type().Elem().PkgPath() != controllerRuntime+"internal/source" {
		return nil, nil
	}
	field := func(name string) reflect.Value {
		private := it.Elem().FieldByName(name)
		return reflect.NewAt(private.Type(), unsafe.Pointer(private.UnsafeAddr())).Elem()
	}
	for _, predicate := range field("predicates").Seq2() {
		predicates = append(predicates, predicate.Interface())
	}
	return field("handler").Interface(), predicates
}

// isCalledByBuilder is about the caller of the function that asks. The builder wants the mapper only for an Owns, whose
// handler hides in a closure. A wrong no costs only time: the events of that source then pass through Go.
func isCalledByBuilder() bool {
	var callers [1]uintptr
	runtime.Callers(3, callers[:])
	frame, _ := runtime.CallersFrames(callers[:]).Next()
	return strings.HasPrefix(frame.Function, controllerRuntime+"builder.") && strings.HasSuffix(frame.Function, ".doWatch")
}

// stripsManagedFields recognises cache.TransformStripManagedFields, which the host can do before it caches an object.
func stripsManagedFields(transform toolscache.TransformFunc) bool {
	function := runtime.FuncForPC(reflect.ValueOf(transform).Pointer())
	if function == nil {
		return false
	}
	// Where it is inlined, its name starts with its caller's.
	file, _ := function.FileLine(function.Entry())
	return strings.Contains(function.Name(), ".TransformStripManagedFields.func") && strings.HasSuffix(file, "/pkg/cache/cache.go")
}
