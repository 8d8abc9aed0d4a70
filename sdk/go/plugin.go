// Package bulkhead runs a controller-runtime operator as a Bulkhead plugin. `bulkhead build-go` links it with the
// operator, which does not import it.
//
// The real builder, controllers, predicates and handlers run on a manager whose caches, queues and client are the
// host's. Each controller of the operator is a controller of the host. One more, the manager's own, receives the events
// that need Go code, and gives the operator's goroutines their turns.
package bulkhead

import (
	"errors"
	"fmt"
	"runtime/debug"

	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"bulkhead.dev/go/internal/boot"
	"bulkhead.dev/go/internal/metrics"
	_ "bulkhead.dev/go/internal/outbound"
	"bulkhead.dev/go/internal/wit"
)

// Operator is what a plugin is made of.
type Operator struct {
	// Options and Setup are the operator's own functions. They run once in each instance.
	Options func() manager.Options
	Setup   func(manager.Manager) error
	// Build is JSON with the version, the HTTP origins and the manifests. CRDs has one in JSON on each line.
	Build, CRDs string
}

// Register makes this program a plugin. It is for an init function.
func Register(operator Operator) {
	log.SetLogger(logger)
	klog.SetLogger(logger)
	wit.Plugin = &plugin{operator: operator}
}

// plugin is one instance. The host uses it either for describe, or for reconciles, or for reviews.
type plugin struct {
	operator Operator
	manager  *hostManager
	// Why it could not be set up.
	err error
}

func (p *plugin) Describe() (manifest wit.Manifest, err error) {
	defer func() { manifest.SettingsSchema = boot.Schema }()
	m, err := p.setUp((*hostManager).startSources)
	if err != nil {
		return manifest, err
	}
	manifest = m.manifests.declare()
	manifest.Controllers = m.declareControllers()
	if manifest.Webhooks, manifest.Converters, err = m.declareWebhooks(); err != nil {
		return manifest, err
	}
	manifest.Metrics, err = metrics.Declare()
	return manifest, err
}

func (p *plugin) Reconcile(controller string, key wit.Key) wit.Outcome {
	m, err := p.setUp((*hostManager).startSources)
	if err != nil {
		exit(err, "the operator cannot be set up")
	}
	return m.run(controller, key)
}

func (p *plugin) Admit(webhook string, request []byte) wit.Verdict {
	m, err := p.setUp((*hostManager).startReviews)
	if err != nil {
		return wit.Verdict{Err: err}
	}
	defer m.reportMetrics()
	return m.admit(webhook, request)
}

func (p *plugin) Convert(object []byte, desiredAPIVersion string) ([]byte, error) {
	m, err := p.setUp((*hostManager).startReviews)
	if err != nil {
		return nil, err
	}
	defer m.reportMetrics()
	return m.convert(object, desiredAPIVersion)
}

// setUp runs the operator's functions and then start, in the instance's first call.
func (p *plugin) setUp(start func(*hostManager) error) (*hostManager, error) {
	if p.manager == nil && p.err == nil {
		// Each instance would otherwise repeat what the operator says as it starts.
		quiet = true
		p.manager, p.err = p.operator.newManager(start)
		quiet = false
	}
	return p.manager, p.err
}

func (o Operator) newManager(start func(*hostManager) error) (_ *hostManager, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	manifests, err := readManifests(o.Build, o.CRDs)
	if err = errors.Join(boot.Err, err); err != nil {
		return nil, err
	}
	m, err := newHostManager(o.Options(), manifests)
	if err != nil {
		return nil, err
	}
	// The operator may have passed over the error of something that was refused.
	if err := o.Setup(m); err != nil {
		return nil, err
	} else if m.refused != nil {
		return nil, m.refused
	}
	m.mapper.settingUp = false
	m.conditional = wit.AskedCluster() || len(m.mapper.askedGroups) > 0
	return m, start(m)
}
