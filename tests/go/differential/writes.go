package differential

import (
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var absentGroup = schema.GroupVersionKind{Group: "absent.bulkhead.dev", Version: "v1", Kind: "Absent"}

func (c checks) writes() {
	probe := &Probe{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "made-"}}
	must(c.Create(c.ctx, probe))
	note("writes", "created %s, named %t, has a UID %t", kindOf(probe), strings.HasPrefix(probe.Name, "made-"), probe.UID != "")
	stale := probe.DeepCopyObject().(*Probe)
	probe.Spec.Size = 1
	probe.Status.Phase = "Lost"
	must(c.Update(c.ctx, probe))
	note("writes", "status after an update: %q", probe.Status.Phase)
	probe.Status.Phase = "Kept"
	must(c.Status().Update(c.ctx, probe))
	note("writes", "status after its own update: %q, generation %d", probe.Status.Phase, probe.Generation)

	changed := stale.DeepCopyObject().(*Probe)
	changed.Spec.Size = 2
	note("writes", "a stale update: %s", classOf(c.Update(c.ctx, changed)))
	note("writes", "a stale locked patch: %s", classOf(c.Patch(c.ctx, changed, client.MergeFromWithOptions(stale, client.MergeFromWithOptimisticLock{}))))
	note("writes", "a stale plain patch: %s", classOf(c.Patch(c.ctx, changed, client.MergeFrom(stale))))
	must(c.Patch(c.ctx, changed, client.RawPatch(types.JSONPatchType, []byte(`[{"op":"add","path":"/spec/tags","value":["a"]}]`))))
	note("writes", "after the patches: %v %v", changed.Spec, changed.Status)

	attempts := 0
	must(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if attempts++; attempts > 1 {
			must(c.mgr.GetAPIReader().Get(c.ctx, client.ObjectKeyFromObject(stale), stale))
		}
		return c.Update(c.ctx, stale)
	}))
	note("writes", "attempts: %d", attempts)
	must(c.Create(c.ctx, &Probe{ObjectMeta: named("dry")}, client.DryRunAll))
	note("writes", "after a dry run: %v", c.mgr.GetAPIReader().Get(c.ctx, keyOf("dry"), probe))
	unknown := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"unknown":1}}`))
	note("writes", "an unknown field: %s, if strict: %s",
		classOf(c.Patch(c.ctx, stale, unknown)), classOf(c.Patch(c.ctx, stale, unknown, client.FieldValidation("Strict"))))
}

func (c checks) errors() {
	note("errors", "twice: %v", c.Create(c.ctx, &corev1.ConfigMap{ObjectMeta: named(c.configMap("twice", nil).Name)}))
	note("errors", "delete: %s", classOf(c.Delete(c.ctx, &Probe{ObjectMeta: named("absent")})))
	invalid, _ := errors.AsType[*apierrors.StatusError](c.Create(c.ctx, &Probe{ObjectMeta: named("invalid"), Spec: Spec{Size: -1}}))
	note("errors", "%s %v", classOf(invalid), invalid.ErrStatus.Details.Causes)
	note("errors", "not granted: %s", classOf(c.Create(c.ctx, &corev1.PersistentVolumeClaim{ObjectMeta: named("any")})))
	for _, gvk := range []schema.GroupVersionKind{version.WithKind("Absent"), absentGroup} {
		_, err := c.RESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
		note("errors", "%s: %s; %s", gvk.Group, classOf(err), classOf(c.Get(c.ctx, keyOf("any"), blank(gvk))))
	}
	namespaced, err := c.IsObjectNamespaced(&corev1.Node{})
	note("errors", "a node is namespaced: %t, %v", namespaced, err)
}

func (c checks) managers() {
	managers := func() (all []string) {
		var it corev1.ConfigMap
		must(c.mgr.GetAPIReader().Get(c.ctx, keyOf("inherited"), &it))
		for _, entry := range it.ManagedFields {
			all = append(all, fmt.Sprint(entry.Manager, " ", entry.Operation))
		}
		return append(all, fmt.Sprint(it.Data))
	}
	// The test has applied it as "operator", with a field that this leaves out.
	intent := corev1apply.ConfigMap("inherited", namespace).WithData(map[string]string{"kept": "new"})
	must(c.Apply(c.ctx, intent, client.FieldOwner("operator")))
	note("managers", "applied: %v, has a UID %t", managers(), intent.UID != nil)
	must(c.Patch(c.ctx, &corev1.ConfigMap{ObjectMeta: named("inherited")}, client.RawPatch(types.StrategicMergePatchType, []byte(`{"data":{"more":"1"}}`))))
	note("managers", "patched: %v", managers())
	rival := corev1apply.ConfigMap("inherited", namespace).WithData(map[string]string{"kept": "theirs"})
	note("managers", "a rival: %s", classOf(c.Apply(c.ctx, rival, client.FieldOwner("rival"))))
	note("managers", "with force: %s", classOf(c.Apply(c.ctx, rival, client.FieldOwner("rival"), client.ForceOwnership)))
}

func template() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "probe"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "none"}}},
	}
}

// No garbage collector runs, so the finalizer that orphans stays.
func (c checks) deletes() {
	for i, options := range [][]client.DeleteOption{nil, {client.PropagationPolicy(metav1.DeletePropagationBackground)}} {
		job := &batchv1.Job{ObjectMeta: named(fmt.Sprint("job-", i)), Spec: batchv1.JobSpec{Template: template()}}
		job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
		must(c.Create(c.ctx, job))
		note("deletes", "another's UID: %s", classOf(c.Delete(c.ctx, job, client.Preconditions{UID: new(types.UID("another"))})))
		must(c.Delete(c.ctx, job, options...))
		note("deletes", "%s: %s, %v", job.Name, classOf(c.Get(c.ctx, keyOf(job.Name), job)), job.Finalizers)
	}
	pod := &corev1.Pod{ObjectMeta: named("graceful"), Spec: template().Spec}
	pod.Spec.NodeName = "node"
	pod.Spec.ServiceAccountName = "bulkhead"
	must(c.Create(c.ctx, pod))
	must(c.Delete(c.ctx, pod, client.GracePeriodSeconds(77)))
	must(c.Get(c.ctx, keyOf("graceful"), pod))
	note("deletes", "grace period: %d", *pod.DeletionGracePeriodSeconds)

	for name, group := range map[string]string{"a": "doomed", "b": "doomed", "c": "spared"} {
		it := &corev1.PodTemplate{ObjectMeta: named(name), Template: template()}
		it.Labels = map[string]string{"group": group}
		must(c.Create(c.ctx, it))
	}
	must(c.DeleteAllOf(c.ctx, &corev1.PodTemplate{}, client.InNamespace(namespace), client.MatchingLabels{"group": "doomed"}))
	var left corev1.PodTemplateList
	must(c.mgr.GetAPIReader().List(c.ctx, &left, client.InNamespace(namespace)))
	note("deletes", "left: %v", namesIn(&left))
}

func (c checks) subresources() {
	deployment := &appsv1.Deployment{ObjectMeta: named("scaled"), Spec: appsv1.DeploymentSpec{Template: template()}}
	deployment.Spec.Selector = &metav1.LabelSelector{MatchLabels: template().Labels}
	must(c.Create(c.ctx, deployment))
	scale := &autoscalingv1.Scale{Spec: autoscalingv1.ScaleSpec{Replicas: 3}}
	must(c.SubResource("scale").Update(c.ctx, deployment, client.WithSubResourceBody(scale)))
	scale = &autoscalingv1.Scale{}
	must(c.SubResource("scale").Get(c.ctx, deployment, scale))
	note("subresources", "scale of %s: %d", scale.Name, scale.Spec.Replicas)
	token := &authenticationv1.TokenRequest{}
	must(c.SubResource("token").Create(c.ctx, &corev1.ServiceAccount{ObjectMeta: named("bulkhead")}, token))
	note("subresources", "has a token: %t", token.Status.Token != "")
}

func (c checks) clientsets() {
	configMaps := corev1client.NewForConfigOrDie(c.mgr.GetConfig()).ConfigMaps(namespace)
	head := metav1.ObjectMeta{Name: "by-clientset", Labels: map[string]string{"by": "clientset"}}
	made, err := configMaps.Create(c.ctx, &corev1.ConfigMap{ObjectMeta: head, Data: map[string]string{"a": "1"}}, metav1.CreateOptions{})
	must(err)
	note("clientsets", "created in %s by %s", made.Namespace, made.ManagedFields[0].Manager)
	made.Data["a"] = "2"
	_, err = configMaps.Update(c.ctx, made, metav1.UpdateOptions{})
	must(err)
	_, err = configMaps.Update(c.ctx, made, metav1.UpdateOptions{})
	note("clientsets", "a stale update: %s", classOf(err))
	all, err := dynamic.NewForConfigOrDie(c.mgr.GetConfig()).Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).
		Namespace(namespace).List(c.ctx, metav1.ListOptions{LabelSelector: "by=clientset"})
	must(err)
	note("clientsets", "listed %v %v", namesIn(all), all.Items[0].Object["data"])
	must(configMaps.Delete(c.ctx, made.Name, metav1.DeleteOptions{}))
	_, err = configMaps.Get(c.ctx, made.Name, metav1.GetOptions{})
	note("clientsets", "deleted: %v", err)

	server, err := discovery.NewDiscoveryClientForConfigOrDie(c.mgr.GetConfig()).ServerVersion()
	must(err)
	note("clientsets", "server %s", server.GitVersion)
	own, err := client.New(c.mgr.GetConfig(), client.Options{Scheme: c.Scheme()})
	must(err)
	note("clientsets", "a client of its own: %s", classOf(own.Create(c.ctx, &Probe{ObjectMeta: named("by-own-client")})))
}

func (c checks) events() {
	subject := c.configMap("subject", nil)
	c.mgr.GetEventRecorderFor("old").AnnotatedEventf(subject, map[string]string{"a": "1"}, "Warning", "Two words", "count %d", 1)
	c.mgr.GetEventRecorder("new").Eventf(subject, subject, "Normal", "Done", "Doing", "count %d", 2)
	var all eventsv1.EventList
	c.until(func() bool {
		return c.mgr.GetAPIReader().List(c.ctx, &all, client.InNamespace(namespace)) == nil && len(all.Items) == 2
	})
	for _, it := range all.Items {
		note("event "+it.Reason, "%s %s %s %q %v %s", it.Regarding.Name, it.Type, it.Action, it.Note, it.Annotations, it.ReportingController)
	}
}
