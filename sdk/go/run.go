package bulkhead

// This file has the runs that the host asks for, and among them those of the manager's own key.

import (
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"bulkhead.dev/go/internal/metrics"
	"bulkhead.dev/go/internal/wit"
)

const (
	ownController = "manager"
	// How long a key waits that has come before the first list is through.
	syncPause = 100 * time.Millisecond
	// How often the operator's metrics are passed on.
	metricsPeriod = 5 * time.Second
	// An instance's memory never shrinks, and the first list would set its peak.
	firstListGCPercent = 25
)

var ownKey = wit.Key{Name: "events"}

// background is the state of the manager's own key.
type background struct {
	// It has run in this instance.
	hasRun bool
	// The handlers have seen the first list, and the queues and the runnables are going.
	started bool
	elected chan struct{}
	// The collector's setting for when that is so.
	gcPercent int
	// When the host will run it for a timer. It is zero if the host has not been asked to.
	wakeAt time.Time
}

func (m *hostManager) run(name string, key wit.Key) wit.Outcome {
	if name == ownController {
		return m.runOwnKey()
	}
	position := slices.IndexFunc(m.controllers, func(c *controller) bool { return c.name == name })
	if position < 0 {
		return wit.Outcome{Err: fmt.Errorf("Setup has made no controller %q this time", name), Terminal: true}
	}
	c := m.controllers[position]
	if c.hasOwnHandlers && m.background.hasRun && !m.background.started {
		return wit.Outcome{RequeueAfter: syncPause}
	}
	m.cache.beginRun(c)
	outcome := c.reconcile(m.ctx, requestOf(key))
	// Before the manager's key has run, it is due anyway.
	if delay, pending := m.endRun(); pending && m.background.hasRun {
		m.wakeAfter(delay)
	}
	return outcome
}

// endRun gives the operator's goroutines their turn, and says when they need the next.
func (m *hostManager) endRun() (delay time.Duration, pending bool) {
	delay, pending = wit.Settle()
	m.cache.endRun()
	return max(delay, time.Millisecond), pending
}

func (m *hostManager) wakeAfter(delay time.Duration) {
	at := time.Now().Add(delay)
	if planned := m.background.wakeAt; !planned.IsZero() && planned.Before(at.Add(time.Millisecond)) {
		return
	}
	m.background.wakeAt = at
	if err := wit.Enqueue(ownController, ownKey, delay); err != nil {
		exit(err, "cannot ask for the next turn of the goroutines")
	}
}

func (m *hostManager) runOwnKey() wit.Outcome {
	m.cache.beginRun(nil)
	if !m.background.hasRun && m.conditional {
		if err := m.checkDeclared(); err != nil {
			exit(err, "the operator cannot be set up")
		}
	}
	if !m.background.hasRun {
		m.background.gcPercent = debug.SetGCPercent(firstListGCPercent)
	}
	m.background.hasRun = true
	inFirstList, err := m.cache.deliverEvents()
	if err != nil {
		// The host starts over, in a new instance.
		return wit.Outcome{Err: err}
	}
	if !inFirstList && !m.background.started {
		m.start()
	}
	delay, pending := m.endRun()
	if !m.background.started {
		// Only another run can tell whether that was the end of the list.
		delay = time.Millisecond
	} else if !pending {
		m.background.wakeAt = time.Time{}
		return wit.Outcome{}
	}
	m.background.wakeAt = time.Now().Add(delay)
	return wit.Outcome{RequeueAfter: delay}
}

func (m *hostManager) start() {
	m.background.started = true
	debug.SetGCPercent(m.background.gcPercent)
	for _, c := range m.controllers {
		c.queue.release()
	}
	for _, runnable := range m.runnables {
		m.startRunnable(runnable)
	}
	m.cache.startResyncs()
	if metrics.Exist() {
		go wait.Forever(m.reportMetrics, metricsPeriod)
	}
	close(m.background.elected)
}

func (m *hostManager) startRunnable(runnable manager.Runnable) {
	go func() {
		if err := runnable.Start(m.ctx); err != nil {
			exit(err, fmt.Sprintf("the runnable %T has failed", runnable))
		}
	}()
}
