// The webhooks of examples/webapp on controller-runtime.
//
// Usage: webapp ADDRESS WEBHOOK_PORT CERTIFICATE_FOLDER
package main

import (
	"crypto/tls"
	"net/http"
	"os"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

func main() {
	ctrl.SetLogger(zap.New())
	if err := run(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		ctrl.Log.Error(err, "stopped")
		os.Exit(1)
	}
}

func run(address, webhookPort, certificates string) error {
	port, err := strconv.Atoi(webhookPort)
	if err != nil {
		return err
	}
	// As in kubebuilder's projects. The API server speaks nothing else to a Service.
	onlyHTTP1 := []func(*tls.Config){func(config *tls.Config) { config.NextProtos = []string{"http/1.1"} }}
	server := webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: port, CertDir: certificates, TLSOpts: onlyHTTP1})
	readyz := healthz.CheckHandler{Checker: server.StartedChecker()}

	scheme := runtime.NewScheme()
	scheme.AddKnownTypeWithName(kind.WithVersion("v1"), &WebApp{})
	scheme.AddKnownTypeWithName(kind.WithVersion("v1alpha1"), &OldWebApp{})
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Scheme:        scheme,
		WebhookServer: server,
		Metrics:       metrics.Options{BindAddress: address, ExtraHandlers: map[string]http.Handler{"/readyz": readyz}},
	})
	if err != nil {
		return err
	}
	builder := ctrl.NewWebhookManagedBy(mgr, &WebApp{}).WithDefaulter(webhooks{}).WithValidator(webhooks{})
	if err := builder.WithDefaulterCustomPath("/mutate").WithValidatorCustomPath("/validate").Complete(); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}
