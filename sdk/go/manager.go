package bulkhead

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/conversion"

	"bulkhead.dev/go/internal/api"
	"bulkhead.dev/go/internal/metrics"
	"bulkhead.dev/go/internal/wit"
)

// hostManager is the manager that the operator's Setup is given.
type hostManager struct {
	*recorders
	options    manager.Options
	manifests  *manifests
	ctx        context.Context
	config     *rest.Config
	httpClient *http.Client
	mapper     *mapper
	cache      *hostCache
	client     client.Client
	apiReader  client.Reader
	webhooks   *webhookServer
	converters conversion.Registry
	metrics    metrics.Reporter

	names       names
	controllers []*controller
	runnables   []manager.Runnable
	// The first thing that Setup has asked for in vain.
	refused error
	// Setup has asked the cluster something, so what it sets up there may differ from what it described.
	conditional bool
	// The builder has just made the handler of an Owns, and is about to ask for the cache.
	ownsIsNext bool

	background background
}

var _ manager.Manager = &hostManager{}

func newHostManager(options manager.Options, manifests *manifests) (m *hostManager, err error) {
	if err := checkOptions(options); err != nil {
		return nil, err
	}
	if options.Logger.GetSink() == nil {
		options.Logger = logger
	}
	if options.Controller.Logger.GetSink() == nil {
		options.Controller.Logger = options.Logger
	}
	m = &hostManager{
		options:    options,
		manifests:  manifests,
		ctx:        context.Background(),
		config:     api.Config(),
		httpClient: &http.Client{Transport: api.Transport{}},
		webhooks:   &webhookServer{mux: http.NewServeMux()},
		converters: conversion.NewRegistry(),
		names:      names{ownController: true},
		background: background{elected: make(chan struct{})},
	}
	if options.BaseContext != nil {
		m.ctx = options.BaseContext()
	}
	m.recorders = &recorders{scheme: options.Scheme}
	if m.mapper, err = newMapper(options.Scheme, manifests.crds, m.httpClient); err != nil {
		return nil, err
	}
	if m.cache, err = newHostCache(options.Cache, options.Scheme); err != nil {
		return nil, err
	}
	if m.apiReader, err = api.NewClient(m.config, client.Options{Scheme: options.Scheme, Mapper: m.mapper}); err != nil {
		return nil, err
	}
	m.client, err = m.newClient()
	return m, err
}

// checkOptions passes over those for leader election, probes and the servers' addresses: the host does all that.
func checkOptions(options manager.Options) error {
	if options.Scheme == nil {
		// The build may have left groups out of the default one.
		return errors.New("Options must set Scheme")
	}
	for _, option := range []struct {
		name  string
		isSet bool
	}{
		{"NewCache", options.NewCache != nil},
		{"MapperProvider", options.MapperProvider != nil},
		{"EventBroadcaster", options.EventBroadcaster != nil},
		{"PprofBindAddress", options.PprofBindAddress != "" && options.PprofBindAddress != "0"},
		{"Metrics.ExtraHandlers", len(options.Metrics.ExtraHandlers) > 0},
		{"Client.HTTPClient", options.Client.HTTPClient != nil},
		{"Cache.HTTPClient", options.Cache.HTTPClient != nil},
		{"Cache.NewInformer", options.Cache.NewInformer != nil},
		{"Cache.DefaultWatchErrorHandler", options.Cache.DefaultWatchErrorHandler != nil},
	} {
		if option.isSet {
			return api.Unsupported("the manager's option %s", option.name)
		}
	}
	return nil
}

func (m *hostManager) newClient() (client.Client, error) {
	options := m.options.Client
	options.Scheme = cmp.Or(options.Scheme, m.options.Scheme)
	options.HTTPClient = m.httpClient
	if options.Mapper == nil {
		options.Mapper = m.mapper
	}
	options.Cache = cmp.Or(options.Cache, &client.CacheOptions{})
	if options.Cache.Reader == nil {
		options.Cache.Reader = m.cache
	}
	if m.options.NewClient != nil {
		return m.options.NewClient(m.config, options)
	}
	return api.NewClient(m.config, options)
}

func (m *hostManager) GetScheme() *runtime.Scheme                { return m.options.Scheme }
func (m *hostManager) GetConfig() *rest.Config                   { return m.config }
func (m *hostManager) GetHTTPClient() *http.Client               { return m.httpClient }
func (m *hostManager) GetClient() client.Client                  { return m.client }
func (m *hostManager) GetAPIReader() client.Reader               { return m.apiReader }
func (m *hostManager) GetFieldIndexer() client.FieldIndexer      { return m.cache }
func (m *hostManager) GetLogger() logr.Logger                    { return m.options.Logger }
func (m *hostManager) GetControllerOptions() config.Controller   { return m.options.Controller }
func (m *hostManager) GetWebhookServer() webhook.Server          { return m.webhooks }
func (m *hostManager) GetConverterRegistry() conversion.Registry { return m.converters }
func (m *hostManager) Elected() <-chan struct{}                  { return m.background.elected }

func (m *hostManager) GetRESTMapper() meta.RESTMapper {
	m.ownsIsNext = m.mapper.settingUp && isCalledByBuilder()
	return m.mapper
}

func (m *hostManager) GetCache() cache.Cache {
	if m.ownsIsNext {
		m.ownsIsNext = false
		return cacheOfOwns{m.cache}
	}
	return m.cache
}

func (m *hostManager) AddHealthzCheck(name string, _ healthz.Checker) error { return ignoreCheck(name) }
func (m *hostManager) AddReadyzCheck(name string, _ healthz.Checker) error  { return ignoreCheck(name) }

func ignoreCheck(name string) error {
	wit.Log(wit.LevelWarn, "the host answers the probes, so this check is never called: leave it out of Setup", "check", name)
	return nil
}

func (m *hostManager) AddMetricsServerExtraHandler(path string, _ http.Handler) error {
	return m.refuse(api.Unsupported("serving %s", path))
}

func (m *hostManager) Start(context.Context) error {
	return m.refuse(errors.New("the host starts the manager: leave Start out of Setup"))
}

func (m *hostManager) Add(runnable manager.Runnable) error {
	if _, ok := runnable.(interface{ GetCache() cache.Cache }); ok {
		return m.refuse(api.Unsupported("the runnable %T, which has a cache of its own", runnable))
	}
	if it, ok := runnable.(manager.LeaderElectionRunnable); ok && !it.NeedLeaderElection() {
		return m.refuse(api.Unsupported("the runnable %T, which is to run without leader election", runnable))
	}
	if !isController(runnable) {
		if m.background.started {
			m.startRunnable(runnable)
		} else {
			m.runnables = append(m.runnables, runnable)
		}
		return nil
	}
	if !m.mapper.settingUp {
		return api.Unsupported("controllers that are added after Setup")
	}
	c, err := newController(runnable, m.names)
	if err != nil {
		return m.refuse(err)
	}
	m.controllers = append(m.controllers, c)
	return nil
}

func (m *hostManager) refuse(err error) error {
	m.refused = cmp.Or(m.refused, err)
	return err
}

func (m *hostManager) reportMetrics() {
	if err := m.metrics.Report(); err != nil {
		logger.Error(err, "cannot report a metric")
	}
}
