package main

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// addClusters adds a cluster for each kubeconfig in the namespace fleet, with a watch of one namespace's ConfigMaps.
// The manager fills their caches before it starts anything else.
func addClusters(ctx context.Context, mgr manager.Manager) error {
	var secrets corev1.SecretList
	if err := mgr.GetAPIReader().List(ctx, &secrets, client.InNamespace("fleet")); err != nil {
		return err
	}
	if len(secrets.Items) == 0 {
		return errors.New("there are no kubeconfigs")
	}
	for _, secret := range secrets.Items {
		rest, err := clientcmd.RESTConfigFromKubeConfig(secret.Data["value"])
		if err != nil {
			return err
		}
		rest.DisableCompression = true
		remote, err := cluster.New(rest, func(options *cluster.Options) {
			options.Scheme = mgr.GetScheme()
			options.Cache.DefaultNamespaces = map[string]cache.Config{"team-00": {}}
			options.Cache.DefaultTransform = cache.TransformStripManagedFields()
		})
		if err != nil {
			return err
		}
		if _, err := remote.GetCache().GetInformer(ctx, &corev1.ConfigMap{}); err != nil {
			return err
		}
		if err := mgr.Add(remote); err != nil {
			return err
		}
	}
	return nil
}
