// The operator as a process. Its name is the field manager of its writes.
package main

import (
	"log"

	"github.com/go-logr/logr/funcr"
	ctrl "sigs.k8s.io/controller-runtime"

	"bulkhead.dev/tests/differential"
)

func main() {
	ctrl.SetLogger(funcr.New(func(prefix, line string) { log.Println(prefix, line) }, funcr.Options{}))
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), differential.Options())
	if err == nil {
		err = differential.Setup(mgr)
	}
	if err == nil {
		err = mgr.Start(ctrl.SetupSignalHandler())
	}
	log.Fatal(err)
}
